#include "widgets/settings/layer_settings.h"

#include <algorithm>
#include <array>

#include "engine/model/catalogue.h"
#include "engine/model/initializers.h"
#include "engine/model/modules.h"
#include "engine/model/regularizers.h"
#include "widgets/settings/field_form.h"

namespace mantissa {
namespace {

constexpr const char* kNoLayer = "the same";

// A setting that is malformed counts as absent here. The list of problems says what is wrong with it.

Regularizer readRegularizer(const Config& config, const std::string& key) {
    Regularizer regularizer;
    if (config.contains(key)) whyRefused([&] { regularizer = parseRegularizer(config.at(key)); });
    return regularizer;
}

ClassConfig readConfigured(const Config& config, const Field& field) {
    ClassConfig chosen;
    const bool given = config.contains(field.key) && !config.at(field.key).isNull();
    whyRefused([&] { chosen = ClassConfig::from(given ? config.at(field.key) : field.initial); });
    return chosen;
}

/// One of the two numbers that stand for a regularizer in the form.
struct PenaltyTerm {
    const char* name;
    const char* sumOf;
    double Regularizer::* factor;
};

constexpr std::array kPenaltyTerms{PenaltyTerm{"L1", "absolute values", &Regularizer::l1},
                                   PenaltyTerm{"L2", "squares", &Regularizer::l2}};

/// Returns what a regularizer applies to: "kernel" for "kernel_regularizer".
std::string regularizedName(const Field& regularizer) {
    return regularizer.key.substr(0, regularizer.key.rfind('_'));
}

/// Returns the key of a term's field in the form, such as "kernel_L2".
std::string penaltyKey(const Field& regularizer, const PenaltyTerm& term) {
    return regularizedName(regularizer) + '_' + term.name;
}

void addRegularizer(LayerSettings& settings, const Field& field, const Config& config) {
    const std::string name = field.key == kActivityRegularizer ? "output" : regularizedName(field);
    const Regularizer regularizer = readRegularizer(config, field.key);
    for (const PenaltyTerm& term : kPenaltyTerms) {
        const std::string key = penaltyKey(field, term);
        settings.learning.push_back({key, FieldKind::Real, nullptr,
                                     fmt::format("Adds the sum of the {}{}'s {} to the loss, times this.", name,
                                                 name == "recurrent" ? " kernel" : "", term.sumOf),
                                     0, std::numeric_limits<float>::max()});
        if (regularizer.*term.factor != 0) settings.values[key] = regularizer.*term.factor;
    }
}

/// Sets a regularizer's L1 or L2 factor, and returns true, if `key` is the penaltyKey() of one. It searches every
/// class, because an edit goes to all the selected wrappers, whose inner layers may differ in class.
bool trySetPenalty(Config& config, const std::string& key, const Value& value) {
    for (const LayerSpec& spec : layerCatalogue()) {
        for (const Field& field : spec.fields) {
            if (field.kind != FieldKind::RegularizerConfig) continue;
            for (const PenaltyTerm& term : kPenaltyTerms) {
                if (key != penaltyKey(field, term)) continue;
                Regularizer regularizer = readRegularizer(config, field.key);
                regularizer.*term.factor = value.isNull() ? 0 : value.number();
                setOrErase(config, field.key, serializeRegularizer(regularizer));
                return true;
            }
        }
    }
    return false;
}

void addInitializer(LayerSettings& settings, const Field& field, const Config& config) {
    settings.learning.push_back(choiceField(field.key, "", field.help, classNames(initializerClasses())));
    settings.values.erase(field.key);
    const ClassConfig chosen = readConfigured(config, field);
    for (const auto& spec : initializerClasses()) {
        if (!sameName(spec.className, chosen.className)) continue;
        settings.values[field.key] = spec.className;
        for (const Field& part : spec.fields) {
            const std::string key = settings.learning.emplace_back(part).key = field.key + '.' + part.key;
            if (chosen.config.contains(part.key)) settings.values[key] = chosen.config.at(part.key);
        }
    }
}

void addClassFields(LayerSettings& settings, const std::string& className, const Config& config);

void addInnerLayer(LayerSettings& settings, const Field& field, const Config& config) {
    std::vector<std::string> classes = field.choices.empty() ? classNames(layerCatalogue()) : field.choices;
    std::erase_if(classes, isSourceClass);
    if (!field.required) classes.insert(classes.begin(), kNoLayer);
    settings.main.push_back(choiceField(field.key, classes.front(), field.help, classes));
    const ClassConfig chosen = readConfigured(config, field);
    const LayerSpec* const spec = findLayerSpec(chosen.className);
    setOrErase(settings.values, field.key, spec == nullptr ? Value() : spec->className);
    LayerSettings inner{{}, {}, chosen.config};
    addClassFields(inner, chosen.className, chosen.config);
    for (const Field& part : inner.main) settings.main.emplace_back(part).key = field.key + '.' + part.key;
    for (const Field& part : inner.learning) settings.learning.emplace_back(part).key = field.key + '.' + part.key;
    for (const auto& [key, value] : inner.values) settings.values[field.key + '.' + key] = value;
}

void addClassFields(LayerSettings& settings, const std::string& className, const Config& config) {
    const LayerSpec* const spec = findLayerSpec(className);
    for (const Field& field : spec == nullptr ? Fields{} : spec->fields) {
        if (field.kind == FieldKind::RegularizerConfig) {
            addRegularizer(settings, field, config);
        } else if (field.kind == FieldKind::Initializer) {
            addInitializer(settings, field, config);
        } else if (field.kind == FieldKind::WrappedLayer) {
            addInnerLayer(settings, field, config);
        } else {
            settings.main.push_back(field);
        }
    }
}

/// Changes the class of a wrapped layer, keeping the settings that the new class also has.
void setInnerClass(Config& config, const Field& field, const Value& className) {
    if (className.isNull() || className == Value(kNoLayer)) return setOrErase(config, field.key, {});
    const LayerSpec& spec = layerSpec(className.as<std::string>());
    ClassConfig inner = readConfigured(config, field);
    if (inner.className.empty()) {  // A backward layer starts as a reversed copy of the forward one.
        inner = readConfigured(config, {"layer", FieldKind::WrappedLayer});
        inner.config["go_backwards"] = inner.config["go_backwards"] != Value(true);
    }
    std::erase_if(inner.config, [&](const auto& entry) { return !spec.hasField(entry.first); });
    inner.config.merge(spec.initialConfig());
    config[field.key] = ClassConfig{spec.className, inner.config}.asValue();
}

void setClassSetting(const std::string& className, Config& config, const std::string& key, const Value& value) {
    const size_t dot = key.find('.');
    const Fields& fields = layerSpec(className).fields;
    const auto whole = std::ranges::find(fields, key.substr(0, dot), &Field::key);
    const bool wraps = whole != fields.end() && whole->kind == FieldKind::WrappedLayer;
    if (dot != std::string::npos && whole != fields.end()) {
        ClassConfig inner = readConfigured(config, *whole);
        const Config before = inner.config;
        wraps ? setClassSetting(inner.className, inner.config, key.substr(dot + 1), value)
              : setOrErase(inner.config, key.substr(dot + 1), value);
        if (inner.config != before) config[whole->key] = inner.asValue();
    } else if (wraps) {
        setInnerClass(config, *whole, value);
    } else if (!trySetPenalty(config, key, value)) {
        setOrErase(config, key, value);
    }
}

constexpr const char* kNoReplacement = "choose a class";
constexpr const char* kReplacement = "replace_with";

/// Returns a choice of replacement, for a layer whose class Mantissa lacks.
Field replacementField() {
    std::vector<std::string> classes;
    for (const LayerSpec& spec : layerCatalogue()) {
        if (!spec.ports.empty()) classes.push_back(spec.className);
    }
    std::ranges::sort(classes);
    classes.insert(classes.begin(), kNoReplacement);
    return choiceField(kReplacement, kNoReplacement,
                       "It keeps its name, its connections and its policy, and the other layers their weights.",
                       classes);
}

}  // namespace

LayerSettings flattenLayerSettings(const Layer& layer, bool includeClassFields) {
    LayerSettings settings{{}, {}, layer.config};
    if (layer.className != kInputClass) {
        settings.learning = {
            {"trainable", FieldKind::Flag, true, "A frozen layer passes gradients on, but does not learn."},
            {"input_dtype", FieldKind::Text, nullptr,
             "A format, or 'integer': what the input must be before it is cast."}};
    }
    if (layer.className == kModuleClass) settings.learning.pop_back();
    settings.values["trainable"] = layer.trainable;
    setOrErase(settings.values, "input_dtype", layer.inputDtype.empty() ? Value() : layer.inputDtype);
    if (includeClassFields && findLayerSpec(layer.className) == nullptr) settings.main = {replacementField()};
    if (includeClassFields) addClassFields(settings, layer.className, layer.config);
    return settings;
}

void setLayerSetting(Layer& layer, const std::string& key, const Value& value) {
    if (key == "trainable") {
        layer.trainable = value.as<bool>();
    } else if (key == kReplacement) {
        if (value.isNull() || value == Value(kNoReplacement)) return;
        layer.className = value.as<std::string>();
        layer.config = layerSpec(layer.className).initialConfig();
    } else if (key == "input_dtype") {
        layer.inputDtype = value.isNull() ? "" : value.as<std::string>();
    } else {
        setClassSetting(layer.className, layer.config, key, value);
    }
}

}  // namespace mantissa
