#include "engine/numerics/recipe_options.h"

#include <algorithm>
#include <charconv>

namespace mantissa {
namespace {

using Sharing = Quantization::Granularity;

constexpr Names<Sharing, 3> kUnblockedSharings{
    "block", {{{Sharing::None, "none"}, {Sharing::Tensor, "tensor"}, {Sharing::Row, "row"}}}};
constexpr Names<Quantization::ScaleFormat, 3> kScaleFormats{"scale",
                                                            {{{Quantization::ScaleFormat::Float32, "float32"},
                                                              {Quantization::ScaleFormat::E8m0, "e8m0"},
                                                              {Quantization::ScaleFormat::E4m3, "e4m3"}}}};
constexpr Names<Quantization::ScaleRounding, 3> kScaleRoundings{"scale rounding",
                                                                {{{Quantization::ScaleRounding::Up, "up"},
                                                                  {Quantization::ScaleRounding::Nearest, "nearest"},
                                                                  {Quantization::ScaleRounding::Ocp, "ocp"}}}};
constexpr Names<bool, 2> kAmaxSources{"amax", {{{false, "current"}, {true, "delayed"}}}};
constexpr Names<bool, 2> kHadamardStates{"value of hadamard", {{{false, "off"}, {true, "on"}}}};
constexpr Names<bool, 2> kLayerScopes{"value of layers", {{{false, "all"}, {true, "linear"}}}};

constexpr std::string_view kNoElement = "none", kAttentionOption = "attention", kLayersKey = "layers",
                           kHistoryKey = "history";

/// Returns nothing unless the whole text is a number from `least` to `most`.
template <class Number>
std::optional<Number> numberWithin(std::string_view text, Number least, Number most) {
    Number number{};
    const char *const first = text.data(), *const last = first + text.size();
    const auto [end, error] = std::from_chars(first, last, number);
    return error == std::errc() && end == last && number >= least && number <= most ? std::optional(number)
                                                                                    : std::nullopt;
}

std::string blockOf(const Quantization& operand) {
    if (operand.granularity != Sharing::Block) return kUnblockedSharings.of(operand.granularity);
    return operand.blockRows == 1 ? std::to_string(operand.blockLength)
                                  : fmt::format("{}x{}", operand.blockRows, operand.blockLength);
}

void setBlock(Quantization& operand, std::string_view value) {
    constexpr int16_t kMaxSize = 1024;
    operand.granularity = kUnblockedSharings.find(value).value_or(Sharing::Block);
    operand.blockLength = operand.blockRows = 0;
    if (operand.granularity != Sharing::Block) return;
    const size_t times = value.find('x');
    const auto rows = numberWithin<int16_t>(times == value.npos ? "1" : value.substr(0, times), 1, kMaxSize);
    const auto length = numberWithin<int16_t>(times == value.npos ? value : value.substr(times + 1), 1, kMaxSize);
    if (!rows || !length)
        refuse("unsupported block '{}'. Use tensor, row, none, or a size such as 32 or 16x16, up to {}.", value,
               kMaxSize);
    operand.blockRows = *rows;
    operand.blockLength = *length;
}

void setAmaxFactor(Quantization& operand, std::string_view value) {
    const std::optional<float> factor = numberWithin(value, 0x1p-4F, 0x1p16F);
    if (!factor) refuse("unsupported amax factor '{}'. Use a number from 0.0625 to 65536, such as 2.", value);
    operand.amaxFactor = *factor;
}

/// A setting whose values have names.
template <auto Member, const auto& ValueNames>
OperandSetting namedSetting(std::string_view key, std::string_view title, std::string_view help) {
    return {key,
            title,
            help,
            ValueNames.all(),
            false,
            [](const Quantization& operand) { return ValueNames.of(operand.*Member); },
            [](Quantization& operand, std::string_view value) { operand.*Member = ValueNames.parse(value); }};
}

/// What may stand before a setting's key, the widest first. The first is all six operands.
constexpr auto kOperandSelectors = std::to_array<std::string_view>(
    {"", "input", "weight", "gradient", "fprop", "dgrad", "wgrad", "fprop.input", "fprop.weight", "dgrad.gradient",
     "dgrad.weight", "wgrad.gradient", "wgrad.input"});

std::vector<OperandRole> rolesSelectedBy(std::string_view selector) {
    std::vector<OperandRole> roles;
    for (const auto& [role, name] : kOperandNames.entries) {
        const size_t dot = name.find('.');
        if (selector.empty() || selector == name || selector == name.substr(0, dot) || selector == name.substr(dot + 1))
            roles.push_back(role);
    }
    return roles;
}

/// An option's parts: [SELECTOR.]KEY[:VALUE]
struct RecipeOption {
    std::string_view selector, key, value;

