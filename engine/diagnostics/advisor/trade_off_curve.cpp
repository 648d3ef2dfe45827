#include "engine/diagnostics/advisor/trade_off_curve.h"

#include <algorithm>
#include <cmath>

#include "engine/diagnostics/findings.h"

namespace mantissa {
namespace {

/// Returns a verdict's harm as a share, and what it is a share of.
std::pair<std::optional<double>, const char*> harmOf(const Verdict& verdict) {
    if (verdict.loss && verdict.loss->twin != 0)
        return {(verdict.loss->own - verdict.loss->twin) / std::abs(verdict.loss->twin), "loss above float32's"};
    if (verdict.answers && verdict.answers->agreement) return {verdict.answers->probabilityMoved, "probability moved"};
    return {verdict.answers ? verdict.answers->relativeError : std::nullopt, "error of the predictions"};
}

}  // namespace

void addTradeOffCurve(const AdviceRequest& request, const RemedySearch& search, Advice& advice) {
    const std::optional<RecipeLadder>& ladder = search.ladder();
    if (!ladder) return;
    const auto sorted = [](Remedies remedies) {
        std::ranges::sort(remedies.layers);
        return remedies;
    };
    std::set<Remedies> all;
    for (const LadderPlan& plan : ladder->plans()) all.insert(sorted(search.remediesOf(plan)));
    const std::optional<Remedies>& best = search.best();
    if (best) all.insert(sorted(*best));

    // The estimates are fitted by least squares, on top of any harm that was measured without the recipe.
    const Candidate* const widest = search.find(search.remediesOf(ladder->planFor(0)));
    const double base = widest == nullptr ? 0 : harmOf(widest->verdict).first.value_or(0),
                 floor = std::isfinite(base) ? base : 0;
    double covariance = 0, variance = 0;
    for (const Remedies& remedies : all) {
        const LadderPlan plan = ladder->planOf(remedies.layers);
        Advice::TradeOff& point = advice.curve.emplace_back(
            Advice::TradeOff{plan.narrowShare, remedies.applyTo(request.variant, search.model()), plan.harmShare});
        point.isAdvised = best && remedies == sorted(*best);
        point.variant.name =
            fmt::format("{} {} narrow", request.variant.policies.global.name(), describePercent(plan.narrowShare));
        const Candidate* const tried = search.find(remedies);
        point.changedAnswers = search.screenedAnswers(remedies);
        if (tried == nullptr) continue;
        if (const auto& answers = tried->verdict.answers; !point.changedAnswers && answers && answers->agreement)
            point.changedAnswers = answers->clearChanges;
        point.safety = tried->verdict.safety;
        const auto [harm, measure] = harmOf(tried->verdict);
        if (!harm || !std::isfinite(*harm)) continue;
        std::tie(point.harm, advice.harmMeasure) = std::pair(harm, measure);
        covariance += (*harm - floor) * plan.harmShare;
        variance += plan.harmShare * plan.harmShare;
    }
    for (Advice::TradeOff& point : advice.curve)
        point.estimatedHarm = covariance > 0
                                  ? std::optional(floor + point.estimatedHarm.value_or(0) * covariance / variance)
                                  : std::nullopt;
    std::ranges::stable_sort(advice.curve, std::greater{}, &Advice::TradeOff::narrowShare);
}

}  // namespace mantissa
