#include "engine/io/keras/export/layer_config.h"

#include <algorithm>
#include <cmath>

#include "engine/io/keras/export/operations.h"
#include "engine/io/keras/config_json.h"
#include "engine/model/catalogue.h"
#include "engine/model/initializers.h"
#include "engine/model/regularizers.h"
#include "engine/training/learning_rate.h"

namespace mantissa {
namespace {

template <class Change>
Value withNumbers(const Value& value, const Change& change) {
    if (value.isNumber()) return change(value.number());
    if (!value.is<Value::List>()) return value;
    Value::List items;
    for (const Value& item : value.as<Value::List>()) items.push_back(withNumbers(item, change));
    return items;
}

Value asIntegers(const Value& value) {
    return withNumbers(value, [](double number) { return Value(int64_t{std::llround(number)}); });
}

template <class Spec>
Value objectOf(const char* module, const std::vector<Spec>& specs, const char* subject, const Value& value) {
    const Configured given = Configured::from(value);
    const Spec& spec = findClass(specs, subject, given.className);
    std::ignore = Settings(spec.fields, given.config);
    return kerasObject(module, {spec.className, typedSettings(spec.fields, given.config)});
}

Value regularizerObject(const Value& value) {
    const Regularizer own = regularizerOf(value);
    if (own.l1 == 0) return kerasObject("keras.regularizers", {"L2", {{"l2", own.l2}}});
    if (own.l2 == 0) return kerasObject("keras.regularizers", {"L1", {{"l1", own.l1}}});
    return kerasObject("keras.regularizers", {"L1L2", {{"l1", own.l1}, {"l2", own.l2}}});
}

Value typed(const Field& field, const Value& value) {
    using enum FieldKind;
    if (field.kind == Rate && !value.isNumber())
        return objectOf("keras.optimizers.schedules", scheduleClasses(), "schedule", value);
    if (field.kind == Integer || field.kind == Pair || field.kind == Sizes) return asIntegers(value);
    // An initialiser or a regularizer that Mantissa lacks came from Keras, and goes back as it came.
    Value known = value;
    if (field.kind == Initializer)
        whyRefused([&] { known = objectOf("keras.initializers", initializerClasses(), "initialiser", value); });
    if (field.kind == RegularizerConfig) whyRefused([&] { known = regularizerObject(value); });
    return asReals(known);
}

void asKerasHasIt(const std::string& className, Config& config) {
    for (const char* key :
         {kKeepMask, kMaskWithStates, "use_mask", "hidden_by", "for_each_image", "at_inference", "time_major",
          "use_causal_mask", "return_attention_scores", "scale_initializer", "scale_regularizer", "scale_constraint"})
        config.erase(key);
    const auto change = [&](const char* key, const auto& how) {
        if (config.contains(key)) config[key] = how(config[key]);
    };
    const auto asList = [](const Value& value) { return value.is<Value::List>() ? value : Value(Value::List{value}); };
    for (const char* key : {"target_shape", "dims", "noise_shape", "attention_axes"}) change(key, asList);
    if (className == "ZeroPadding2D") change("padding", asIntegers);
    if (className == "Cropping2D") change("cropping", asIntegers);
    if (className == "Bidirectional")
        change("merge_mode", [](const Value& mode) { return mode == Value("none") ? Value() : mode; });
    if (className == "Normalization")
        change("axis", [](const Value& axis) { return axis == Value(Value::List{}) ? Value() : axis; });
    // Keras 3 takes one number for a change upwards only.
    if (className == "RandomContrast")
        change("factor", [](const Value& by) { return by.isNumber() ? Value(Value::List{by, by}) : by; });
}

}  // namespace

std::vector<std::string> sentencesOf(const ExportNotes& notes) {
    std::vector<std::string> sentences;
    sentences.reserve(notes.size());
    for (const auto& [note, layers] : notes)
        sentences.push_back(layers.empty() ? note : fmt::format("{} This concerns {}.", note, someOf(layers)));
    return sentences;
}

Policy nearestCommonPolicy(const Policy& policy) {
    for (const Format format : {kBfloat16, kFloat16}) {
        if (format.holds(policy.compute)) return {policy.variable == format ? format : kFloat32, format};
    }
    return kFloat32.holds(policy.compute) ? Policy{} : Policy{kFloat64, kFloat64};
}

Value asReals(const Value& value) {
    return withNumbers(value, [](double number) { return Value(number); });
}

Config typedSettings(const Fields& fields, const Config& config) {
    Config settings;
    for (const Field& field : fields) {
        const auto given = config.find(field.key);
        if (given == config.end() || given->second.isNull() || field.kind == FieldKind::Ignored ||
            field.kind == FieldKind::Unsupported)
            continue;
        if (field.kind == FieldKind::UnsupportedInTraining && given->second == field.initial) continue;
        settings[field.key] = typed(field, given->second);
    }
    return settings;
}

Configured kerasLayerOf(const Configured& layer, const Config& common) {
    const LayerSpec& spec = layerSpec(layer.className);
    if (isOnlyAnOperation(spec) || spec.className == "PositionEmbedding")
        refuse("Keras has no {} layer that could be wrapped. Take it out of its TimeDistributed.", spec.className);
    // Some layers of Keras's load only from a full config.
    Config config = layer.config;
    for (const Field& field : spec.fields) config.try_emplace(field.key, field.initial);
    config = typedSettings(spec.fields, config);
    asKerasHasIt(spec.className, config);
    for (const char* key : {"activation", "recurrent_activation"}) {
        if (config.contains(key) && (config[key] == Value("gelu_tanh") || config[key] == Value("hard_sigmoid_keras2")))
            refuse("{} is {}, which Keras 3 has no name for. Choose another.", key, config[key].describe());
    }
    if (spec.className == "Bidirectional" && !config.contains("backward_layer")) {
        Configured mirror = Configured::from(config["layer"]);
        mirror.config["go_backwards"] = !mirror.isOn("go_backwards");
        config["backward_layer"] = mirror.asValue();
    }
    for (const char* key : {"layer", "backward_layer"}) {
        if (!config.contains(key)) continue;
        Configured inner = kerasLayerOf(Configured::from(config[key]), common);
        inner.config["name"] = (key == std::string_view("layer") ? "" : "backward_") + snakeCase(inner.className);
        config[key] = kerasObject("keras.layers", inner);
    }
    config.insert(common.begin(), common.end());
    if (spec.className.starts_with("SpatialDropout")) config.erase("trainable");  // Their constructors refuse it.
    return {spec.className, config};
}

}  // namespace mantissa