    explicit RecipeOption(std::string_view text)
        : key(text.substr(0, text.find(':'))), value(text.substr(std::min(key.size() + 1, text.size()))) {
        if (const size_t dot = key.rfind('.'); dot != key.npos) {
            selector = key.substr(0, dot);
            key.remove_prefix(dot + 1);
        }
    }
};

/// Returns the options for one setting. It names the widest groups of operands that agree and have all changed, and
/// takes all six at once whenever they agree.
std::string optionsForSetting(const OperandSetting& setting, const Recipe& recipe) {
    Recipe sofar = Recipe::named(recipe.base);
    std::string options;
    for (const std::string_view selector : kOperandSelectors) {
        const std::vector<OperandRole> roles = rolesSelectedBy(selector);
        const std::string value = setting.get(recipe[roles.front()]);
        const auto agrees = [&](OperandRole role) { return setting.get(recipe[role]) == value; };
        const auto changed =
            std::ranges::count_if(roles, [&](OperandRole role) { return setting.get(sofar[role]) != value; });
        if (!std::ranges::all_of(roles, agrees) || changed < (selector.empty() ? 1 : std::ssize(roles))) continue;
        for (const OperandRole role : roles) sofar[role] = recipe[role];
        options += fmt::format("+{}{}{}:{}", selector, selector.empty() ? "" : ".", setting.key, value);
    }
    return options;
}

/// Returns null if the settings go together.
const char* conflictIn(const Quantization& operand) {
    if (!operand.isOn()) return nullptr;
    if (operand.element == kFloat64) return "has float64 elements. Use a narrower format";
    if (!operand.isScaled()) {
        const bool isPlain = !operand.isDelayed && !operand.hadamard && operand.rounding == RoundingMode::Nearest;
        if (!isPlain) return "has no scale, so it can only be rounded to nearest. Give it a block";
        return operand.element.top == Format::Top::Numbers ? "has elements that need a scale. Give it a block"
                                                           : nullptr;
    }
    if (operand.element.exponentBits > 6 || operand.element.mantissaBits > 10)
        return "is scaled, so its elements may have at most 6 bits of exponent and 10 of mantissa";
    const bool hasE4m3Scales = operand.scaleFormat == Quantization::ScaleFormat::E4m3;
    if (hasE4m3Scales && operand.scaleRounding == Quantization::ScaleRounding::Ocp)
        return "has e4m3 scales, but the OCP rule is for powers of two. Round them up or to nearest";
    if (operand.isDelayed && (operand.granularity != Sharing::Tensor || hasE4m3Scales || operand.hadamard))
        return "has a delayed amax, which needs one float32 or e8m0 scale for the tensor, and no Hadamard transform";
    return nullptr;
}

}  // namespace

std::span<const OperandSetting> operandSettings() {
    static const std::vector<OperandSetting> all{
        {"element",
         "Elements",
         "The format of each value. With none, the operand is not quantized.",
         {"none", "float8_e4m3fn", "float8_e5m2", "e3m2fn", "e2m3fn", "e2m1fn"},
         true,
         [](const Quantization& operand) { return operand.isOn() ? operand.element.name() : std::string(kNoElement); },
         [](Quantization& operand, std::string_view value) {
             operand.element = value == kNoElement ? kFloat32 : Format::parseElement(value);
         }},
        {"block",
         "One scale for each",
         "The values that share a scale. Rows and blocks run along the axis that the product sums over.",
         {"tensor", "row", "16", "32", "128", "16x16", "32x32", "128x128", "none"},
         true,
         blockOf,
         setBlock},
        namedSetting<&Quantization::scaleFormat, kScaleFormats>(
            "scale", "Scale's format",
            "e8m0 is a power of two. An e4m3 scale is multiplied by one float32 for the tensor."),
        namedSetting<&Quantization::scaleRounding, kScaleRoundings>(
            "scale-rounding", "Scale's rounding",
            "Rounded up, a scale lets nothing saturate. The OCP rule rounds down."),
        namedSetting<&Quantization::isDelayed, kAmaxSources>(
            "amax", "Largest value",
            "Whether the scale fits the tensor's current largest value, or that of earlier steps."),
        {"amax-factor",
         "Margin factor",
         "The largest value is multiplied by this before the scale is chosen.",
         {"1", "1.0625", "2"},
         true,
         [](const Quantization& operand) { return fmt::format("{}", operand.amaxFactor); },
         setAmaxFactor},
        namedSetting<&Quantization::rounding, kRoundingModes>("element-rounding", "Elements' rounding",
                                                              "Stochastic rounding is noisier, but has no bias."),
        namedSetting<&Quantization::hadamard, kHadamardStates>(
            "hadamard", "Hadamard transform",
            "Mixes each 16 values before they are quantized, which spreads outliers."),
    };
    return all;
}

bool isRecipeOption(std::string_view option) {
    const RecipeOption parts(option);
    return option == kAttentionOption || !parts.selector.empty() || parts.key == kLayersKey ||
           parts.key == kHistoryKey || std::ranges::count(operandSettings(), parts.key, &OperandSetting::key) > 0;
}

void applyRecipeOption(std::string_view option, Recipe& recipe) {
    const RecipeOption parts(option);
    if (option == kAttentionOption) {
        recipe.attention = true;
    } else if (parts.selector.empty() && parts.key == kLayersKey) {
        recipe.linearOnly = kLayerScopes.parse(parts.value);
    } else if (parts.selector.empty() && parts.key == kHistoryKey) {
        const std::optional<int> length = numberWithin(parts.value, 1, Recipe::kMaxHistoryLength);
        if (!length)
            refuse("unsupported history '{}'. Use from 1 to {} steps.", parts.value, Recipe::kMaxHistoryLength);
        recipe.historyLength = *length;
    } else {
        const auto setting = std::ranges::find(operandSettings(), parts.key, &OperandSetting::key);
        if (setting == operandSettings().end()) {
            std::vector<std::string_view> keys;
            for (const OperandSetting& each : operandSettings()) keys.push_back(each.key);
            refuse("an operand has no setting '{}'. Use one of: {}.", parts.key, joined(keys));
        }
        const std::vector<OperandRole> roles = rolesSelectedBy(parts.selector);
        if (roles.empty())
            refuse("there are no operands '{}'. Use one of: {}.", parts.selector,
                   joined(std::span(kOperandSelectors).subspan(1)));
        for (const OperandRole role : roles) setting->set(recipe[role], parts.value);
    }
}

std::string recipeOptionsOf(const Recipe& recipe) {
    if (!recipe.isEdited()) return "";
    const Recipe& base = Recipe::named(recipe.base);
    std::string options;
    for (const OperandSetting& setting : operandSettings()) options += optionsForSetting(setting, recipe);
    if (recipe.historyLength != base.historyLength) options += fmt::format("+{}:{}", kHistoryKey, recipe.historyLength);
    if (recipe.linearOnly != base.linearOnly)
        options += fmt::format("+{}:{}", kLayersKey, kLayerScopes.of(recipe.linearOnly));
    return recipe.attention ? fmt::format("{}+{}", options, kAttentionOption) : options;
}

void requireConsistent(const Recipe& recipe) {
    for (const OperandRole role : kOperandRoles) {
        if (const char* const conflict = conflictIn(recipe[role]))
            refuse("the operand {} {}.", kOperandNames.of(role), conflict);
    }
}

}  // namespace mantissa
