#include "engine/diagnostics/remedies.h"

#include <fmt/format.h>

namespace mantissa {

bool storesNarrow(const Policy& policy) {
    return !policy.variable.holds(kFloat32) || !policy.slotFormat().holds(kFloat32);
}

Policy withMasterWeights(Policy policy) {
    if (!storesNarrow(policy)) return policy;
    policy.variable = kFloat32;
    policy.slots.reset();
    return policy;
}

RemedyKind remedyKindOf(const Finding& finding, const std::string& layer) {
    using enum FindingKind;
    if (finding.kind == BadData) return RemedyKind::CorrectRow;
    if (finding.kind == ScaleOverflow) return RemedyKind::TurnScalingOff;
    if (finding.kind == BackendFault && layer.empty()) return RemedyKind::ChangeOptimizer;
    if (finding.kind == FrequentSkips) return RemedyKind::SlowScaleGrowth;
    if (finding.kind == HiddenUpdates) return RemedyKind::TrainLonger;
    if (finding.kind == LostUpdates || finding.kind == SlotUnderflow || finding.kind == StalledState ||
        finding.kind == BackendFault || (finding.kind == UpdateOverflow && finding.wideningMayCure()))
        return RemedyKind::MixedPolicy;
    if (layer.empty() || finding.kind == FallingScale || (finding.format && finding.format->holds(kFloat32)))
        return RemedyKind::AskAdvisor;
    if (finding.kind == GradientUnderflow || finding.kind == BackwardOverflow) return RemedyKind::ScaleDynamically;
    if (finding.kind == Outlier) return RemedyKind::SixteenBitOperands;
    return finding.format && finding.format->bits() < kFloat16.bits() ? RemedyKind::SixteenBits : RemedyKind::Float32;
}

std::string remedyFor(const Finding& finding, const std::string& layer) {
    using enum RemedyKind;
    switch (remedyKindOf(finding, layer)) {
        case CorrectRow: return "Correct that row, or leave it out.";
        case TurnScalingOff: return "Turn loss scaling off, or let the scale grow less often.";
        case SlowScaleGrowth: return "Start the loss scale lower, or let it grow less often.";
        case ChangeOptimizer: return "Use another optimizer, or another back end.";
        case AskAdvisor: return "Ask the advisor which layers to widen.";
        case TrainLonger: return "The float32 weights keep that change, so judge a longer run.";
        case MixedPolicy: return "Use a mixed policy, whose variables are float32.";
        case ScaleDynamically:
            return "Scale the loss dynamically. If you already do, ask the advisor which layers to widen.";
        case SixteenBitOperands: return fmt::format("Give {} 16-bit operands.", layer);
        case SixteenBits: return fmt::format("Give {} 16 bits.", layer);
        case Float32: break;
    }
    return fmt::format("Keep {} in float32.", layer);
}

std::optional<Variant> withRemedy(Variant variant, RemedyKind remedy, const std::string& layer) {
    using enum RemedyKind;
    Policies& policies = variant.policies;
    switch (remedy) {
        case CorrectRow:
        case SlowScaleGrowth:
        case ChangeOptimizer:
        case TrainLonger:
        case AskAdvisor: return std::nullopt;
        case TurnScalingOff: variant.lossScale.mode = LossScaleMode::Off; break;
        case ScaleDynamically: variant.lossScale.mode = LossScaleMode::Dynamic; break;
        case MixedPolicy:
            policies.global = withMasterWeights(policies.global);
            for (auto& entry : policies.overrides) entry.second = withMasterWeights(entry.second);
            break;
        case SixteenBitOperands: policies.set(layer, policies.of(layer).withoutRecipe()); break;
        case SixteenBits: policies.set(layer, kMixedBfloat16); break;
        case Float32: policies.set(layer, Policy{}); break;
    }
    return variant;
}

}  // namespace mantissa
