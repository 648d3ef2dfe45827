#pragma once

#include "engine/files/project.h"
#include "engine/training/batches.h"

namespace mantissa {

/// Equal for runs of the same settings and starting weights, while the data's files stay as they are.
std::string fingerprintOf(Project project, const Variant& variant);

/// Of the data's length and its first batch. It stays the same when the files are moved or copied.
std::string digestOf(const BatchSource& source, const Batch& first);

std::string digestOf(const Weights& weights);

/// Of what workers must agree on, wherever each has its files.
std::string digestOfSettings(Project project);

}  // namespace mantissa
