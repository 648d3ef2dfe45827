#pragma once

#include "engine/model/graph.h"

namespace mantissa {

/// A model's first input of pictures, and the layers that prepare and augment them, as a model of its own. Its outputs
/// are the stages to show, in order. It has no nodes if the model takes no pictures.
Graph pipelineOf(const Graph& graph);

/// The node after which a pipeline still has the data's own values, and so the place for another augmentation.
std::string lastInDataUnits(const Graph& pipeline);

/// A setting that says how strong a random layer is.
struct Strength {
    std::string layer, key, help;
    Value setting;  // A number, or a range.

    /// The largest magnitude in the setting.
    double amount() const;
    /// The setting, scaled to that.
    Value at(double wanted) const;

    bool operator==(const Strength&) const = default;
};

std::vector<Strength> strengthsOf(const Graph& pipeline);

}  // namespace mantissa
