#pragma once

#include <map>
#include <string>
#include <vector>

namespace mantissa {

/// What the user should know about an import or an export, such as a setting that has no equivalent. Each key is a
/// message, and its value lists the layers or columns that it concerns, if any.
using ConversionNotes = std::map<std::string, std::vector<std::string>>;

/// Returns each message, followed by "This concerns a, b." if it has names.
std::vector<std::string> describeNotes(const ConversionNotes& notes);

inline constexpr const char* kMergedLoraNote =
    "Keras saves LoRA's change merged into the kernel, and loads both factors as zeros, where they have no gradient.";

}  // namespace mantissa
