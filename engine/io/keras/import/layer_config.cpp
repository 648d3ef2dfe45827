#include "engine/io/keras/import/layer_config.h"

#include <algorithm>

#include "engine/io/keras/call_signatures.h"
#include "engine/io/keras/layer_modules.h"
#include "engine/model/catalogue.h"
#include "engine/model/scaling_state.h"
#include "engine/model/traced_layers.h"

namespace mantissa {
namespace {

bool isCallFlag(const std::string& argument) {
    return std::ranges::count(kCallFlags, argument) > 0;
}

/// Returns whether the class is the user's own. Keras 3 and recent tf-keras save the module of each class, or null for
/// a class that is not Keras's.
bool isCustomClass(const JsonCursor& entry) {
    const std::string module = entry["module"] ? entry["module"].string() : "";
    // Many people write a LayerScale of their own, so only its module shows that it is that of keras.applications.
    if (const char* const home = applicationModuleOf(entry["class_name"].string()))
        return module != home && module != std::string("tf_") + home;
    if (entry["class_name"].string() == kTracedClass) return module != "mantissa";
    if (!entry.value().as<Config>().contains("module")) return false;
    return !module.starts_with("keras") && !module.starts_with("tf_keras") && !module.starts_with("tensorflow");
}

/// Removes a Bidirectional's "backward_layer" if it is only the reversed copy that Keras makes of the forward layer.
void dropDefaultBackwardLayer(Config& config) {
    if (!config.contains("layer") || !config.contains("backward_layer")) return;
    ClassConfig forward = ClassConfig::from(config["layer"]), backward = ClassConfig::from(config["backward_layer"]);
    const bool opposed = forward.config["go_backwards"] != backward.config["go_backwards"];
    backward.config["go_backwards"] = forward.config["go_backwards"];
    if (opposed && forward == backward) config.erase("backward_layer");
}

/// Turns an axis that was saved as a list of one into a number.
void unwrapSingleAxis(Config& config) {
    const auto axis = config.find("axis");
    if (axis != config.end() && axis->second.is<Value::List>() && axis->second.as<Value::List>().size() == 1)
        axis->second = Value(axis->second.as<Value::List>().front());
}

/// The classes whose saved config must be adjusted, by the class name in the file. Either Keras spells a setting
/// differently, or it has no setting for something that is a choice in Mantissa.
const std::map<std::string, void (*)(Config&)>& importAdjustments() {
    static const std::map<std::string, void (*)(Config&)> adjustments{
        {"BatchNormalization", unwrapSingleAxis},
        {"Softmax", unwrapSingleAxis},
        {"CuDNNGRU", [](Config& config) { config["reset_after"] = true; }},
        {"GlobalMaxPooling1D", [](Config& config) { config["use_mask"] = false; }},
        {"RMSNormalization", [](Config& config) { config[kKeepMask] = false; }},
        {"Bidirectional",
         [](Config& config) {
             if (config.contains("merge_mode") && config["merge_mode"].isNull()) config["merge_mode"] = "none";
             dropDefaultBackwardLayer(config);
         }},
        {"Normalization",
         [](Config& config) {
             if (config.contains("axis") && config["axis"].isNull()) config["axis"] = Value::List{};
         }},
        {"PositionEmbedding",
         [](Config& config) {
             config.try_emplace("add", false);
             if (auto initializer = config.extract("initializer"))
                 config["embeddings_initializer"] = initializer.mapped();
         }},
    };
    return adjustments;
}

/// Returns the entry's class and config. A class that the catalogue has under another name is converted to that one.
ClassConfig toCatalogueClass(const JsonCursor& entry) {
    ClassConfig layer{entry["class_name"].string(), entry["config"].config()};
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
        config[kActivityRegularizer] =
            ClassConfig{"L1L2", {{"l1", take("l1", 0.0)}, {"l2", take("l2", 0.0)}}}.asValue();
    } else if (layer.className == "RNN") {
        const JsonCursor cell = entry["config"]["cell"];
        const std::string cellClass = cell["class_name"].string();
        layer.className = "RNN of " + cellClass;
        if (isCustomClass(cell) || !cellClass.ends_with("Cell") ||
            !isRecurrent(cellClass.substr(0, cellClass.size() - 4)))
            return layer;
        layer.className = cellClass.substr(0, cellClass.size() - 4);
        config.erase("cell");
        config.merge(cell["config"].config());
    }
    return layer;
}

/// Returns an empty string for a supported layer. Otherwise returns a description of its class that matches nothing in
/// the catalogue, such as "custom Dense".
std::string unsupportedClassName(const JsonCursor& entry) {
    const std::string className = toCatalogueClass(entry).className;
    if (findLayerSpec(className) == nullptr) return className.empty() ? "(unnamed)" : className;
    if (isCustomClass(entry)) return "custom " + className;
    for (const char* key : {"layer", "backward_layer"}) {
        const std::string inner = entry["config"][key] ? unsupportedClassName(entry["config"][key]) : "";
        if (!inner.empty()) return fmt::format("{} of {}", className, inner);
    }
    return "";
}

/// If the "activation" setting is a layer object such as LeakyReLU(), returns that layer and makes the setting
/// "linear".
std::optional<ClassConfig> takeActivationLayer(const JsonCursor& activation, Config& settings) {
    if (!activation.value().is<Config>() || !isSupportedKerasLayer(activation)) return std::nullopt;
    const Layer layer = readKerasLayer(activation, "", true).layer;
    // An activity regularizer would act before a separate activation layer, and so on other values than in Keras.
    if (!hasTrait(layer.className, LayerTrait::UsableAsKerasActivation) || !settings[kActivityRegularizer].isNull())
        return std::nullopt;
    settings["activation"] = "linear";
    return ClassConfig{layer.className, layer.config};
}

KerasLayer readLayer(const JsonCursor& entry, const std::string& name, bool trainable) {
    const JsonCursor config = entry["config"];
    const auto [savedClass, saved] = toCatalogueClass(entry);
    const LayerSpec& spec = layerSpec(savedClass);
    KerasLayer read{{name, spec.className, saved, config["trainable"] ? config["trainable"].flag() : trainable}};
    Config& settings = read.layer.config;
    settings.erase("name");
    settings.erase("trainable");
    if (spec.className == kInputClass) return read;

    settings.erase("dtype");
    if (spec.family != kCategoryFamily || !isIntegerDtype(config["dtype"]))
        read.dtype = readKerasDtype(config["dtype"]);
    if (const auto length = read.dtype.amaxHistoryLength;
        length && *length != kDefaultAmaxHistoryLength && spec.hasField(kAmaxHistoryLength))
        settings[kAmaxHistoryLength] = *length;
    // The quantization_config only repeats what a float8 policy says.
    if (read.dtype.policy && read.dtype.policy->recipe) settings.erase("quantization_config");
    for (const Field& field : spec.fields) {
        if (field.kind != FieldKind::WrappedLayer || !config[field.key]) continue;
        const KerasLayer inner = within(field.key, [&] { return readLayer(config[field.key], name, trainable); });
        settings[field.key] = ClassConfig{inner.layer.className, inner.layer.config}.asValue();
        if (field.key != "layer") continue;
        // The wrapped layer computes and learns, so its dtype and its trainable flag count.
        if (inner.dtype.policy) read.dtype = inner.dtype;
        read.layer.trainable = inner.layer.trainable;
        if (spec.className == "TimeDistributed") read.weightSubgroup = "/layer" + inner.weightSubgroup;
    }
    if (const auto adjust = importAdjustments().find(savedClass); adjust != importAdjustments().end())
        adjust->second(settings);
    return read;
}

}  // namespace

