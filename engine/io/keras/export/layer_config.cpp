#include "engine/io/keras/export/layer_config.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "engine/io/keras/call_signatures.h"
#include "engine/io/keras/config_json.h"
#include "engine/io/keras/export/functional_config.h"
#include "engine/io/keras/layer_modules.h"
#include "engine/model/catalogue.h"
#include "engine/model/initializers.h"
#include "engine/model/regularizers.h"
#include "engine/model/scaling_state.h"
#include "engine/training/learning_rate.h"

namespace mantissa {
namespace {

template <class Change>
Value mapNumbers(const Value& value, const Change& change) {
    if (value.isNumber()) return change(value.number());
    if (!value.is<Value::List>()) return value;
    Value::List items;
    for (const Value& item : value.as<Value::List>()) items.push_back(mapNumbers(item, change));
    return items;
}

Value asIntegers(const Value& value) {
    return mapNumbers(value, [](double number) { return Value(int64_t{std::llround(number)}); });
}

/// Serialises a schedule or an initialiser. Throws an InputError if its class or a setting is unknown.
template <class Spec>
Value serializeObject(const char* module, const std::vector<Spec>& specs, const char* subject, const Value& value) {
    const ClassConfig given = ClassConfig::from(value);
    const Spec& spec = findClass(specs, subject, given.className);
    std::ignore = Settings(spec.fields, given.config);
    return kerasObject(module, {spec.className, typedSettings(spec.fields, given.config)});
}

Value regularizerObject(const Value& value) {
    const Regularizer own = parseRegularizer(value);
    if (own.l1 == 0) return kerasObject("keras.regularizers", {"L2", {{"l2", own.l2}}});
    if (own.l2 == 0) return kerasObject("keras.regularizers", {"L1", {{"l1", own.l1}}});
    return kerasObject("keras.regularizers", {"L1L2", {{"l1", own.l1}, {"l2", own.l2}}});
}

Value typedValue(const Field& field, const Value& value) {
    using enum FieldKind;
    if (field.kind == Texts) return value.is<std::string>() ? Value(Value::List{value}) : value;
    if (field.kind == Rate && !value.isNumber())
        return serializeObject("keras.optimizers.schedules", scheduleClasses(), "schedule", value);
    if (field.kind == Integer || field.kind == Pair || field.kind == Sizes) return asIntegers(value);
    // An initialiser or a regularizer that Mantissa lacks came from Keras, and goes back as it came.
    Value known = value;
    if (field.kind == Initializer)
        whyRefused([&] { known = serializeObject("keras.initializers", initializerClasses(), "initialiser", value); });
    if (field.kind == RegularizerConfig) whyRefused([&] { known = regularizerObject(value); });
    return asDoubles(known);
}

/// The settings that only Mantissa has.
constexpr std::array kMantissaOnlySettings{
    kKeepMask,    kMaskWithStates,     "use_mask",          "hidden_by",        "for_each_image",  "at_inference",
    "time_major", "scale_initializer", "scale_regularizer", "scale_constraint", kAmaxHistoryLength};

/// A setting that Keras spells differently.
struct Respelling {
    std::string_view className;  // Empty for every class that has the setting.
    const char* key;
    Value (*convert)(const Value&);
};

Value asList(const Value& value) {
    return value.is<Value::List>() ? value : Value(Value::List{value});
}

constexpr std::array<Respelling, 14> kRespellings{{
    {"", "target_shape", asList},
    {"", "dims", asList},
    {"", "noise_shape", asList},
    {"", "attention_axes", asList},
    {"", "vocabulary", asList},
    {"", "idf_weights", asList},
    {"", "bin_boundaries", asList},
    {"ZeroPadding2D", "padding", asIntegers},
    {"Cropping2D", "cropping", asIntegers},
    {"ZeroPadding3D", "padding", asIntegers},
    {"Cropping3D", "cropping", asIntegers},
    {"Bidirectional", "merge_mode", [](const Value& mode) { return mode == Value("none") ? Value() : mode; }},
    {"Normalization", "axis", [](const Value& axis) { return axis == Value(Value::List{}) ? Value() : axis; }},
    // Keras 3 reads a single number as a change upwards only.
    {"RandomContrast", "factor", [](const Value& by) { return by.isNumber() ? Value(Value::List{by, by}) : by; }},
}};

/// Removes the settings that Keras's constructor does not take, and respells the others.
void adaptForKeras(const std::string& className, Config& config) {
    for (const char* key : kMantissaOnlySettings) config.erase(key);
    for (const char* key : kCallFlags) config.erase(key);
    for (const Respelling& each : kRespellings) {
        if ((each.className.empty() || each.className == className) && config.contains(each.key))
            config[each.key] = each.convert(config[each.key]);
    }
}

/// Returns whether Keras 3 has no name for the activation.
bool isUnnamedInKeras(const Value& activation) {
    return activation == Value("gelu_tanh") || activation == Value("hard_sigmoid_keras2");
}

}  // namespace

Policy nearestCommonPolicy(const Policy& policy) {
    for (const Format format : {kBfloat16, kFloat16}) {
        if (format.holds(policy.compute)) return {policy.variable == format ? format : kFloat32, format};
    }
    return kFloat32.holds(policy.compute) ? Policy{} : Policy{kFloat64, kFloat64};
}

Value asDoubles(const Value& value) {
    return mapNumbers(value, [](double number) { return Value(number); });
}

Config typedSettings(const Fields& fields, const Config& config) {
    Config settings;
    for (const Field& field : fields) {
        const auto given = config.find(field.key);
        if (given != config.end() && given->second.isNull() && field.mayBeNull) settings[field.key] = nullptr;
        if (given == config.end() || given->second.isNull() || field.kind == FieldKind::Ignored ||
            field.kind == FieldKind::Unsupported)
            continue;
        if (field.kind == FieldKind::UnsupportedInTraining && given->second == field.initial) continue;
        settings[field.key] = typedValue(field, given->second);
    }
    return settings;
}

std::string takeUnnamedActivation(ClassConfig& layer) {
    if (layer.className == "TimeDistributed") {
        ClassConfig inner = ClassConfig::from(layer.config["layer"]);
        const std::string taken = takeUnnamedActivation(inner);
        layer.config["layer"] = inner.asValue();
        return taken;
    }
    const auto activation = layer.config.find("activation");
    if (isRecurrent(layer.className) || activation == layer.config.end()) return "";
    if (!isUnnamedInKeras(activation->second)) return "";
    return std::exchange(activation->second, "linear").as<std::string>();
}

ClassConfig toKerasLayer(const ClassConfig& layer, const Config& common) {
    const LayerSpec& spec = layerSpec(layer.className);
    if (spec.has(LayerTrait::KerasOperationOnly) || spec.className == "PositionEmbedding")
        refuse("Keras has no {} layer that could be wrapped. Take it out of its TimeDistributed.", spec.className);
    // Some of Keras's layers load only from a full config.
    Config config = layer.config;
    for (const Field& field : spec.fields) config.try_emplace(field.key, field.initial);
    config = typedSettings(spec.fields, config);
    adaptForKeras(spec.className, config);
    for (const char* key : {"activation", "recurrent_activation"}) {
        if (config.contains(key) && isUnnamedInKeras(config[key]))
            refuse("{} is {}, which Keras 3 has no name for. Choose another.", key, config[key].describe());
    }
    if (spec.className == "Bidirectional" && !config.contains("backward_layer")) {
        ClassConfig backward = ClassConfig::from(config["layer"]);
        backward.config["go_backwards"] = !backward.isOn("go_backwards");
        config["backward_layer"] = backward.asValue();
    }
    for (const char* key : {"layer", "backward_layer"}) {
        if (!config.contains(key)) continue;
        ClassConfig inner = toKerasLayer(ClassConfig::from(config[key]), common);
        inner.config["name"] = (key == std::string_view("layer") ? "" : "backward_") + snakeCase(inner.className);
        config[key] = kerasObject(kerasModuleOf(inner.className), inner);
    }
    config.insert(common.begin(), common.end());
    if (spec.has(LayerTrait::KerasRefusesTrainable)) config.erase("trainable");
    if (spec.className == "Hashing" && config["output_mode"] == Value("int")) config["dtype"] = "int64";
    return {spec.className, config};
}

}  // namespace mantissa
