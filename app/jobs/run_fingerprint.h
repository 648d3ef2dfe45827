#pragma once

#include "engine/io/array_digest.h"
#include "engine/project/project.h"
#include "engine/training/batches.h"

namespace mantissa {

/// Returns a hash that is equal for runs with the same settings, initial weights and data, wherever their files are. A
/// sweep uses it to find the runs that the store already has.
std::string runFingerprint(Project project, const Variant& variant, const std::string& dataDigest);

/// Returns a hash of the number of batches and of the first batch. Unlike digestOfData(), it also changes when the same
/// files are preprocessed or split differently.
std::string digestOfFirstBatch(const BatchSource& source, const Batch& first);

/// Returns a hash of the program's version and of the project's settings and weights, without any path. All MPI ranks
/// must agree on it.
std::string digestOfSettings(Project project);

}  // namespace mantissa
