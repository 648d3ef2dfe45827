#include "app/lessons/claims.h"

#include <algorithm>
#include <cmath>

namespace mantissa {
namespace {

const Measurement& find(const Measurements& measurements, const std::string& name) {
    const auto found = measurements.find(name);
    if (found == measurements.end()) refuse("Nothing was measured for {}.", name);
    return found->second;
}

void requireClaim(const Claim& claim, const Measurements& measurements) {
    using enum Claim::Kind;
    const Measurement& actual = find(measurements, claim.measurement);
    const bool isText = claim.other.is<std::string>();
    const Measurement other = !isText ? Measurement{fmt::format("{:g}", claim.other.number()), claim.other.number()}
                              : claim.kind == Is ? Measurement{claim.other.as<std::string>()}
                                                 : find(measurements, claim.other.as<std::string>());
    const double a = actual.number.value_or(NAN), b = other.number.value_or(NAN);
    const bool holds = claim.kind == Below   ? a < b
                       : claim.kind == Above ? a > b
                       : claim.kind == Near  ? std::abs(a - b) <= claim.margin
                       : isText              ? actual.text == other.text
                                             : a == b;
    if (holds) return;
    const std::array<std::string, 4> relations{"", "below ", "above ", fmt::format("within {:g} of ", claim.margin)};
    // The message gives plain numbers, as the lesson's file does, and not percentages.
    const auto plain = [](const Measurement& measurement) {
        return measurement.number ? fmt::format("{:g}", *measurement.number) : measurement.text;
    };
    refuse("{} was {}, where the lesson expects {}{}.", claim.measurement, plain(actual),
           relations.at(static_cast<size_t>(claim.kind)), plain(other));
}

/// Replaces each {NAME} with the text of that measurement.
std::string fillInMeasurements(std::string_view rest, const Measurements& measurements) {
    std::string filled;
    while (true) {
        const size_t open = rest.find('{'), close = rest.find('}', open);
        if (close == std::string_view::npos) return filled.append(rest);
        filled.append(rest.substr(0, open))
            .append(find(measurements, std::string(rest.substr(open + 1, close - open - 1))).text);
        rest.remove_prefix(close + 1);
    }
}

}  // namespace

StepConclusion checkClaims(const LessonStep& step, const Measurements& measurements) {
    StepConclusion result;
    const auto attempt = [&](const auto& work) {
        const std::optional<std::string> why = whyRefused(work);
        if (why && std::ranges::count(result.failures, *why) == 0) result.failures.push_back(*why);
    };
    for (const Claim& claim : step.claims) attempt([&] { requireClaim(claim, measurements); });
    if (result.failures.empty()) attempt([&] { result.text = fillInMeasurements(step.result, measurements); });
    return result;
}

}  // namespace mantissa
