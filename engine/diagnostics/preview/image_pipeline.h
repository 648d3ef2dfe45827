#pragma once

#include "engine/model/graph.h"

namespace mantissa {

/// Returns a model's first image input and the layers that preprocess and augment it, as a graph of its own: the
/// preview's pipeline. Its outputs are the stages to show, in order. It has no nodes if the model takes no images.
Graph extractImagePipeline(const Graph& graph);

/// Returns the last node whose values are still in the data's own units, which is where another augmentation should go.
std::string lastNodeInDataUnits(const Graph& pipeline);

/// A setting that says how strong an augmentation is, such as RandomRotation's "factor".
struct AugmentationStrength {
    std::string layer, key, help;
    Value setting;  // A number, or a range.

    /// Returns the largest magnitude in the setting.
    double amount() const;
    /// Returns the setting, scaled so that its amount() is `wanted`.
    Value at(double wanted) const;

    bool operator==(const AugmentationStrength&) const = default;
};

std::vector<AugmentationStrength> augmentationStrengths(const Graph& pipeline);

}  // namespace mantissa
