#include "engine/io/keras/import/layer_config.h"

#include <algorithm>

#include "engine/model/catalogue.h"

namespace mantissa {
namespace {

bool isSetting(const std::string& argument) {
    return argument == "use_causal_mask" || argument == "return_attention_scores";
}

/// Keras 3 and later tf-keras save the module of each class, or null for one that is not Keras's.
bool isUsersOwn(const JsonPlace& entry) {
    if (!entry.value().as<Config>().contains("module")) return false;
    const std::string module = entry["module"] ? entry["module"].string() : "";
    return !module.starts_with("keras") && !module.starts_with("tf_keras") && !module.starts_with("tensorflow");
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
    if (savedClass == "BatchNormalization" || savedClass == "Softmax") {
        const auto axis = config.find("axis");
        if (axis != config.end() && axis->second.is<Value::List>() && axis->second.as<Value::List>().size() == 1)
            axis->second = Value(axis->second.as<Value::List>().front());
    }
    if (savedClass == "CuDNNGRU") config["reset_after"] = true;
    if (savedClass == "GlobalMaxPooling1D") config["use_mask"] = false;
    if (savedClass == "RMSNormalization") config[kKeepMask] = false;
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

/// A layer of Keras's that is one of the catalogue's under another name.
Configured underOwnName(const JsonPlace& entry) {
    Configured layer{entry["class_name"].string(), entry["config"].config()};
    Config& config = layer.config;
    const auto take = [&](const char* key, const Value& otherwise) {
        auto found = config.extract(key);
        return found ? found.mapped() : otherwise;
    };
    if (layer.className == "SyncBatchNormalization") layer.className = "BatchNormalization";
    if (layer.className == "ThresholdedReLU") {
        layer.className = "ReLU";
        config["threshold"] = take("theta", 1.0);
    } else if (layer.className == "ActivityRegularization") {
        layer.className = "Identity";
        config[kActivityRegularizer] = Configured{"L1L2", {{"l1", take("l1", 0.0)}, {"l2", take("l2", 0.0)}}}.asValue();
    } else if (layer.className == "RNN") {
        const JsonPlace cell = entry["config"]["cell"];
        const std::string cellClass = cell["class_name"].string();
        layer.className = "RNN of " + cellClass;
        if (isUsersOwn(cell) || !cellClass.ends_with("Cell") || !isRecurrent(cellClass.substr(0, cellClass.size() - 4)))
            return layer;
        layer.className = cellClass.substr(0, cellClass.size() - 4);
        config.erase("cell");
        config.merge(cell["config"].config());
    }
    return layer;
}

/// The class of a layer that is not known, in words that are no class of the catalogue's. Else empty.
std::string unknownClassOf(const JsonPlace& entry) {
    const std::string className = underOwnName(entry).className;
    if (findLayerSpec(className) == nullptr) return className.empty() ? "(unnamed)" : className;
    if (isUsersOwn(entry)) return "custom " + className;
    for (const char* key : {"layer", "backward_layer"}) {
        const std::string inner = entry["config"][key] ? unknownClassOf(entry["config"][key]) : "";
        if (!inner.empty()) return fmt::format("{} of {}", className, inner);
    }
    return "";
}

std::optional<Configured> takeActivationLayer(const JsonPlace& activation, Config& settings) {
    if (!activation.value().is<Config>() || !isKnownKerasLayer(activation)) return std::nullopt;
    const Layer layer = readKerasLayer(activation, "", true).layer;
    constexpr std::array kClasses{"Activation", "ReLU", "LeakyReLU", "ELU", "Softmax"};
    // A penalty on the output would come before the activation.
    if (std::ranges::count(kClasses, layer.className) == 0 || !settings[kActivityRegularizer].isNull())
        return std::nullopt;
    settings["activation"] = "linear";
    return Configured{layer.className, layer.config};
}

KerasLayer readLayer(const JsonPlace& entry, const std::string& name, bool trainable) {
    const JsonPlace config = entry["config"];
    const auto [savedClass, saved] = underOwnName(entry);
    const LayerSpec& spec = layerSpec(savedClass);
    KerasLayer read{{name, spec.className, saved, config["trainable"] ? config["trainable"].flag() : trainable}};
    Config& settings = read.layer.config;
    settings.erase("name");
    settings.erase("trainable");
    if (spec.className == kInputClass) return read;

    settings.erase("dtype");
    read.dtype = readKerasDtype(config["dtype"]);
    if (read.dtype.policy && read.dtype.policy->operands) settings.erase("quantization_config");  // It repeats that.
    for (const Field& field : spec.fields) {
        if (field.kind != FieldKind::WrappedLayer || !config[field.key]) continue;
        const KerasLayer inner = within(field.key, [&] { return readLayer(config[field.key], name, trainable); });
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

}  // namespace

bool isKnownKerasLayer(const JsonPlace& entry) {
    return unknownClassOf(entry).empty();
}

KerasLayer readKerasLayer(const JsonPlace& entry, const std::string& name, bool trainable) {
    if (const std::string unknown = unknownClassOf(entry); !unknown.empty()) {
        KerasLayer marked{{name, unknown}};
        whyRefused([&] { marked.dtype = readKerasDtype(entry["config"]["dtype"]); });
        return marked;
    }
    KerasLayer read = readLayer(entry, name, trainable);
    if (!isRecurrent(read.layer.className))
        read.activation = takeActivationLayer(entry["config"]["activation"], read.layer.config);
    return read;
}

Config settingsInCall(const JsonPlace& call) {
    Config settings;
    for (const auto& [key, argument] : call["kwargs"].members()) {
        if (isSetting(key) && argument.flag()) settings[key] = true;
    }
    return settings;
}

std::map<std::string, std::vector<JsonPlace>> tensorsInCall(const std::string& className, const JsonPlace& call) {
    std::map<std::string, std::vector<JsonPlace>> ports;
    std::vector<JsonPlace>& main = ports[kMainPort] = call["args"].items();
    const std::array<std::string, 5> byName{"inputs", "sequences", "query", "value", "key"};
    for (const std::string& key : byName) {
        if (call["kwargs"][key]) main.push_back(call["kwargs"][key]);
    }
    for (const auto& [key, argument] : call["kwargs"].members()) {
        if (argument && key != "training" && !isSetting(key) && std::ranges::count(byName, key) == 0)
            ports[key].push_back(argument);
    }
    if ((className == "Attention" || className == "AdditiveAttention") && ports.erase(kMaskPort) > 0) {
        const std::vector<JsonPlace> masks = call["kwargs"][kMaskPort].items();
        for (size_t i = 0; i < std::min<size_t>(2, masks.size()); ++i)
            ports[i == 0 ? "query_mask" : "value_mask"] = {masks[i]};
    }
    return ports;
}

}  // namespace mantissa
