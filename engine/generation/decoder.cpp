#include "engine/generation/decoder.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "engine/data/text/text_loader.h"
#include "engine/generation/step_graphs.h"
#include "engine/model/catalogue.h"

namespace mantissa {
namespace {

bool endsInSoftmax(const Graph& graph) {
    for (const Node* const node : mainPathOf(graph)) {
        const auto [className, config] = innermost(*graph.findLayer(node->layer));
        if (hasTrait(className, LayerTrait::OutputsProbabilities) ||
            (config.contains("activation") && config.at("activation") == Value("softmax")))
            return true;
        if (!hasTrait(className, LayerTrait::ActivationOnly)) break;
    }
    return false;
}

std::vector<NamedArray> runInference(Runner& runner, const Batch& batch) {
    runner.resetInference();
    const Runner::Result result = runner.run(Mode::Infer, batch, {.step = 1});
    std::vector<NamedArray> outputs;
    for (const auto& [name, tensor] : result.plan().outputs) outputs.push_back({name, result.read(tensor)});
    return outputs;
}

std::u32string lastCharacters(const std::u32string& characters, int64_t count) {
    return characters.substr(characters.size() - std::min<size_t>(characters.size(), count));
}

}  // namespace

TextModel TextModel::withSourceLength(int64_t characters) const {
    if (!translates() || characters <= vocabulary.sourceLength) return *this;
    if (characters > kMaxSentenceLength) refuse("the sentence is past the limit of {} characters.", kMaxSentenceLength);
    TextModel longer = *this;
    longer.vocabulary.sourceLength = characters;
    longer.graph = resizedForVocabulary(graph, textSignatureOf(graph, DataTask::Translation), longer.vocabulary, true);
    return longer;
}

TextModel textModelOf(const Project& project) {
    TextModel model{project.graph, project.data.vocabulary.value_or(Vocabulary{}), project.data.padLeft,
                    static_cast<uint64_t>(project.training.seed)};
    if (project.data.vocabulary) {
        const TextSignature signature =
            textSignatureOf(model.graph, model.translates() ? DataTask::Translation : DataTask::NextCharacter);
        model.graph = resizedForVocabulary(model.graph, signature, model.vocabulary, !project.weights->empty());
        return model;
    }
    if (dataKindOf(project.data) != DataKind::Text)
        refuse(
            Remedy::ChooseData,
            "this model carries no vocabulary, and has no text to take one from. Train it on sentence pairs or plain "
            "text, or give the text that it was trained on.");
    TextData data = loadText(project, {});
    std::tie(model.graph, model.vocabulary) = std::pair(std::move(data.graph), std::move(data.vocabulary));
    return model;
}

/// The state of one decode() call, with a source and a history for each row.
struct Decoder::DecodeState {
    std::vector<std::u32string> sources, histories;
    size_t consumed = 0;  // How many characters of each history the model has read.
    /// The scores of the last pass, and then its states.
    std::vector<NamedArray> lastOutputs{};
};

Decoder::Decoder(const TextModel& model, const Policies& policies, const Weights& weights, Backend& backend)
    : vectorizer_(model.graph, model.vocabulary, model.padLeft),
      outputsProbabilities_(endsInSoftmax(model.graph)),
      arena_(backend),
      fullRunner_({.graph = model.graph, .seed = model.seed, .tracing = true}, policies, weights, arena_) {
    requireCausal(model.graph, vectorizer_.signature());
    if (const auto steps = makeStepGraphs(model.graph, vectorizer_.signature(), policies)) {
        firstStepRunner_.emplace(Task{.graph = steps->first, .seed = model.seed}, steps->policies, weights, arena_);
        nextStepRunner_.emplace(Task{.graph = steps->next, .seed = model.seed}, steps->policies, weights, arena_);
    }
}

void Decoder::requireValidPrompt(const std::u32string& prompt) const {
    if (prompt.empty()) refuse("the text is empty. Give at least one character.");
    const std::u32string unknown =
        (vectorizer_.signature().source ? vectorizer_.source() : vectorizer_.target()).unknownCharacters(prompt);
    if (!unknown.empty()) refuse("the model was not trained with these characters: {}.", describeCharacters(unknown));
    if (vectorizer_.signature().source && std::ssize(prompt) > vectorizer_.vocabulary().sourceLength)
        refuse("the model reads at most {}.", counted(vectorizer_.vocabulary().sourceLength, "character"));
}

std::pair<Array, int64_t> Decoder::advance(DecodeState& decodeState) {
    if (!firstStepRunner_ || !nextStepRunner_) return advanceByFullPass(decodeState);
    for (; decodeState.consumed < decodeState.histories[0].size(); ++decodeState.consumed) {
        std::vector<std::u32string> characters;
        characters.reserve(decodeState.histories.size());
        for (const std::u32string& history : decodeState.histories)
            characters.push_back(history.substr(decodeState.consumed, 1));
        Batch batch = vectorizer_.inputs(decodeState.sources, characters, 1);
        for (size_t state = 1; state < decodeState.lastOutputs.size(); ++state)
            batch.inputs[decodeState.lastOutputs[state].name] = std::move(decodeState.lastOutputs[state].array);
        decodeState.lastOutputs = runInference(decodeState.consumed == 0 ? *firstStepRunner_ : *nextStepRunner_, batch);
    }
    return {decodeState.lastOutputs[0].array, 0};
}

std::pair<Array, int64_t> Decoder::advanceByFullPass(DecodeState& decodeState) {
    const int64_t window = vectorizer_.vocabulary().targetLength;
    std::vector<std::u32string> recent;
    recent.reserve(decodeState.histories.size());
    for (const std::u32string& history : decodeState.histories) recent.push_back(lastCharacters(history, window));
    if (vectorizer_.signature().history || decodeState.lastOutputs.empty())
        decodeState.lastOutputs = runInference(fullRunner_, vectorizer_.inputs(decodeState.sources, recent, window));
    return {decodeState.lastOutputs[0].array, vectorizer_.signature().outputSteps == 0 ? 0 : std::ssize(recent[0]) - 1};
}

std::vector<float> Decoder::probabilitiesAt(const Array& scores, int64_t row, int64_t step) const {
    const int64_t width = scores.shape.back(), first = row * (scores.size() / scores.rows()) + step * width;
    std::vector<double> values(width);
    for (int64_t i = 0; i < width; ++i) values[i] = scores.at(first + i);
    if (!outputsProbabilities_) {
        const double highest = std::ranges::max(values);
        for (double& value : values) value = std::exp(value - highest);
        const double sum = std::accumulate(values.begin(), values.end(), 0.0);
        for (double& value : values) value /= sum;
    }
    return {values.begin(), values.begin() + std::ssize(vectorizer_.target().characters())};
}

std::vector<GeneratedText> Decoder::decode(std::span<const std::u32string> prompts, int64_t length,
                                           const Cancelled& cancelled) {
    for (const std::u32string& prompt : prompts) requireValidPrompt(prompt);
    const bool translates = vectorizer_.signature().source.has_value();
    const std::u32string& alphabet = vectorizer_.target().characters();
    DecodeState decodeState{{}, {prompts.begin(), prompts.end()}};
    if (translates) {
        decodeState.sources =
            std::exchange(decodeState.histories, std::vector(prompts.size(), std::u32string{kStartOfSentence}));
        length = vectorizer_.vocabulary().targetLength;
    }
    std::vector<GeneratedText> answers(prompts.size());
    const auto isDone = [&](const GeneratedText& answer) {
        return answer.hitNonFinite || (translates && answer.text.ends_with(kEndOfSentence));
    };
    for (int64_t written = 0; written < length && !std::ranges::all_of(answers, isDone); ++written) {
        if (cancelled && cancelled()) refuse("it was cancelled.");
        const auto [scores, step] = advance(decodeState);
        for (int64_t row = 0; GeneratedText & answer : answers) {
            std::vector<float> probabilities = probabilitiesAt(scores, row, step);
            const auto argmax =
                std::max_element(probabilities.begin() + (alphabet[0] == U'\0' ? 1 : 0), probabilities.end());
            const char32_t character =
                decodeState.histories[row++].append(1, alphabet[argmax - probabilities.begin()]).back();
            if (isDone(answer)) continue;
            answer.hitNonFinite =
                !std::ranges::all_of(probabilities, [](float probability) { return std::isfinite(probability); });
            if (answer.hitNonFinite) continue;
            answer.text += character;
            answer.probabilities.push_back(std::move(probabilities));
        }
    }
    return answers;
}

std::vector<NamedArray> Decoder::runTeacherForced(const std::u32string& prompt, const std::u32string& answer) {
    requireValidPrompt(prompt);
    const TextSignature& signature = vectorizer_.signature();
    std::u32string history = (signature.source ? std::u32string{kStartOfSentence} : prompt) + answer;
    if (!answer.empty()) history.pop_back();  // Nothing was predicted from the last character.
    // Only a model that reuses its states can see beyond the window that it was trained on.
    const bool isUnbounded = reusesStates() && signature.history && signature.history->steps == kDynamicSize;
    const int64_t steps = isUnbounded ? std::ssize(history) : vectorizer_.vocabulary().targetLength;
    history.resize(std::min<size_t>(history.size(), steps));
    return runInference(fullRunner_, vectorizer_.inputs({&prompt, signature.source ? 1U : 0U}, {&history, 1}, steps));
}

}  // namespace mantissa
