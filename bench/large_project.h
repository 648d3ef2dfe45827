#pragma once

#include "engine/project/project.h"

namespace mantissa {

/// The one layer of largeProject() that overflows float16.
inline constexpr const char* kPlantedFault = "model/layer217/mixer/gain";

/// Returns a classifier of 3,003 narrow layers, named as those of an imported language model are. It has 300 residual
/// blocks, and a variant in float16 and one in bfloat16.
inline Project largeProject() {
    constexpr int kBlocks = 300, kWidth = 8;
    Project project{.title = "3,003 layers", .data = DataSpec::at("generated:spirals")};
    project.data.validationSplit = 0.05;
    Graph& graph = project.graph;
    Source last = graph.add({"point", "InputLayer", {{"batch_shape", Value::List{nullptr, 2}}}});
    last = graph.add({"model/embed", "Dense", {{"units", kWidth}}}, {last});
    for (int block = 0; block < kBlocks; ++block) {
        Source branch = last;
        const auto nameOf = [block](const char* name) { return fmt::format("model/layer{}/{}", block, name); };
        const auto add = [&](const char* name, const char* className, const Config& config = {}) {
            branch = graph.add({nameOf(name), className, config}, {branch});
        };
        add("mixer/project", "Dense", {{"units", kWidth}});
        add("mixer/gain", "Rescaling", {{"scale", nameOf("mixer/gain") == kPlantedFault ? 1e6 : 1.0}});
        add("mixer/norm", "LayerNormalization");
        add("mlp/up", "Dense", {{"units", 2 * kWidth}});
        add("mlp/relu", "ReLU");
        add("mlp/down", "Dense", {{"units", kWidth}});
        add("mlp/tanh", "Activation", {{"activation", "tanh"}});
        add("mlp/drop", "Dropout", {{"rate", 0.0}});
        add("layer_scale", "Rescaling", {{"scale", 0.01}});
        last = graph.add({nameOf("add"), "Add"}, {last, branch});
    }
    graph.outputs = {{"logits", graph.add({"logits", "Dense", {{"units", 3}}}, {last})}};
    project.training = {.optimizer = {"Adam", {{"learning_rate", 0.003}}},
                        .losses = {{"logits", {"SparseCategoricalCrossentropy", {{"from_logits", true}}}}},
                        .batchSize = 32,
                        .steps = 20};
    project.variants = {{"float16",
                         {.global = kMixedFloat16, .framework = Framework::Keras},
                         {.initial = 256, .maxConsecutiveSkips = 5}},
                        {"bfloat16", {.global = kMixedBfloat16, .framework = Framework::Keras}}};
    return project;
}

}  // namespace mantissa
