#pragma once

// Finding a Keras model's weights in its file. Each function throws InputError.

#include "engine/io/hdf5/hdf5_file.h"
#include "engine/io/keras/import/imported_model.h"
#include "engine/model/lowering.h"

namespace mantissa {

struct SavedVariable {
    std::string name, layer, part;
    /// Empty behind a layer that Mantissa lacks, where only the file knows it.
    std::optional<Shape> shape;
    bool trainable, isCount;
};

/// In the order of Keras's own lists, for every layer whose class Mantissa has.
std::vector<SavedVariable> savedVariables(const KerasModel& model, const LoweredModel& lowered);

/// Renames what is in model.weights.h5 to what the latest Keras calls it, on any system.
Hdf5Contents withCurrentPaths(Hdf5Contents file);

/// A layer that several nested models share is stored only for the first. This makes it one layer again.
void joinSharedLayers(KerasModel& model, const Hdf5Contents& file);

/// From the model.weights.h5 of an archive.
Weights archivedWeights(const Hdf5Contents& file, const KerasModel& model, const std::vector<SavedVariable>& variables);

/// From a whole model in HDF5.
Weights legacyWeights(const Hdf5Contents& file, const KerasModel& model, const std::vector<SavedVariable>& variables);

/// The paths that a group of such a file lists as its weight_names.
std::vector<std::string> legacyPathsIn(const Hdf5Contents& file, const std::string& group);

}  // namespace mantissa
