#include "engine/numerics/policy.h"

#include <algorithm>
#include <set>

namespace mantissa {
namespace {

constexpr std::string_view kInfer = "_infer", kMixed = "mixed_", kFrom = "_from_";

/// Returns the policy that an operand format, such as mxfp8, applies on top of when it is named alone.
Policy defaultBasePolicy(OperandFormat operands) {
    return operands == OperandFormat::Tf32 ? Policy{} : kMixedBfloat16;
}

Policy parsePlain(std::string_view name) {
    const bool mixed = name.starts_with(kMixed);
    const std::string_view format = name.substr(mixed ? kMixed.size() : 0);
    try {
        const Format compute = Format::parse(format);
        if (!mixed || compute != kFloat64) return {mixed ? kFloat32 : compute, compute};
    } catch (const InputError&) {
        const bool countsBits = format.starts_with('e') && format.find_first_not_of("em0123456789") == format.npos;
        if (countsBits) throw;
    }
    std::vector<std::string> names;
    for (const std::vector<Policy>& group : commonPolicies()) {
        for (const Policy& policy : group) names.push_back(policy.name());
    }
    refuse("unknown policy '{}'. Use one of: {}, or any mixed_eXmY or eXmY, such as e6m3.", name, joined(names));
}

Policy parseBase(std::string_view name) {
    if (name == kInfer) return {.infers = true};
    const size_t from = name.find(kFrom);
    const std::optional<OperandFormat> operands =
        from == name.npos ? kOperandFormats.find(name) : kOperandFormats.parse(name.substr(0, from));
    if (!operands) return parsePlain(name);
    if (from == name.npos && operands == OperandFormat::Float8) {
        refuse(
            "the policy 'float8' could mean several. Use float8_from_mixed_bfloat16 for scaled operands, or "
            "mixed_float8_e4m3fn or mixed_float8_e5m2 to compute in one.");
    }
    Policy policy = from == name.npos ? defaultBasePolicy(*operands) : parsePlain(name.substr(from + kFrom.size()));
    policy.operands = operands;
    return policy;
}

void applyOption(std::string_view option, Policy& policy) {
    const size_t colon = std::min(option.find(':'), option.size());
    const std::string_view key = option.substr(0, colon + 1), value = option.substr(key.size());
    if (key == "variables:") {
        policy.variable = Format::parse(value);
    } else if (key == "gradients:") {
        policy.gradient = Format::parse(value);
    } else if (key == "slots:") {
        policy.slots = Format::parse(value);
    } else if (key == "rounding:") {
        policy.rounding.mode = kRoundingModes.parse(value);
    } else if (key == "saturate") {
        policy.rounding.saturates = true;
    } else if (key == "flush") {
        policy.rounding.flushes = true;
    } else {
        refuse(
            "unknown policy option '+{}'. Use +variables:FORMAT, +gradients:FORMAT, +slots:FORMAT, +rounding:MODE, "
            "+saturate or +flush.",
            option);
    }
}

}  // namespace

const std::vector<std::vector<Policy>>& commonPolicies() {
    using enum OperandFormat;
    const auto over = [](OperandFormat operands) {
        return Policy{defaultBasePolicy(operands).variable, defaultBasePolicy(operands).compute, operands};
    };
    static const std::vector<std::vector<Policy>> groups{
        {{}, kMixedBfloat16, kMixedFloat16, {kFloat32, kFloat8E4m3}, {kFloat32, kFloat8E5m2}},
        {over(Tf32), over(Float8), over(Mxfp8), over(Mxfp4), over(Nvfp4)},
        {{kFloat64, kFloat64},
         {kBfloat16, kBfloat16},
         {kFloat16, kFloat16},
         {kFloat8E4m3, kFloat8E4m3},
         {kFloat8E5m2, kFloat8E5m2}},
        {{.infers = true}}};
    return groups;
}

Policy Policy::parse(std::string_view name) {
    size_t end = name.find('+');
    Policy policy = parseBase(name.substr(0, end));
    if (policy.infers && end != name.npos) refuse("the policy _infer takes no options.");
    for (std::set<std::string_view> given; end != name.npos;) {
        const size_t start = end + 1;
        end = name.find('+', start);
        const std::string_view option = name.substr(start, end - start), key = option.substr(0, option.find(':'));
        applyOption(option, policy);
        if (!given.insert(key).second) refuse("the policy '{}' has +{} twice. Keep one.", name, key);
    }
    if (policy.gradient == policy.compute) policy.gradient.reset();
    if (policy.slots == policy.variable) policy.slots.reset();
    if (policy.compute == kFloat64 && (policy.operands || policy.gradient || policy.rounding != RoundingRule{})) {
        refuse("the policy '{}' computes in float64, which takes only +variables and +slots.", name);
    }
    if (policy.gradient == kFloat64) refuse("the policy '{}' has float64 gradients. Compute in float64.", name);
    return policy;
}

std::string Policy::name() const {
    if (infers) return std::string(kInfer);
    const bool mixed = variable == kFloat32 && !compute.holds(kFloat32);
    std::string name = fmt::format("{}{}", mixed ? kMixed : "", compute.name());
    if (operands) {
        const bool isDefaultBase = operands != OperandFormat::Float8 && name == defaultBasePolicy(*operands).name();
        name = kOperandFormats.of(*operands) + (isDefaultBase ? "" : fmt::format("{}{}", kFrom, name));
    }
    if (!mixed && variable != compute) name += "+variables:" + variable.name();
    if (gradient) name += "+gradients:" + gradient->name();
    if (slots) name += "+slots:" + slots->name();
    if (rounding.mode != RoundingMode::Nearest) name += "+rounding:" + kRoundingModes.of(rounding.mode);
    return name + (rounding.saturates ? "+saturate" : "") + (rounding.flushes ? "+flush" : "");
}

bool hasNarrowRange(const LayerPolicies& policies) {
    return std::ranges::any_of(policies, [](const auto& entry) {
        return std::min(entry.second.compute.exponentBits, entry.second.gradientFormat().exponentBits) <
               kFloat32.exponentBits;
    });
}

void Policies::set(const std::string& layer, const std::optional<Policy>& policy) {
    if (layer.empty()) {
        global = policy.value_or(global);
    } else if (policy) {
        overrides[layer] = *policy;
    } else {
        overrides.erase(layer);
    }
}

std::string PolicySummary::describe() const {
    std::vector<std::string> extras;
    if (overrides > 0) extras.push_back(counted(overrides, "override"));
    if (update != UpdateMode::Nearest) extras.push_back(kUpdateModes.of(update) + " updates");
    return global.name() + (extras.empty() ? "" : " with " + joined(extras, " and "));
}

}  // namespace mantissa
