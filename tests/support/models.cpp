#include "tests/support/models.h"

#include <cmath>

#include "engine/io/array_files.h"
#include "engine/model/catalogue.h"
#include "engine/numerics/random.h"

namespace mantissa::testing {

Layer inputLayer(const std::string& name, const Shape& sample, const char* dtype) {
    return {name, "InputLayer", {{"batch_shape", batchShapeOf(sample)}, {"dtype", dtype}}};
}

Graph chain(const Shape& sample, const std::vector<Layer>& layers, const char* dtype) {
    Graph graph{"model"};
    Source last = graph.add(inputLayer("x", sample, dtype));
    for (const Layer& layer : layers) last = graph.add(layer, {last});
    graph.outputs = {{last.node, last}};
    return graph;
}

Policies underKeras(const Policy& global, LayerPolicies overrides) {
    return {.global = global, .overrides = std::move(overrides), .framework = Framework::Keras};
}

Array arrayOf(Shape shape, std::vector<double> values) {
    return {std::move(shape), std::move(values)};
}

Array randomArray(const Shape& shape, uint64_t seed, double low, double high) {
    std::vector<double> values(elementCount(shape));
    for (int64_t i = 0; i < std::ssize(values); ++i)
        values[i] = std::lerp(low, high, RandomKey(seed).with(i).uniform());
    return {shape, values};
}

std::vector<double> valuesOf(const Array& array) {
    return visitValues([](const auto& values) { return std::vector<double>(values.begin(), values.end()); },
                       array.values);
}

Array weightOf(Trainer& trainer, const std::string& name) {
    return trainer.runner().state().read(name);
}

Project smallProject(const Path& folder) {
    constexpr int64_t kRows = 100, kPixels = 36;
    std::vector<double> images = valuesOf(randomArray({kRows, 6, 6}, 1));
    std::vector<int32_t> labels(kRows);
    for (int64_t row = 0; row < kRows; ++row) {
        labels[row] = static_cast<int32_t>(row % 3);
        for (int64_t pixel = 0; pixel < 12; ++pixel) images[row * kPixels + row % 3 * 12 + pixel] += 2;
    }
    saveNpz(folder / "data.npz", {{"x", arrayOf({kRows, 6, 6}, images)}, {"y", {{kRows}, labels}}});
    return {.title = "Small",
            .graph = chain({6, 6, 1}, {{"conv", "Conv2D", {{"filters", 4}, {"kernel_size", 3}}},
                                       {"norm", "BatchNormalization", {{"momentum", 0.5}}},
                                       {"relu", "ReLU"},
                                       {"pool", "MaxPooling2D"},
                                       {"flat", "Flatten"},
                                       {"drop", "Dropout", {{"rate", 0.2}}},
                                       {"head", "Dense", {{"units", 3}}}}),
            .data = {folder / "data.npz", {}, 0.2},
            .training = {.optimizer = {"Adam", {{"learning_rate", 0.02}}},
                         .losses = {{"head", {"SparseCategoricalCrossentropy", {{"from_logits", true}}}}},
                         .batchSize = 32,
                         .epochs = 10},
            .variants = {{"bf16", {kMixedBfloat16}}, {"fp16", {kMixedFloat16}, {.initial = 0x1p22}}, {"fp32"}}};
}

}  // namespace mantissa::testing
