#pragma once

#include <map>
#include "engine/diagnostics/findings.h"
#include "engine/diagnostics/probes/error_meter.h"
#include "engine/diagnostics/probes/probe_record.h"
#include "engine/training/runner.h"

namespace mantissa {

/// A tensor in which rounding flushes values to zero.
struct Underflow {
    Role role;
    Format format;
    /// The fraction of the tensor's norm that is lost.
    double lostFraction;
    /// The relative error that it may have caused: in its own layer's output, or the worst in any layer's gradient.
    double error = 0;

    Cause toCause(double lossScale) const;
};

struct ProbeResult {
    ProbeRecord record;
    /// What goes wrong without a skip, or would in another framework. Within a kind, the earliest comes first.
    std::vector<Cause> findings{};
    std::vector<Underflow> underflows{};  // In the order of their operations.

    std::map<std::string, ErrorMeter> outputs{};  // By layer.
    /// The time that went into planning and into other recipes, which the next probe will not need.
    double extraMilliseconds = 0;
};

/// Probes the step that `runner` is about to take, which must be one that updates the weights. It changes nothing. The
/// record has no divergences, because those need a twin.
ProbeResult probeStep(Runner& runner, const Batch& batch, const StepScalars& scalars,
                      std::span<const Recipe> otherRecipes = {});
/// Probes the forward pass in inference mode. Stateful layers start it from zero.
ProbeResult probeInference(Runner& runner, const Batch& batch);
/// Returns a record that has only the layers and their policies.
ProbeRecord emptyProbeOf(const Runner& runner);

}  // namespace mantissa
