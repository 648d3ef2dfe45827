#pragma once

// Finds a Keras model's weights in its file. Each function throws InputError.

#include "engine/io/hdf5/hdf5_file.h"
#include "engine/io/keras/import/imported_model.h"
#include "engine/model/lowering.h"

namespace mantissa {

/// A variable that the file should hold. `sublayerPath` is as in Variable, and `isInteger` marks a counter.
struct SavedVariable {
    std::string name, layer, sublayerPath;
    /// Empty if the layer could not be lowered, as after an unsupported layer. Then only the file knows the shape.
    std::optional<Shape> shape;
    bool trainable, isInteger;
};

/// Returns the variables of every layer whose class is supported, in the order of Keras's model.weights.
std::vector<SavedVariable> savedVariables(const KerasModel& model, const LoweredModel& lowered);

/// Renames the datasets of model.weights.h5 to the paths that the latest Keras uses, whichever release and operating
/// system wrote them.
Hdf5Contents withCurrentPaths(Hdf5Contents file);

/// A layer that several nested models share is listed in each, but its weights are stored only for the first. This
/// merges the copies into one layer again.
void mergeSharedLayers(KerasModel& model, const Hdf5Contents& file);

/// Reads the weights from the model.weights.h5 of a `.keras` archive.
Weights readArchiveWeights(const Hdf5Contents& file, const KerasModel& model,
                           const std::vector<SavedVariable>& variables);

/// Reads the weights from a whole model in HDF5, Keras's legacy format.
Weights readLegacyWeights(const Hdf5Contents& file, const KerasModel& model,
                          const std::vector<SavedVariable>& variables);

/// Returns the dataset paths that a group of a legacy HDF5 file lists in its weight_names attribute.
std::vector<std::string> legacyWeightPaths(const Hdf5Contents& file, const std::string& group);

}  // namespace mantissa
