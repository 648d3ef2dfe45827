#pragma once

#include "engine/project/project.h"

namespace mantissa {

/// Writes a `.keras` file for Keras 3: the model under the variant's policies, the project's weights, its compile
/// settings, its optimizer's state and the coding of its data. A model of a standardised table gains a first layer that
/// does the scaling. Weights that the project lacks are drawn from the seed. Returns what has no equivalent in Keras,
/// and how Keras must be given the data. Throws an InputError that names the file.
std::vector<std::string> saveKerasModel(const Project& project, const Variant& variant, const Path& path);

/// Throws an InputError for a model that cannot be written so, before any time is spent on training it.
void requireExportable(const Project& project, const Variant& variant);

}  // namespace mantissa
