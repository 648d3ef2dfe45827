#include "engine/model/catalogue.h"

#include <algorithm>

#include "engine/model/layers/layer_lists.h"
#include "engine/model/modules.h"
#include "engine/model/primitives/primitive.h"
#include "engine/model/tied_weights.h"
#include "engine/model/traced_layers.h"
#include "engine/support/error.h"

namespace mantissa {

Config LayerSpec::initialConfig() const {
    Config config = suggestedSettings;
    for (const Field& field : fields) {
        if (field.required) config[field.key] = field.initial;
    }
    return config;
}

bool LayerSpec::hasField(std::string_view key) const {
    return std::ranges::count(fields, key, &Field::key) > 0;
}

bool LayerSpec::hasPort(std::string_view name) const {
    return std::ranges::count(ports, name, &Port::name) > 0;
}

bool LayerSpec::computesMask() const {
    return family == kMaskFamily && !has(LayerTrait::KerasAxisOperation);
}

size_t LayerSpec::stateCount() const {
    return has(LayerTrait::Recurrent) ? std::ranges::find(ports, kStatePort, &Port::name)->maxConnections : 0;
}

const std::vector<LayerSpec>& layerCatalogue() {
    static const std::vector<LayerSpec> catalogue = [] {
        std::vector<LayerSpec> all;
        for (const auto& [family, rows] : {std::pair{"Core", &inputAndDenseLayers},
                                           {"Core", &dropoutLayers},
                                           {"Core", &einsumLayers},
                                           {"Core", &parameterLayers},
                                           {"Preprocessing", &resizingLayers},
                                           {"Preprocessing", &rescalingLayers},
                                           {kCategoryFamily, &categoryEncodingLayers},
                                           {"Augmentation", &augmentationLayers},
                                           {"Convolution", &convolutionLayers},
                                           {"Convolution", &convolution3DLayers},
                                           {"Pooling", &poolingLayers},
                                           {"Pooling", &pooling3DLayers},
                                           {"Recurrent", &recurrentLayers},
                                           {"Recurrent", &convLstmLayers},
                                           {"Recurrent", &wrapperLayers},
                                           {"Text and attention", &embeddingLayers},
                                           {"Text and attention", &multiHeadAttentionLayers},
                                           {"Text and attention", &luongAndBahdanauAttentionLayers},
                                           {"Normalisation", &normalizationLayers},
                                           {"Activations", &activationLayers},
                                           {"Shape", &reshapingLayers},
                                           {"Shape", &paddingAndCroppingLayers},
                                           {"Merging", &mergingLayers},
                                           {"Keras applications", &applicationLayers},
                                           {"Arithmetic", &arithmeticLayers},
                                           {"Arithmetic", &primitiveLayers<elementwisePrimitives>},
                                           {"Comparisons", &primitiveLayers<comparisonPrimitives>},
                                           {"Reductions", &primitiveLayers<reductionPrimitives>},
                                           {"Arranging", &primitiveLayers<arrangingPrimitives>},
                                           {"Indexing", &primitiveLayers<indexingPrimitives>},
                                           {"Products", &primitiveLayers<productPrimitives>},
                                           {kMaskFamily, &maskLayers}}) {
            for (LayerSpec& spec : rows()) all.emplace_back(std::move(spec)).family = family;
        }
        // A wrapper whose row lists no classes accepts any but the input and mask layers.
        std::vector<std::string> wrappable;
        for (const LayerSpec& spec : all) {
            if (!spec.ports.empty() && spec.family != kMaskFamily) wrappable.push_back(spec.className);
        }
        for (LayerSpec& spec : all) {
            for (Field& field : spec.fields) {
                if (field.kind == FieldKind::WrappedLayer && field.choices.empty()) field.choices = wrappable;
            }
            if (spec.has(LayerTrait::Ties)) {
                spec.fields.push_back({kTiedTo, FieldKind::Text, nullptr,
                                       "Another layer's weight to use in place of its own, as in embedding/embeddings. "
                                       "A .T at the end transposes it."});
            }
            if (spec.ports.empty()) continue;
            spec.fields.push_back({kActivityRegularizer, FieldKind::RegularizerConfig, nullptr,
                                   "Adds the size of each sample's output to the loss."});
        }
        return all;
    }();
    return catalogue;
}

const LayerSpec* findLayerSpec(const std::string& className) {
    if (className == kModuleClass) return &moduleLayerSpec();
    if (className == kTracedClass) return &tracedLayerSpec();
    if (className == "CuDNNLSTM") return findLayerSpec("LSTM");
    if (className == "CuDNNGRU") return findLayerSpec("GRU");
    if (className == "GroupQueryAttention") return findLayerSpec("GroupedQueryAttention");
    const auto found = std::ranges::find(layerCatalogue(), className, &LayerSpec::className);
    return found == layerCatalogue().end() ? nullptr : &*found;
}

const LayerSpec& layerSpec(const std::string& className) {
    if (const LayerSpec* const found = findLayerSpec(className)) return *found;
    constexpr size_t kPrefixLength = 4;
    std::vector<std::string> similar;
    for (const LayerSpec& spec : layerCatalogue()) {
        if (sameName(spec.className.substr(0, kPrefixLength), className.substr(0, kPrefixLength)))
            similar.push_back(spec.className);
    }
    refuse("Mantissa has no layer class '{}', and runs no code from a file. {}Replace or remove it in the window.",
           className, similar.empty() ? "" : "It has: " + joined(similar) + ". ");
}

ClassConfig innermost(const Layer& layer) {
    ClassConfig found{layer.className, layer.config};
    while (found.config.contains("layer") &&
           !whyRefused([&] { found = ClassConfig::from(found.config.at("layer")); })) {
    }
    return found;
}

bool isSourceClass(const std::string& className) {
    const LayerSpec* const spec = findLayerSpec(className);
    return spec != nullptr && spec->ports.empty();
}

bool hasTrait(const std::string& className, LayerTrait trait) {
    const LayerSpec* const spec = findLayerSpec(className);
    return spec != nullptr && spec->has(trait);
}

}  // namespace mantissa
