#pragma once

#include "engine/io/output_file.h"
#include "engine/project/project.h"

namespace mantissa {

/// Throws an InputError unless the model came from PyTorch.
void requireStateDict(const Project& project, const Variant& variant);
/// Writes the weights under the names and in the layouts of state_dict(), in the dtypes of the first variant. A tied
/// weight is written under each of its names. Returns notes for the user.
std::vector<std::string> writeStateDict(const Project& project, const OutputFile& file);

}  // namespace mantissa
