#pragma once

#include <vector>

#include "engine/diagnostics/findings.h"
#include "engine/diagnostics/probes/probe_record.h"

namespace mantissa {

/// Returns what float16 and FP8 would overflow or flush to zero, among a probe's values that have float32's range.
/// Within each kind the worst layer comes first.
std::vector<Cause> findLossesInNarrowerFormats(const ProbeRecord& probe);

}  // namespace mantissa
