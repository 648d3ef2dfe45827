#pragma once

#include "engine/runs/exports/digest.h"

namespace mantissa {

/// One page that needs no other file, no script and no network. Throws InputError.
std::string htmlReport(const std::vector<RunDigest>& runs);

}  // namespace mantissa
