#include "engine/generation/decode_comparison.h"

#include <algorithm>
#include <cmath>

#include "engine/data/tables/csv_records.h"
#include "engine/io/unicode.h"

namespace mantissa {
namespace {

std::optional<FirstMismatch> partingOf(const Decoded& own, const Decoded& twins, const std::u32string& alphabet) {
    const size_t place = std::ranges::mismatch(own.text, twins.text).in1 - own.text.begin();
    if (place == own.text.size() || place == twins.text.size()) return std::nullopt;
    const auto choiceOf = [&](const Decoded& decoded) {
        const size_t id = alphabet.find(decoded.text[place]);
        return FirstMismatch::Choice{alphabet[id], own.probabilities[place][id], twins.probabilities[place][id]};
    };
    return FirstMismatch{place, choiceOf(own), choiceOf(twins)};
}

StateError errorOf(const NamedArray& trace, const Array& exact) {
    StateError error{trace.name, {}};
    const int64_t width = exact.shape[2];
    for (int64_t step = 0; step < exact.shape[1]; ++step) {
        double apart = 0, size = 0;
        for (int64_t i = step * width; i < (step + 1) * width; ++i) {
            apart += std::pow(trace.array.at(i) - exact.at(i), 2);
            size += std::pow(exact.at(i), 2);
        }
        error.byStep.push_back(apart == 0 ? 0 : std::sqrt(apart / size));
    }
    return error;
}

}  // namespace

DecodeRequest decodeRequestOf(const Project& project) {
    DecodeRequest decodeRequest{textModelOf(project), {}, project.weights};
    for (const Variant& variant : project.variants)
        decodeRequest.variants.push_back({variant.name, variant.policies, project.weights});
    return decodeRequest;
}

std::string describe(const FirstMismatch& firstMismatch) {
    const auto both = [&](double FirstMismatch::Choice::* under) {
        return fmt::format("'{}' {:.4g} and '{}' {:.4g}", visibleForm(firstMismatch.variants.character),
                           firstMismatch.variants.*under, visibleForm(firstMismatch.twins.character),
                           firstMismatch.twins.*under);
    };
    return fmt::format("At character {} it gives {}; the twin gives {}.", firstMismatch.place + 1,
                       both(&FirstMismatch::Choice::underVariant), both(&FirstMismatch::Choice::underTwin));
}

std::u32string DecodeResult::textOf(const Answer& answer) const {
    const std::u32string& written = answer.decoded.text;
    return isTranslation && written.ends_with(kEndOfSentence) ? written.substr(0, written.size() - 1) : written;
}

DecodeResult decodeAndCompare(const DecodeRequest& decodeRequest, const std::string& typed, int64_t length,
                              Backend& backend, const Cancelled& cancelled) {
    const std::u32string prompt = composedCharactersOf(decodeRequest.model.translates() ? trimmed(typed) : typed);
    if (std::ssize(prompt) > kMaxContinuation) refuse("the text is past the limit of {} characters.", kMaxContinuation);
    const TextModel model = decodeRequest.model.withRoomFor(std::ssize(prompt));
    Decoder twin(model, {}, *decodeRequest.twinWeights, backend);
    DecodeResult decodeResult{prompt,
                              model.translates(),
                              twin.feedsStatesBack(),
                              model.vocabulary.target,
                              {"twin", kFloat32, twin.decode({&prompt, 1}, length, cancelled)[0]}};
    if (model.vocabulary != decodeRequest.model.vocabulary)
        decodeResult.notice = fmt::format("The model was trained on sentences of at most {}.",
                                          counted(decodeRequest.model.vocabulary.sourceLength, "character"));
    for (const auto& [name, policies, weights] : decodeRequest.variants) {
        Decoder decoder(model, policies, *weights, backend);
        Answer& answer = decodeResult.variants.emplace_back(
            Answer{name, policies.global.signature(), decoder.decode({&prompt, 1}, length, cancelled)[0]});
        answer.firstMismatch = partingOf(answer.decoded, decodeResult.twin.decoded, model.vocabulary.target);
        const std::u32string& text = answer.decoded.text;
        const std::vector<NamedArray> own = decoder.wholePass(prompt, text);
        // The reference is the variant's own weights in float32, which is the twin if the two share weights.
        const std::vector<NamedArray> exact = weights == decodeRequest.twinWeights
                                                  ? twin.wholePass(prompt, text)
                                                  : Decoder(model, {}, *weights, backend).wholePass(prompt, text);
        for (size_t trace = 1; trace < own.size(); ++trace)
            answer.stateErrors.push_back(errorOf(own[trace], exact[trace].array));
    }
    return decodeResult;
}

int64_t countExact(const TextModel& model, const DecodeVariant& decodeVariant, std::span<const SentencePair> pairs,
                   Backend& backend) {
    constexpr size_t kRows = 256;
    const Alphabet known(model.vocabulary.source);
    std::vector<std::u32string> sources, targets;
    for (const auto& [source, target] : pairs) {
        if (std::ssize(source) > model.vocabulary.sourceLength || !known.lacking(source).empty()) continue;
        sources.push_back(source);
        targets.push_back(target + kEndOfSentence);
    }
    Decoder decoder(model, decodeVariant.policies, *decodeVariant.weights, backend);
    int64_t exact = 0;
    for (size_t next = 0; next < sources.size();) {
        for (const Decoded& answer :
             decoder.decode(std::span(sources).subspan(next, std::min(kRows, sources.size() - next)), 0))
            exact += answer.text == targets[next++] ? 1 : 0;
    }
    return exact;
}

}  // namespace mantissa
