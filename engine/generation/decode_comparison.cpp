#include "engine/generation/decode_comparison.h"

#include <algorithm>
#include <cmath>

#include "engine/data/tables/csv_records.h"
#include "engine/io/unicode.h"

namespace mantissa {
namespace {

std::optional<FirstMismatch> findFirstMismatch(const GeneratedText& variant, const GeneratedText& twin,
                                               const std::u32string& alphabet) {
    const size_t position = std::ranges::mismatch(variant.text, twin.text).in1 - variant.text.begin();
    if (position == variant.text.size() || position == twin.text.size()) return std::nullopt;
    const auto choiceOf = [&](const GeneratedText& decoded) {
        const size_t id = alphabet.find(decoded.text[position]);
        return FirstMismatch::Choice{alphabet[id], variant.probabilities[position][id],
                                     twin.probabilities[position][id]};
    };
    return FirstMismatch{position, choiceOf(variant), choiceOf(twin)};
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

}  // namespace

DecodeVariant DecodeRequest::twin() const {
    DecodeVariant inFloat32{"twin", {}, twinWeights};
    if (!variants.empty()) inFloat32.policies.framework = variants.front().policies.framework;
    return inFloat32;
}

DecodeRequest makeDecodeRequest(const Project& project) {
    DecodeRequest request{textModelOf(project), {}, project.weights};
    for (const Variant& variant : project.variants)
        request.variants.push_back({variant.name, variant.policies, project.weights});
    return request;
}

std::string describe(const FirstMismatch& firstMismatch) {
    const auto both = [&](double FirstMismatch::Choice::* under) {
        return fmt::format("'{}' {:.4g} and '{}' {:.4g}", visibleForm(firstMismatch.variantChoice.character),
                           firstMismatch.variantChoice.*under, visibleForm(firstMismatch.twinChoice.character),
                           firstMismatch.twinChoice.*under);
    };
    return fmt::format("At character {} it gives {}; the twin gives {}.", firstMismatch.position + 1,
                       both(&FirstMismatch::Choice::underVariant), both(&FirstMismatch::Choice::underTwin));
}

std::u32string DecodeResult::textOf(const VariantOutput& answer) const {
    const std::u32string& written = answer.decoded.text;
    return isTranslation && written.ends_with(kEndOfSentence) ? written.substr(0, written.size() - 1) : written;
}

DecodeResult decodeAndCompare(const DecodeRequest& request, const std::string& input, int64_t length, Backend& backend,
                              const Cancelled& cancelled) {
    const std::u32string prompt = composedCharactersOf(request.model.translates() ? trimmed(input) : input);
    if (std::ssize(prompt) > kMaxContinuationLength)
        refuse("the text is past the limit of {} characters.", kMaxContinuationLength);
    const TextModel model = request.model.withSourceLength(std::ssize(prompt));
    Decoder twin(model, request.twin().policies, *request.twinWeights, backend);
    DecodeResult result{prompt,
                        model.translates(),
                        twin.reusesStates(),
                        model.vocabulary.target,
                        {"twin", twin.decode({&prompt, 1}, length, cancelled)[0]}};
    if (model.vocabulary != request.model.vocabulary)
        result.notice = fmt::format("The model was trained on sentences of at most {}.",
                                    counted(request.model.vocabulary.sourceLength, "character"));
    for (const auto& [name, policies, weights] : request.variants) {
        Decoder decoder(model, policies, *weights, backend);
        VariantOutput& answer =
            result.variants.emplace_back(VariantOutput{name, decoder.decode({&prompt, 1}, length, cancelled)[0]});
        answer.firstMismatch = findFirstMismatch(answer.decoded, result.twin.decoded, model.vocabulary.target);
        const std::u32string& text = answer.decoded.text;
        const std::vector<NamedArray> traces = decoder.runTeacherForced(prompt, text);
        // The reference is the variant's own weights in float32, which is the twin if they share weights and framework.
        const Policies float32{.global = {}, .framework = policies.framework};
        const std::vector<NamedArray> reference =
            weights == request.twinWeights && float32 == request.twin().policies
                ? twin.runTeacherForced(prompt, text)
                : Decoder(model, float32, *weights, backend).runTeacherForced(prompt, text);
        for (size_t trace = 1; trace < traces.size(); ++trace)
            answer.stateErrors.push_back(relativeStateError(traces[trace], reference[trace].array));
    }
    return result;
}

int64_t countExactMatches(const TextModel& model, const DecodeVariant& variant, std::span<const SentencePair> pairs,
                          Backend& backend) {
    constexpr size_t kBatchSize = 256;
    const CharacterTokenizer known(model.vocabulary.source);
    std::vector<std::u32string> sources, targets;
    for (const auto& [source, target] : pairs) {
        if (std::ssize(source) > model.vocabulary.sourceLength || !known.unknownCharacters(source).empty()) continue;
        sources.push_back(source);
        targets.push_back(target + kEndOfSentence);
    }
    Decoder decoder(model, variant.policies, *variant.weights, backend);
    int64_t matches = 0;
    for (size_t next = 0; next < sources.size();) {
        for (const GeneratedText& answer :
             decoder.decode(std::span(sources).subspan(next, std::min(kBatchSize, sources.size() - next)), 0))
            matches += answer.text == targets[next++] ? 1 : 0;
    }
    return matches;
}

}  // namespace mantissa
