#pragma once

#include "engine/model/config_schema.h"

namespace mantissa {

inline constexpr const char* kIntegerLookupClass = "IntegerLookup";

/// Returns the weight of each output of an IntegerLookup in tf_idf mode. The slots for unknown tokens get the mean of
/// "idf_weights" if the vocabulary does not list them, and any padding gets 0. Throws InputError.
std::vector<double> idfWeightOfEachOutput(const Settings& settings);

}  // namespace mantissa
