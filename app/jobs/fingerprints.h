#pragma once

#include "engine/io/array_digest.h"
#include "engine/project/project.h"
#include "engine/training/batches.h"

namespace mantissa {

/// Equal for runs of the same settings, starting weights and data, wherever their files lie.
std::string fingerprintOf(Project project, const Variant& variant, const std::string& dataDigest);

/// Of the data's length and its first batch, as they are read. It also tells data that is read in another way.
std::string digestOfFirstBatch(const BatchSource& source, const Batch& first);

/// Of what workers must agree on, wherever each has its files.
std::string digestOfSettings(Project project);

}  // namespace mantissa
