#include "engine/generation/decoder.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "engine/data/text/text_data.h"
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

std::vector<NamedArray> outputsOf(Runner& runner, const Batch& batch) {
    runner.resetInference();
    const Runner::Result result = runner.run(Mode::Infer, batch, {.step = 1});
    std::vector<NamedArray> outputs;
    for (const auto& [name, tensor] : result.plan().outputs) outputs.push_back({name, result.read(tensor)});
    return outputs;
}

std::u32string lastOf(const std::u32string& characters, int64_t count) {
    return characters.substr(characters.size() - std::min<size_t>(characters.size(), count));
}

}  // namespace

TextModel TextModel::withRoomFor(int64_t characters) const {
    if (!translates() || characters <= vocabulary.sourceLength) return *this;
    if (characters > kMaxSentence) refuse("the sentence is past the limit of {} characters.", kMaxSentence);
    TextModel longer = *this;
    longer.vocabulary.sourceLength = characters;
    longer.graph = grownFor(graph, textEndsOf(graph, DataTask::Translation), longer.vocabulary, true);
    return longer;
}

TextModel textModelOf(const Project& project) {
    TextModel model{project.graph, project.data.vocabulary.value_or(Vocabulary{}), project.data.padLeft,
                    static_cast<uint64_t>(project.training.seed)};
    if (project.data.vocabulary) {
        const TextEnds ends =
            textEndsOf(model.graph, model.translates() ? DataTask::Translation : DataTask::NextCharacter);
        model.graph = grownFor(model.graph, ends, model.vocabulary, !project.weights->empty());
        return model;
    }
    if (kindOf(project.data) != DataKind::Text)
        refuse(
            "this model carries no vocabulary, and has no text to take one from. Train it on sentence pairs or plain "
            "text, or name the text that it was trained on with --data.");
    TextData data = loadText(project, {});
    std::tie(model.graph, model.vocabulary) = std::pair(std::move(data.graph), std::move(data.vocabulary));
    return model;
}

/// The state of one decode() call, with a source and a history for each row.
struct Decoder::Progress {
    std::vector<std::u32string> sources, histories;
    size_t fed = 0;  // How many characters of each history the model has read.
    /// The scores of the last pass, and then its states.
    std::vector<NamedArray> last{};
};

Decoder::Decoder(const TextModel& model, const Policies& policies, const Weights& weights, Backend& backend)
    : coder_(model.graph, model.vocabulary, model.padLeft),
      givesProbabilities_(endsInSoftmax(model.graph)),
      arena_(backend),
      whole_({.graph = model.graph, .seed = model.seed, .tracing = true}, policies, weights, arena_) {
    requireCausal(model.graph, coder_.ends());
    if (const auto steps = stepGraphsOf(model.graph, coder_.ends(), policies)) {
        first_.emplace(Task{.graph = steps->first, .seed = model.seed}, steps->policies, weights, arena_);
        next_.emplace(Task{.graph = steps->next, .seed = model.seed}, steps->policies, weights, arena_);
    }
}

void Decoder::requireKnown(const std::u32string& prompt) const {
    if (prompt.empty()) refuse("the text is empty. Give at least one character.");
    const std::u32string unknown = (coder_.ends().source ? coder_.source() : coder_.target()).lacking(prompt);
    if (!unknown.empty()) refuse("the model was not trained with these characters: {}.", describeCharacters(unknown));
    if (coder_.ends().source && std::ssize(prompt) > coder_.vocabulary().sourceLength)
        refuse("the model reads at most {}.", counted(coder_.vocabulary().sourceLength, "character"));
}

std::pair<Array, int64_t> Decoder::advance(Progress& progress) {
    if (!first_ || !next_) return passOverAll(progress);
    for (; progress.fed < progress.histories[0].size(); ++progress.fed) {
        std::vector<std::u32string> characters;
        characters.reserve(progress.histories.size());
        for (const std::u32string& history : progress.histories) characters.push_back(history.substr(progress.fed, 1));
        Batch batch = coder_.inputs(progress.sources, characters, 1);
        for (size_t state = 1; state < progress.last.size(); ++state)
            batch.inputs[progress.last[state].name] = std::move(progress.last[state].array);
        progress.last = outputsOf(progress.fed == 0 ? *first_ : *next_, batch);
    }
    return {progress.last[0].array, 0};
}

