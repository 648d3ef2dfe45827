#include "engine/generation/decode_comparison.h"

#include <algorithm>

#include "engine/data/tables/csv_records.h"
#include "engine/generation/token_comparison.h"
#include "engine/io/unicode.h"
#include "engine/model/modules.h"

namespace mantissa {
namespace {

/// Adds the steps of `generated`, which has each variant's characters and then the twin's.
void addCharacterSteps(DecodeResult& result, std::vector<GeneratedText> generated) {
    size_t steps = 0;
    for (size_t i = 0; i < generated.size(); ++i) {
        VariantOutput& output = result.output(i);
        output.hitNonFinite = generated[i].hitNonFinite;
        for (const char32_t character : generated[i].text) {
            if (!result.isTranslation || character != kEndOfSentence) output.text += character;
            output.steps.push_back({static_cast<int32_t>(result.alphabet.find(character)), output.text.size()});
        }
        steps = std::max(steps, output.steps.size());
    }
    for (size_t step = 0; step < steps; ++step) {
        std::vector<std::vector<float>> probabilities(generated.size());
        for (size_t i = 0; i < generated.size(); ++i) {
            if (step < generated[i].text.size()) probabilities[i] = std::move(generated[i].probabilities[step]);
        }
        result.compareStep(probabilities, [&](int32_t id) { return visibleForm(result.alphabet[id]); });
    }
}

DecodeResult compareByCharacters(const DecodeRequest& request, const std::string& input, int64_t length,
                                 Backend& backend, const Cancelled& cancelled) {
    const auto& trained = std::get<TextModel>(request.model);
    const std::u32string prompt = composedCharactersOf(trained.translates() ? trimmed(input) : input);
    const TextModel model = trained.withSourceLength(std::ssize(prompt));
    Decoder twin(model, request.twin().policies, *request.twinWeights, backend);
    DecodeResult result{prompt, model.translates(), TextUnit::Character, twin.reusesStates()};
    result.alphabet = model.vocabulary.target;
    if (model.vocabulary != trained.vocabulary)
        result.notice = fmt::format("The model was trained on sentences of at most {}.",
                                    counted(trained.vocabulary.sourceLength, "character"));
    std::vector<GeneratedText> generated;
    for (const auto& [name, policies, weights] : request.variants) {
        Decoder decoder(model, policies, *weights, backend);
        const std::u32string text = generated.emplace_back(decoder.decode({&prompt, 1}, length, cancelled)[0]).text;
        const std::vector<NamedArray> traces = decoder.runTeacherForced(prompt, text);
        // The reference is the variant's own weights in float32, which is the twin if they share weights and framework.
        const Policies float32{.global = {}, .framework = policies.framework};
        const std::vector<NamedArray> reference =
            weights == request.twinWeights && float32 == request.twin().policies
                ? twin.runTeacherForced(prompt, text)
                : Decoder(model, float32, *weights, backend).runTeacherForced(prompt, text);
        VariantOutput& answer = result.variants.emplace_back(VariantOutput{name});
        for (size_t trace = 1; trace < traces.size(); ++trace)
            answer.stateErrors.push_back(relativeStateError(traces[trace], reference[trace].array));
    }
    generated.push_back(twin.decode({&prompt, 1}, length, cancelled)[0]);
    addCharacterSteps(result, std::move(generated));
    return result;
}

}  // namespace

DecodeVariant DecodeRequest::twin() const {
    DecodeVariant inFloat32{"twin", {}, twinWeights};
    if (!variants.empty()) inFloat32.policies.framework = variants.front().policies.framework;
    return inFloat32;
}

DecodeRequest makeDecodeRequest(const Project& project) {
    DecodeRequest request{{}, {}, project.weights};
    if (project.tokenizer || hasModules(project.graph)) {
        request.model = tokenModelOf(project);
    } else {
        request.model = textModelOf(project);
    }
    for (const Variant& variant : project.variants)
        request.variants.push_back({variant.name, variant.policies, project.weights});
    return request;
}

DecodeResult decodeAndCompare(const DecodeRequest& request, const std::string& input, int64_t length, Backend& backend,
                              const Cancelled& cancelled, const DecodeProgress& progress) {
    if (std::ssize(composedCharactersOf(input)) > kMaxContinuationLength)
        refuse("the text is past the limit of {} characters.", kMaxContinuationLength);
    return request.unit() == TextUnit::Token ? compareByTokens(request, input, length, backend, cancelled, progress)
                                             : compareByCharacters(request, input, length, backend, cancelled);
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
