#include "engine/files/keras/keras_layer.h"

#include <algorithm>

#include "engine/files/keras/keras_masks.h"
#include "engine/model/catalogue.h"

namespace mantissa {
namespace {

bool isSetting(const std::string& argument) {
    return argument == "use_causal_mask" || argument == "return_attention_scores";
}

/// Keras saves the mirror of the forward layer that it made by itself.
void dropMirror(Config& config) {
    if (!config.contains("layer") || !config.contains("backward_layer")) return;
    Configured ahead = Configured::from(config["layer"]), behind = Configured::from(config["backward_layer"]);
    const bool opposed = ahead.config["go_backwards"] != behind.config["go_backwards"];
    behind.config["go_backwards"] = ahead.config["go_backwards"];
    if (opposed && ahead == behind) config.erase("backward_layer");
}

/// Says in Mantissa's settings what Keras does without one.
void translate(const std::string& savedClass, Config& config) {
    if (savedClass == "CuDNNGRU") config["reset_after"] = true;
    if (savedClass == "GlobalMaxPooling1D") config["use_mask"] = false;
    if (layerSpec(savedClass).hasField(kKeepMask) && !keepsMaskInKeras(savedClass)) config[kKeepMask] = false;
    if (savedClass == "Bidirectional") {
        if (config.contains("merge_mode") && config["merge_mode"].isNull()) config["merge_mode"] = "none";
        dropMirror(config);
    }
    if (savedClass == "Normalization" && config.contains("axis") && config["axis"].isNull())
        config["axis"] = Value::List{};
    if (savedClass == "PositionEmbedding") {
        config.try_emplace("add", false);
        if (auto initializer = config.extract("initializer")) config["embeddings_initializer"] = initializer.mapped();
    }
}

}  // namespace

KerasLayer readKerasLayer(const JsonPlace& entry, const std::string& name, bool trainable) {
    const JsonPlace config = entry["config"];
    const std::string savedClass = entry["class_name"].string();
    // An unknown class is a better thing to report than anything inside it.
    const LayerSpec& spec = layerSpec(savedClass);
    KerasLayer read{
        {name, spec.className, config.config(), config["trainable"] ? config["trainable"].flag() : trainable}};
    Config& settings = read.layer.config;
    settings.erase("name");
    settings.erase("trainable");
    if (spec.className == kInputClass) return read;

    settings.erase("dtype");
    read.dtype = readKerasDtype(config["dtype"]);
    if (read.dtype.policy && read.dtype.policy->operands) settings.erase("quantization_config");  // It repeats that.
    for (const Field& field : spec.fields) {
        if (field.kind != FieldKind::Layer || !config[field.key]) continue;
        const KerasLayer inner = within(field.key, [&] { return readKerasLayer(config[field.key], name, trainable); });
        settings[field.key] = Configured{inner.layer.className, inner.layer.config}.asValue();
        if (field.key != "layer") continue;
        // It is the inner layer that computes and learns.
        if (inner.dtype.policy) read.dtype = inner.dtype;
        read.layer.trainable = inner.layer.trainable;
        if (spec.className == "TimeDistributed") read.weightPart = "/layer" + inner.weightPart;
    }
    translate(savedClass, settings);
    return read;
}

Config settingsInCall(const std::string& className, const JsonPlace& call) {
    Config settings;
    for (const auto& [key, argument] : call["kwargs"].members()) {
        if (isSetting(key) && argument.flag()) settings[key] = true;
    }
    const std::vector<JsonPlace> arguments = call["args"].items();
    if (className == "NotEqual" && arguments.size() == 2) settings["value"] = arguments[1].number();
    return settings;
}

std::map<std::string, std::vector<JsonPlace>> tensorsInCall(const std::string& className, const JsonPlace& call) {
    if (!call.value().is<Config>()) refuse("it was saved by Keras 2. Load the model in Keras 3 and save it again.");
    std::map<std::string, std::vector<JsonPlace>> ports;
    std::vector<JsonPlace>& main = ports[kMainPort] = call["args"].items();
    if (className == "NotEqual" && main.size() == 2) main.pop_back();
    const std::array<std::string, 5> byName{"inputs", "sequences", "query", "value", "key"};
    for (const std::string& key : byName) {
        if (call["kwargs"][key]) main.push_back(call["kwargs"][key]);
    }
    for (const auto& [key, argument] : call["kwargs"].members()) {
        if (argument && key != "training" && !isSetting(key) && std::ranges::count(byName, key) == 0)
            ports[key].push_back(argument);
    }
    return ports;
}

}  // namespace mantissa
