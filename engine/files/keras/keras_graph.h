#pragma once

#include "engine/files/json.h"
#include "engine/model/graph.h"
#include "engine/numerics/policy.h"

namespace mantissa {

struct KerasModel {
    Graph graph;
    // By layer name.
    std::map<std::string, Policy> policies{};
    std::map<std::string, std::string> weightGroups{};  // In model.weights.h5.
};

/// Replaces the objects that Keras wraps around tuples, NumPy values and functions by what they hold.
Value withoutWrappers(const Value& value);

/// Reads a Sequential or Functional model's config, and flattens the models inside it. Throws InputError.
KerasModel readKerasModel(const JsonPlace& model, const std::string& kerasVersion);

}  // namespace mantissa
