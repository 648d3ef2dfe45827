#pragma once

#include "engine/project/project.h"

namespace mantissa {

/// Writes a `.keras` file for Keras 3: the model under the variant's policies, its weights, its compile settings, its
/// optimizer's state and its data's preprocessing. A model of a standardised table gains a first layer that does the
/// scaling. Weights that the project lacks are initialised from the seed.
///
/// Returns notes on what has no equivalent in Keras, and on how Keras must be given the data. Throws an InputError that
/// names the file.
std::vector<std::string> saveKerasModel(const Project& project, const Variant& variant, const Path& path);

/// Throws an InputError if the model cannot be exported. Call it before spending time on training.
void requireExportable(const Project& project, const Variant& variant);

}  // namespace mantissa