std::pair<Array, int64_t> Decoder::passOverAll(Progress& progress) {
    const int64_t window = coder_.vocabulary().targetLength;
    std::vector<std::u32string> recent;
    recent.reserve(progress.histories.size());
    for (const std::u32string& history : progress.histories) recent.push_back(lastOf(history, window));
    if (coder_.ends().history || progress.last.empty())
        progress.last = outputsOf(whole_, coder_.inputs(progress.sources, recent, window));
    return {progress.last[0].array, coder_.ends().outputSteps == 0 ? 0 : std::ssize(recent[0]) - 1};
}

std::vector<float> Decoder::probabilitiesAt(const Array& scores, int64_t row, int64_t step) const {
    const int64_t width = scores.shape.back(), first = row * (scores.size() / scores.rows()) + step * width;
    std::vector<double> values(width);
    for (int64_t i = 0; i < width; ++i) values[i] = scores.at(first + i);
    if (!givesProbabilities_) {
        const double highest = std::ranges::max(values);
        for (double& value : values) value = std::exp(value - highest);
        const double sum = std::accumulate(values.begin(), values.end(), 0.0);
        for (double& value : values) value /= sum;
    }
    return {values.begin(), values.begin() + std::ssize(coder_.target().characters())};
}

std::vector<Decoded> Decoder::decode(std::span<const std::u32string> prompts, int64_t length,
                                     const Cancelled& cancelled) {
    for (const std::u32string& prompt : prompts) requireKnown(prompt);
    const bool translates = coder_.ends().source.has_value();
    const std::u32string& alphabet = coder_.target().characters();
    Progress progress{{}, {prompts.begin(), prompts.end()}};
    if (translates) {
        progress.sources =
            std::exchange(progress.histories, std::vector(prompts.size(), std::u32string{kStartOfSentence}));
        length = coder_.vocabulary().targetLength;
    }
    std::vector<Decoded> answers(prompts.size());
    const auto isDone = [&](const Decoded& answer) {
        return answer.broke || (translates && answer.text.ends_with(kEndOfSentence));
    };
    for (int64_t written = 0; written < length && !std::ranges::all_of(answers, isDone); ++written) {
        if (cancelled && cancelled()) refuse("it was cancelled.");
        const auto [scores, step] = advance(progress);
        for (int64_t row = 0; Decoded & answer : answers) {
            std::vector<float> chances = probabilitiesAt(scores, row, step);
            const auto likeliest = std::max_element(chances.begin() + (alphabet[0] == U'\0' ? 1 : 0), chances.end());
            const char32_t character =
                progress.histories[row++].append(1, alphabet[likeliest - chances.begin()]).back();
            if (isDone(answer)) continue;
            answer.broke = !std::ranges::all_of(chances, [](float chance) { return std::isfinite(chance); });
            if (answer.broke) continue;
            answer.text += character;
            answer.probabilities.push_back(std::move(chances));
        }
    }
    return answers;
}

std::vector<NamedArray> Decoder::wholePass(const std::u32string& prompt, const std::u32string& answer) {
    requireKnown(prompt);
    const TextEnds& ends = coder_.ends();
    std::u32string history = (ends.source ? std::u32string{kStartOfSentence} : prompt) + answer;
    if (!answer.empty()) history.pop_back();  // Nothing was predicted from the last character.
    // Only a model that feeds its states back can see beyond the window that it was trained on.
    const bool isUnbounded = feedsStatesBack() && ends.history && ends.history->steps == kOpenSize;
    const int64_t steps = isUnbounded ? std::ssize(history) : coder_.vocabulary().targetLength;
    history.resize(std::min<size_t>(history.size(), steps));
    return outputsOf(whole_, coder_.inputs({&prompt, ends.source ? 1U : 0U}, {&history, 1}, steps));
}

}  // namespace mantissa
