#pragma once

#include "engine/model/lowering.h"

namespace mantissa {

/// Variables in Keras's order, each with the path of its dataset in model.weights.h5, such as "/layers/dense_1/vars/0".
/// The path of a LoRA factor is empty, since Keras does not save those.
using WeightPaths = std::vector<std::pair<const Variable*, std::string>>;

/// `names` is the result of exportedNames().
/// `kerasLayers` holds the name and class of each exported layer, in Keras's order.
WeightPaths weightPaths(const Graph& graph, const LoweredModel& model, const std::map<std::string, std::string>& names,
                        const std::vector<std::pair<std::string, std::string>>& kerasLayers);

/// Returns the dataset that each IntegerLookup in tf_idf mode needs, by its path. The arguments are as above.
std::map<std::string, Array> idfWeightDatasets(const Graph& graph, const std::map<std::string, std::string>& names,
                                               const std::vector<std::pair<std::string, std::string>>& kerasLayers);

}  // namespace mantissa