bool isSupportedKerasLayer(const JsonCursor& entry) {
    return unsupportedClassName(entry).empty();
}

KerasLayer readKerasLayer(const JsonCursor& entry, const std::string& name, bool trainable) {
    if (const std::string unknown = unsupportedClassName(entry); !unknown.empty()) {
        KerasLayer marked{{name, unknown}};
        whyRefused([&] { marked.dtype = readKerasDtype(entry["config"]["dtype"]); });
        return marked;
    }
    KerasLayer read = readLayer(entry, name, trainable);
    if (!isRecurrent(read.layer.className))
        read.activation = takeActivationLayer(entry["config"]["activation"], read.layer.config);
    return read;
}

Config readCallSettings(const JsonCursor& call) {
    Config settings;
    for (const auto& [key, argument] : call["kwargs"].members()) {
        if (isCallFlag(key) && argument.flag()) settings[key] = true;
    }
    return settings;
}

std::map<std::string, std::vector<JsonCursor>> readCallTensors(const std::string& className, const JsonCursor& call) {
    std::map<std::string, std::vector<JsonCursor>> ports;
    std::vector<JsonCursor>& main = ports[kMainPort] = call["args"].items();
    const std::array<std::string, 5> byName{"inputs", "sequences", "query", "value", "key"};
    for (const std::string& key : byName) {
        if (call["kwargs"][key]) main.push_back(call["kwargs"][key]);
    }
    for (const auto& [key, argument] : call["kwargs"].members()) {
        if (argument && key != "training" && !isCallFlag(key) && std::ranges::count(byName, key) == 0)
            ports[key].push_back(argument);
    }
    // Keras passes these layers mask=[query_mask, value_mask], where Mantissa has a port for each.
    const LayerSpec* const spec = findLayerSpec(className);
    if (spec != nullptr && takesMaskList(*spec) && ports.erase(kMaskPort) > 0) {
        const std::vector<JsonCursor> masks = call["kwargs"][kMaskPort].items();
        for (size_t i = 0; i < std::min<size_t>(2, masks.size()); ++i)
            ports[i == 0 ? "query_mask" : "value_mask"] = {masks[i]};
    }
    return ports;
}

}  // namespace mantissa
