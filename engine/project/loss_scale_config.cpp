#include "engine/project/loss_scale_config.h"

#include "engine/numerics/number_representation.h"

namespace mantissa {
namespace {

/// Calls visit(key, member, help) for each setting that is a number.
template <class Scaling, class Visit>
void forEachNumber(Scaling& settings, const Visit& visit) {
    visit("initial", settings.initial, "The first scale, or the fixed one.");
    visit("growth_interval", settings.growthInterval, "Good steps in a row after which the scale grows.");
    visit("growth_factor", settings.growthFactor, "What the scale is multiplied by when it grows.");
    visit("backoff_factor", settings.backoffFactor, "What the scale is multiplied by at each skip.");
    visit("minimum", settings.minimum, "The lowest scale. A skip there ends the run.");
    visit("maximum", settings.maximum, "The highest scale.");
    visit("max_consecutive_skips", settings.maxConsecutiveSkips, "Skips in a row that end the run.");
}

}  // namespace

const Fields& lossScaleFields() {
    static const Fields fields = [] {
        const LossScaleSettings defaults;
        Fields all{
            choiceField("mode", kLossScaleModes.of(defaults.mode), "How the scale is chosen.", kLossScaleModes.all())};
        forEachNumber(defaults, [&]<class Number>(const char* key, Number initial, const char* help) {
            all.push_back({key, std::is_integral_v<Number> ? FieldKind::Integer : FieldKind::Real, initial, help});
        });
        return all;
    }();
    return fields;
}

LossScaleSettings lossScaleFromConfig(const Config& config) {
    Config given = config;
    std::erase_if(given, [](const auto& entry) { return entry.second.isNull(); });
    const Settings checked(lossScaleFields(), given);
    LossScaleSettings settings{kLossScaleModes.parse(checked.choice("mode"))};
    forEachNumber(settings, [&]<class Number>(const char* key, Number& member, const char*) {
        member = static_cast<Number>(checked.real(key));
    });
    settings.validate();
    return settings;
}

Config lossScaleToConfig(const LossScaleSettings& settings) {
    Config config{{"mode", kLossScaleModes.of(settings.mode)}};
    const Config none;
    const Settings defaults(lossScaleFields(), none);
    forEachNumber(settings, [&](const char* key, auto value, const char*) {
        if (Value(value) != defaults.value(key)) config[key] = value;
    });
    return config;
}

void parseLossScaleInto(const std::string& given, LossScaleSettings& settings) {
    if (const auto mode = kLossScaleModes.find(given)) {
        settings.mode = *mode;
        return;
    }
    try {
        settings.initial = parseNumber(given);
    } catch (const InputError&) {
        refuse("'{}' is not auto, dynamic, off or a number.", given);
    }
    settings.mode = LossScaleMode::Fixed;
    settings.validate();
}

}  // namespace mantissa
