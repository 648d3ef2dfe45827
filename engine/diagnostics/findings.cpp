#include "engine/diagnostics/findings.h"

#include <algorithm>
#include <array>
#include <cmath>

namespace mantissa {
namespace {

struct FindingText {
    FindingKind kind;
    const char *title, *advice;
};

constexpr auto kTexts = std::to_array<FindingText>({
    {FindingKind::ScaleProbing, "The scale found its ceiling",
     "That is how dynamic scaling works: the step is dropped and the scale falls. Nothing needs fixing."},
    {FindingKind::ForwardOverflow, "Forward overflow",
     "The loss scale plays no part in the forward pass, so no scale can cure it. Widen the layer, or "
     "make its values smaller."},
    {FindingKind::BackwardOverflow, "Backward overflow",
     "No dynamic scale is finding its ceiling here. If the gradient would fit unscaled, lower the fixed "
     "scale or make it dynamic. If not, widen the layer."},
    {FindingKind::UpdateOverflow, "Update overflow",
     "Updates are unscaled, so no scale can cure it. Keep the layer's variables and slots in float32, "
     "or lower the learning rate."},
    {FindingKind::NotANumber, "Not a number",
     "An operation had no answer, as with 0 / 0, the root of a negative number or an id outside a "
     "table. No scale can cure it."},
    {FindingKind::ScaleOverflow, "The loss scale overflowed",
     "No gradient overflowed to hold it down. Half of infinity is infinity, so Keras skips every step from "
     "then on. Turn loss scaling off, or let the scale grow less often."},
    {FindingKind::BadData, "Bad data", "No scale and no format can cure it. Correct that row, or leave it out."},
    {FindingKind::BadWeights, "Bad weights",
     "No scale can cure it. Load other weights, keep them in float32, or draw fresh ones."},
    {FindingKind::SilentOverflow, "Silent overflow",
     "The step was applied all the same, since saturation or a later layer hid it. Widen the layer, or "
     "make its values smaller."},
    {FindingKind::GradientUnderflow, "Gradients flush to zero",
     "This layer and those before it learn little or nothing. A higher loss scale helps if other "
     "gradients have room for it, and a dynamic one finds the highest. Else widen the layer."},
    {FindingKind::ValueUnderflow, "Values flush to zero",
     "The loss scale plays no part in the forward pass, so no scale can cure it. Widen the layer, or "
     "make its values larger."},
    {FindingKind::LostUpdates, "Updates are lost",
     "They are less than half the gap between the weight's neighbours. Use a mixed policy, Kahan "
     "summation or stochastic rounding."},
    {FindingKind::FallingScale, "The scale only falls",
     "Either gradients are exploding, or the overflow is one that no scale can cure. Small gradients "
     "will flush to zero. Look at the skips before it."},
    {FindingKind::RuinedStatistics, "Moving statistics are ruined",
     "A skip does not undo the forward pass, so the NaN stays for good: training looks healthy, and "
     "inference is ruined. Cure the overflow that caused the skip."},
    {FindingKind::OverflowAhead, "An overflow lies ahead",
     "The step is an estimate from the growth so far, which may yet level off. Widen the layer, or keep "
     "its values small by scaling the targets or normalising."},
    {FindingKind::VanishingAhead, "Values are vanishing",
     "The step is an estimate from their fall so far. For gradients, a dynamic loss scale helps. Else "
     "widen the layer."},
    {FindingKind::LowHeadroom, "Little headroom",
     "Nothing overflowed, but another seed or another row may. Try more seeds, or widen the layer."},
    {FindingKind::SlotUnderflow, "The update's divisor underflows",
     "The update is then divided by little but epsilon, or by 0. That may never strike, or ruin the run in one "
     "step. Use a mixed policy, or a much larger epsilon."},
    {FindingKind::MergedInputs, "Distinct inputs merge",
     "The model cannot tell apart what the cast has made equal. Give ids an integer dtype, centre other "
     "features, or widen the layer."},
    {FindingKind::SharedOffset, "Values share an offset",
     "The format spends its bits on the offset, and has too few left for the differences. Widen the "
     "layer, or subtract the offset, as by standardising the targets."},
    {FindingKind::Outlier, "Outliers set the scale",
     "A few large values decide the tensor's scale, and the rest fall below the format. Use 16-bit "
     "operands in this layer, or scales for each block."},
    {FindingKind::StalledState, "A moving average has stopped",
     "Its format is too coarse for the small part that each step adds. Use a mixed policy, which keeps "
     "it in float32."},
    {FindingKind::FrequentSkips, "Many steps are skipped",
     "Each skip that lowers the scale costs a batch. Start the scale lower, or let it grow less often."},
    {FindingKind::HiddenUpdates, "The cast hides the first updates",
     "The float32 weights keep every update, and the cast shows them once they add up to half a step of its format. "
     "Judge a longer run."},
    {FindingKind::RoundingError, "The most rounding error",
     "Of all the layers, this one adds the most to the distance from float32 on the same weights. Widen "
     "it first."},
    {FindingKind::BackendFault, "A back end's own fault",
     "The run does not copy it, so its result does not cover that back end."},
    {FindingKind::AttentionScores, "In a real framework: attention scores",
     "The framework ideal keeps scores in float32. One that stores them in the compute format, as Keras "
     "does, gets infinity, and then NaN. Keep the layer in float32 there."},
    {FindingKind::LossIntermediate, "In a real framework: the loss",
     "The framework ideal works the loss out in float32, and from logits where it can. Do the same "
     "elsewhere, or the loss is infinite or clipped."},
    {FindingKind::Epsilon, "In a real framework: an epsilon",
     "Raise it, or keep that arithmetic in float32 there too."},
    {FindingKind::PoisonedStatistics, "In a real framework: moving statistics",
     "Under the framework ideal a skip changes nothing. Keras moves its statistics in the forward pass, and keeps "
     "the NaN for good: training looks healthy, and inference is ruined."},
    {FindingKind::Float16Overflow, "In float16: an overflow",
     "No loss scale would cure that. To train in float16, keep these layers in float32 or bfloat16."},
    {FindingKind::Float16Flush, "In float16: values flush to zero",
     "To train in float16, try these layers in float32 or bfloat16 first."},
    {FindingKind::Float8Overflow, "In FP8: an overflow without scaling",
     "FP8 recipes scale each tensor or block to fit, so this matters only for a plain cast."},
    {FindingKind::Float8Flush, "In FP8: values flush to zero",
     "A few large values set the tensor's scale. Scale by rows or blocks, or leave these layers in 16 bits."},
});
static_assert(kTexts.size() == static_cast<size_t>(FindingKind::Float8Flush) + 1, "Each kind has a text.");

const FindingText& textFor(FindingKind kind) {
    return *std::ranges::find(kTexts, kind, &FindingText::kind);
}

}  // namespace

bool Finding::wideningMayCure() const {
    return kind >= FindingKind::ForwardOverflow && kind <= FindingKind::NotANumber && format &&
           !format->holds(kFloat32);
}

std::string titleOf(FindingKind kind) {
    return textFor(kind).title;
}

std::string adviceOn(const Finding& finding) {
    const bool overflows = finding.kind >= FindingKind::ForwardOverflow && finding.kind <= FindingKind::UpdateOverflow;
    if (overflows && finding.format && finding.format->holds(kFloat32))
        return fmt::format(
            "It overflowed {} itself, so no wider policy will help. Lower the learning rate or the loss scale, clip "
            "the gradients, or scale the data.",
            finding.format->name());
    return textFor(finding.kind).advice;
}

int gravityRankOf(FindingKind kind) {
    using enum FindingKind;
    constexpr std::array kGravestFirst{
        BadData,          ScaleOverflow,  ForwardOverflow,   UpdateOverflow, NotANumber,
        BackwardOverflow, BadWeights,     RuinedStatistics,  MergedInputs,   Outlier,
        SilentOverflow,   ValueUnderflow, GradientUnderflow, SlotUnderflow,  LostUpdates,
        StalledState,     SharedOffset,   FrequentSkips,     HiddenUpdates,  RoundingError,
        OverflowAhead,    BackendFault,   LowHeadroom,       VanishingAhead, FallingScale};
    return static_cast<int>(std::ranges::find(kGravestFirst, kind) - kGravestFirst.begin());
}

std::string describeMagnitude(double value) {
    if (value < 999.5 || !(value < 1e12)) return fmt::format("{:.3g}", value);
    std::string digits = std::to_string(std::llround(value));
    for (size_t end = digits.size(); end > 3; end -= 3) digits.insert(end - 3, ",");
    return digits;
}

std::string describeQuantity(double value) {
    const double size = std::abs(value);
    if (size < 999.95 || !(size < 1e12)) return fmt::format("{:.4g}", value + 0.0);
    return (value < 0 ? "-" : "") + describeMagnitude(size);
}

std::string describePercent(double fraction) {
    if (fraction >= 0.995 && fraction < 1) return "over 99%";
    if (fraction > 0 && fraction < 1e-5) return "under 0.001%";
    return fraction >= 0.1 && fraction < 1e4 ? fmt::format("{}%", std::llround(100 * fraction))
                                             : fmt::format("{:.2g}%", 100 * fraction);
}

}  // namespace mantissa
