#include "engine/model/layers/lora.h"

#include "engine/model/layers/layer_helpers.h"

namespace mantissa {
namespace {

std::string loraFactorName(std::string_view kernel, char factor) {
    return fmt::format("lora_{}_{}", kernel, factor);
}

std::optional<double> loraScaleIn(const Value& rank, const Value& alpha) {
    if (!rank.isNumber() || rank.number() < 1) return std::nullopt;
    return alpha.isNumber() ? alpha.number() / rank.number() : 1;
}

/// Returns kernel + scale × a · b.
Array withLoraProduct(const Array& kernel, const Array& a, const Array& b, double scale) {
    const int64_t rank = b.shape[0], columns = b.shape[1];
    std::vector<double> sums(kernel.size());
    for (int64_t i = 0; i < std::ssize(sums); ++i) {
        double product = 0;
        for (int64_t k = 0; k < rank; ++k) product += a.at(i / columns * rank + k) * b.at(k * columns + i % columns);
        sums[i] = kernel.at(i) + scale * product;
    }
    if (std::holds_alternative<std::vector<double>>(kernel.values)) return {kernel.shape, std::move(sums)};
    return {kernel.shape, std::vector<float>(sums.begin(), sums.end())};
}

}  // namespace

Fields loraFields() {
    return {
        {kLoraRank, FieldKind::Integer, nullptr, "Freezes the weights, and trains a change of this rank (LoRA).", 0},
        {kLoraAlpha, FieldKind::Real, nullptr, "LoRA's change is scaled by this over the rank; by default by 1."}};
}

TensorId kernelWithLora(LayerCall& call, VariableSpec spec, const Shape& biasShape) {
    const std::optional<double> scale = loraScaleIn(call.settings.value(kLoraRank), call.settings.value(kLoraAlpha));
    spec.trainable = !scale;
    const Expr kernel = call.expr(call.variable(spec));
    if (!scale) return kernel.id();
    if (!biasShape.empty()) call.variable({"bias", biasShape});

    const auto factor = [&](char letter, const Shape& shape, const char* initializer) {
        return call.asIntermediate(call.variable({.name = loraFactorName(spec.name, letter),
                                                  .shape = shape,
                                                  .settingPrefix = spec.name,
                                                  .initializer = initializer,
                                                  .isFullPrecision = true}));
    };
    Shape thin = spec.shape;
    thin.back() = call.settings.integer(kLoraRank);
    const Expr a = factor('a', thin, "he_uniform");
    const Expr b = factor('b', {thin.back(), spec.shape.back()}, "zeros");
    const Expr rows = a.view({elementCount(thin) / thin.back(), thin.back()});
    const Expr change = matmul(rows, b, {.isQuantizable = false}).view(spec.shape) * *scale;
    return call.cast((kernel + change).id());
}

std::optional<double> loraScale(const Layer& layer) {
    Config config = innermost(layer).config;
    return loraScaleIn(config[kLoraRank], config[kLoraAlpha]);
}

bool isLoraFactor(std::string_view name) {
    return name.substr(name.rfind('/') + 1).starts_with("lora_");
}

std::vector<std::string> mergeLoraFactors(const Graph& graph, const LoweredModel& model, Weights& weights) {
    std::vector<std::string> layers;
    for (const Variable& variable : model.variables) {
        const std::string prefix = variable.layer + "/", own = variable.name.substr(prefix.size());
        const auto a = weights.find(prefix + loraFactorName(own, 'a'));
        if (a == weights.end()) continue;
        Array& kernel = weights.at(variable.name);
        kernel = withLoraProduct(kernel, a->second, weights.at(prefix + loraFactorName(own, 'b')),
                                 loraScale(*graph.findLayer(variable.layer)).value_or(0));
        layers.push_back(variable.layer);
    }
    return layers;
}

}  // namespace mantissa
