#include "engine/io/keras/import/stored_settings.h"

#include <charconv>

#include "engine/model/catalogue.h"
#include "engine/model/layers/category_encoding.h"
#include "engine/model/scaling_state.h"
#include "engine/support/error.h"

namespace mantissa {
namespace {

Value::List tokensInLines(std::string_view lines) {
    Value::List tokens;
    while (!lines.empty()) {
        const std::string_view line = lines.substr(0, lines.find_first_of("\r\n"));
        lines.remove_prefix(std::min(lines.size(), line.size() + 1));
        if (line.empty()) continue;
        int64_t token = 0;
        const auto [end, error] = std::from_chars(line.data(), line.data() + line.size(), token);
        if (error != std::errc() || end != line.data() + line.size())
            refuse("token {} of its vocabulary.txt is not an integer.", tokens.size() + 1);
        tokens.emplace_back(token);
    }
    return tokens;
}

void addAdaptedVocabulary(Config& config, const std::string& group, const KerasFile& saved) {
    const auto file = saved.vocabularies.find(group);
    if (file == saved.vocabularies.end() || !config["vocabulary"].isNull()) return;
    const Value::List tokens = tokensInLines(file->second);
    config["vocabulary"] = tokens;
    if (config["output_mode"] != Value("tf_idf")) return;
    // Any weights after those of the tokens are padding.
    const Array& stored = saved.arrays.array(group + "/vars/idf_weights");
    Value::List weights;
    for (int64_t i = 0; i < std::min(stored.size(), std::ssize(tokens)); ++i) weights.emplace_back(stored.at(i));
    config["idf_weights"] = weights;
}

/// model.quantize("float8") changes the projections, whose policies Keras does not save. Only their variables show it:
/// six more after the kernel and any bias, of which the last is a history.
void detectFloat8Projections(Layer& layer, Policy& policy, const std::string& group, const Hdf5Contents& file) {
    for (const int last : {7, 6}) {
        const auto history = file.arrays.find(fmt::format("{}/query_dense/vars/{}", group, last));
        if (history == file.arrays.end()) continue;
        policy.recipe = Recipe::named(RecipeName::Float8);
        if (history->second.size() != kDefaultAmaxHistoryLength)
            layer.config[kAmaxHistoryLength] = history->second.size();
        return;
    }
}

}  // namespace

void addStoredSettings(KerasModel& model, const KerasFile& saved) {
    for (Layer& layer : model.graph.layers) {
        const std::string& group = model.origins.at(layer.name).weightGroup;
        if (layer.className == kIntegerLookupClass)
            within(fmt::format("layer '{}'", layer.name), [&] { addAdaptedVocabulary(layer.config, group, saved); });
        if (hasTrait(layer.className, LayerTrait::ProjectedAttention) && model.policies.contains(layer.name))
            detectFloat8Projections(layer, model.policies.at(layer.name), group, saved.arrays);
    }
}

}  // namespace mantissa
