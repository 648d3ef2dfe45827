#include "engine/runs/comparison/sweep_curves.h"

#include <algorithm>

#include "engine/numerics/number_representation.h"
#include "engine/support/error.h"

namespace mantissa {
namespace {

/// A group's place on one axis. `curve` is what is left of its name.
struct SweptPoint {
    size_t group;
    std::string value, curve;
};

using PointsByKey = std::map<std::string, std::vector<SweptPoint>>;

/// A name is a variant's or a policy's, and then ", KEY=VALUE" for each other axis.
void addPoints(size_t group, const RunInfo& run, PointsByKey& points) {
    const std::string& name = run.variant;
    const size_t firstEnd = std::min(name.find(", "), name.size());
    for (size_t start = firstEnd, end = 0; start < name.size(); start = end) {
        const size_t equals = name.find('=', start);
        if (equals == std::string::npos) break;
        end = std::min(name.rfind(", ", name.find('=', equals + 1)), name.size());
        if (end < equals || name.find('=', equals + 1) == std::string::npos) end = name.size();
        points[name.substr(start + 2, equals - start - 2)].push_back(
            {group, name.substr(equals + 1, end - equals - 1), name.substr(0, start) + name.substr(end)});
    }
    const Policy& policy = run.policy.global;
    if (name.substr(0, firstEnd) != policy.name()) return;
    const std::string rest = name.substr(firstEnd);
    const int exponent = policy.compute.exponentBits, mantissa = policy.compute.mantissaBits;
    points["mantissa_bits"].push_back(
        {group, std::to_string(mantissa), fmt::format("{} exponent bits{}", exponent, rest)});
    points["exponent_bits"].push_back(
        {group, std::to_string(exponent), fmt::format("{} mantissa bits{}", mantissa, rest)});
    points["policy"].push_back({group, policy.name(), "policies" + rest});
}

SweepCurves arrange(const std::string& key, const std::vector<SweptPoint>& points) {
    SweepCurves sweep{key};
    for (const SweptPoint& point : points) {
        if (std::ranges::count(sweep.values, point.value) == 0) sweep.values.push_back(point.value);
    }
    const auto numberOf = [](const std::string& value) { return parseNumber(value); };
    sweep.isNumeric = !whyRefused([&] { std::ranges::for_each(sweep.values, numberOf); });
    if (sweep.isNumeric) std::ranges::stable_sort(sweep.values, {}, numberOf);
    for (const SweptPoint& point : points) {
        auto curve = std::ranges::find(sweep.curves, point.curve, &SweepCurves::Curve::name);
        if (curve == sweep.curves.end()) curve = sweep.curves.insert(curve, {point.curve});
        curve->groups.emplace(std::ranges::find(sweep.values, point.value) - sweep.values.begin(), point.group);
    }
    return sweep;
}

size_t longestCurveOf(const SweepCurves& sweep) {
    size_t longest = 0;
    for (const SweepCurves::Curve& curve : sweep.curves) longest = std::max(longest, curve.groups.size());
    return longest;
}

}  // namespace

std::optional<SweepCurves> findSweepCurves(const Comparison& comparison) {
    PointsByKey points;
    for (size_t i = 0; i < comparison.groups.size(); ++i) {
        const RunLog& run = comparison.firstRunOf(comparison.groups[i]);
        if (!comparison.groups[i].isTwin && !run.wasChanged()) addPoints(i, run.info, points);
    }
    std::optional<SweepCurves> best;
    const auto meritOf = [](const SweepCurves& sweep) { return std::pair(longestCurveOf(sweep), sweep.isNumeric); };
    for (const auto& [key, each] : points) {
        SweepCurves sweep = arrange(key, each);
        if (longestCurveOf(sweep) > 1 && (!best || meritOf(sweep) > meritOf(*best))) best = std::move(sweep);
    }
    return best;
}

}  // namespace mantissa
