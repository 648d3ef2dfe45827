#include "engine/generation/decode_result.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "engine/support/text.h"

namespace mantissa {
namespace {

/// Returns the few ids that have the highest probability under any output.
std::vector<int32_t> likeliestIds(std::span<const std::vector<float>> probabilities) {
    constexpr int64_t kMaxCandidates = 5;
    std::vector<float> highest;
    for (const std::vector<float>& each : probabilities) {
        highest.resize(std::max(highest.size(), each.size()));
        std::ranges::transform(each, highest, highest.begin(), std::ranges::max);
    }
    std::vector<int32_t> ids(highest.size());
    std::iota(ids.begin(), ids.end(), 0);
    const auto last = ids.begin() + std::min(std::ssize(ids), kMaxCandidates);
    std::ranges::partial_sort(ids, last, {}, [&](int32_t id) { return std::pair(-highest[id], id); });
    return {ids.begin(), last};
}

}  // namespace

std::string describe(const FirstMismatch& firstMismatch) {
    const auto both = [&](double FirstMismatch::Choice::* under) {
        return fmt::format("'{}' {:.4g} and '{}' {:.4g}", firstMismatch.variantChoice.label,
                           firstMismatch.variantChoice.*under, firstMismatch.twinChoice.label,
                           firstMismatch.twinChoice.*under);
    };
    return fmt::format("At {} {} it gives {}; the twin gives {}.",
                       firstMismatch.unit == TextUnit::Token ? "token" : "character", firstMismatch.position + 1,
                       both(&FirstMismatch::Choice::underVariant), both(&FirstMismatch::Choice::underTwin));
}

StateError relativeStateError(const NamedArray& trace, const Array& reference) {
    StateError error{trace.name, {}};
    const int64_t width = reference.shape[2];
    for (int64_t step = 0; step < reference.shape[1]; ++step) {
        double squaredError = 0, squaredNorm = 0;
        for (int64_t i = step * width; i < (step + 1) * width; ++i) {
            squaredError += std::pow(trace.array.at(i) - reference.at(i), 2);
            squaredNorm += std::pow(reference.at(i), 2);
        }
        error.byStep.push_back(squaredError == 0 ? 0 : std::sqrt(squaredError / squaredNorm));
    }
    return error;
}

void VariantOutput::addStep(int32_t id, std::u32string whole) {
    // A token that completes a character replaces the U+FFFD that stood for its first bytes.
    const size_t unchanged = std::ranges::mismatch(text, whole).in1 - text.begin();
    for (auto step = steps.rbegin(); step != steps.rend() && step->end > unchanged; ++step) step->end = unchanged;
    text = std::move(whole);
    steps.push_back({id, text.size()});
}

std::u32string VariantOutput::textOfStep(size_t step) const {
    const size_t start = step == 0 ? 0 : steps[step - 1].end;
    return text.substr(start, steps[step].end - start);
}

std::vector<int32_t> VariantOutput::ids() const {
    std::vector<int32_t> all(steps.size());
    std::ranges::transform(steps, all.begin(), &Step::id);
    return all;
}

void DecodeResult::compareStep(std::span<const std::vector<float>> probabilities,
                               const std::function<std::string(int32_t)>& labelOf) {
    const size_t step = candidates.size();
    std::vector<StepCandidate>& likeliest = candidates.emplace_back();
    for (const int32_t id : likeliestIds(probabilities)) {
        StepCandidate& candidate = likeliest.emplace_back(StepCandidate{labelOf(id), {}});
        for (const std::vector<float>& each : probabilities)
            candidate.probabilities.push_back(each.empty() ? std::nullopt : std::optional<double>(each[id]));
    }
    for (size_t i = 0; i < variants.size(); ++i) {
        VariantOutput& variant = variants[i];
        if (variant.firstMismatch || probabilities[i].empty() || probabilities.back().empty() ||
            variant.steps[step].id == twin.steps[step].id)
            continue;
        const auto choiceOf = [&](const VariantOutput& chooser) {
            const int32_t id = chooser.steps[step].id;
            return FirstMismatch::Choice{id, labelOf(id), probabilities[i][id], probabilities.back()[id]};
        };
        variant.firstMismatch = {step, choiceOf(variant), choiceOf(twin), unit};
    }
}

}  // namespace mantissa
