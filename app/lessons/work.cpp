#include "app/lessons/work.h"

#include <algorithm>
#include <cmath>

namespace mantissa {
namespace {

const Figure& find(const Figures& figures, const std::string& name) {
    const auto found = figures.find(name);
    if (found == figures.end()) refuse("Nothing was measured for {}.", name);
    return found->second;
}

void check(const Claim& claim, const Figures& figures) {
    using enum Claim::Kind;
    const Figure& own = find(figures, claim.figure);
    const bool isWords = claim.other.is<std::string>();
    const Figure other = !isWords           ? Figure{fmt::format("{:g}", claim.other.number()), claim.other.number()}
                         : claim.kind == Is ? Figure{claim.other.as<std::string>()}
                                            : find(figures, claim.other.as<std::string>());
    const double a = own.number.value_or(NAN), b = other.number.value_or(NAN);
    const bool holds = claim.kind == Below   ? a < b
                       : claim.kind == Above ? a > b
                       : claim.kind == Near  ? std::abs(a - b) <= claim.margin
                       : isWords             ? own.words == other.words
                                             : a == b;
    if (holds) return;
    const std::array<std::string, 4> relations{"", "below ", "above ", fmt::format("within {:g} of ", claim.margin)};
    // As the lesson's file has its limits, and not in per cent.
    const auto plain = [](const Figure& figure) {
        return figure.number ? fmt::format("{:g}", *figure.number) : figure.words;
    };
    refuse("{} was {}, where the lesson expects {}{}.", claim.figure, plain(own),
           relations.at(static_cast<size_t>(claim.kind)), plain(other));
}

std::string filledIn(std::string_view rest, const Figures& figures) {
    std::string words;
    while (true) {
        const size_t open = rest.find('{'), close = rest.find('}', open);
        if (close == std::string_view::npos) return words.append(rest);
        words.append(rest.substr(0, open))
            .append(find(figures, std::string(rest.substr(open + 1, close - open - 1))).words);
        rest.remove_prefix(close + 1);
    }
}

}  // namespace

StepFinding resultOf(const LessonStep& step, const Figures& figures) {
    StepFinding result;
    const auto attempt = [&](const auto& work) {
        const std::optional<std::string> why = whyRefused(work);
        if (why && std::ranges::count(result.surprises, *why) == 0) result.surprises.push_back(*why);
    };
    for (const Claim& claim : step.claims) attempt([&] { check(claim, figures); });
    if (result.surprises.empty()) attempt([&] { result.words = filledIn(step.result, figures); });
    return result;
}

}  // namespace mantissa
