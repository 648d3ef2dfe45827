#include "engine/data/text/text_loader.h"

#include <algorithm>

namespace mantissa {
namespace {

/// Removes unknown characters, and truncates the sentence to `longest`. Returns false if that changed it.
bool truncateToVocabulary(std::u32string& sentence, const CharacterTokenizer& tokenizer, int64_t longest) {
    const std::u32string unknown = tokenizer.unknownCharacters(sentence);
    const bool fitted = unknown.empty() && std::ssize(sentence) <= longest;
    std::erase_if(sentence, [&](char32_t character) { return unknown.find(character) != std::u32string::npos; });
    sentence.resize(std::min(std::ssize(sentence), longest));
    return fitted;
}

class TextRowBuilder {
public:
    TextRowBuilder(TextVectorizer vectorizer, const std::vector<Objective>& objectives)
        : vectorizer_(std::make_shared<const TextVectorizer>(std::move(vectorizer))) {
        if (objectives.empty()) return;
        loss_ = objectives.front().loss;
        if (!loss_->isCategorical())
            refuse(
                "its targets are characters, so the loss on '{}' must be SparseCategoricalCrossentropy or "
                "CategoricalCrossentropy.",
                objectives.front().output);
    }

    /// Returns rows for teacher forcing: the decoder is given the right answer so far, and predicts the next character.
    LazyRows pairRows(std::vector<SentencePair> pairs, std::vector<std::string>& notices) const {
        const Vocabulary& vocabulary = vectorizer_->vocabulary();
        const int64_t longestTarget = vocabulary.targetLength - 1;
        int64_t misfits = 0;
        const auto isLeftOut = [&](SentencePair& pair) {
            const bool sourceFitted = truncateToVocabulary(pair.source, vectorizer_->source(), vocabulary.sourceLength),
                       targetFitted = truncateToVocabulary(pair.target, vectorizer_->target(), longestTarget);
            misfits += sourceFitted && targetFitted ? 0 : 1;
            return loss_ && !(sourceFitted && targetFitted);  // In inference, every pair gets an answer.
        };
        std::vector<SentencePair> fitting;
        for (SentencePair& pair : pairs) {
            if (!isLeftOut(pair)) fitting.push_back(std::move(pair));
        }
        if (misfits > 0)
            notices.push_back(fmt::format("{} for a length or a character that the model was not trained with: {}.",
                                          loss_ ? "Left out" : "Shortened", counted(misfits, "pair")));
        const auto kept = std::make_shared<const std::vector<SentencePair>>(std::move(fitting));
        return {std::ssize(*kept), [*this, kept](std::span<const int64_t> rows) {
                    std::vector<std::u32string> sources, histories, targets;
                    for (const int64_t row : rows) {
                        const auto& [source, target] = (*kept)[row];
                        sources.push_back(source);
                        targets.push_back(target + kEndOfSentence);
                        // Nothing is predicted after the end token, so a model that masks is not given it.
                        const bool masks = vectorizer_->target().characters().starts_with(U'\0');
                        histories.push_back((kStartOfSentence + (masks ? target : targets.back())).substr(0, window()));
                    }
                    return batchOf(sources, histories, targets);
                }};
    }

    /// Returns windows over plain text. Each character is a target once, unless `stateful` makes the windows adjoin.
    LazyRows windowRows(std::u32string prose, bool stateful, std::vector<std::string>& notices) const {
        if (const std::u32string unknown = vectorizer_->target().unknownCharacters(prose); !unknown.empty()) {
            const CharacterTokenizer unwanted(unknown);
            std::erase_if(
                prose, [&](const char32_t& character) { return unwanted.unknownCharacters({&character, 1}).empty(); });
            notices.push_back(
                fmt::format("Left out, since the model was not trained with them: {}.", describeCharacters(unknown)));
        }
        if (prose.empty()) return {};
        if (std::ssize(prose) <= window())
            refuse(
                "a part of it has only {}, but a window of {} needs more. Use a longer text, a shorter window or "
                "another validation split.",
                counted(std::ssize(prose), "character"), window());
        const int64_t predicted = vectorizer_->signature().outputSteps == 0 ? 1 : window(),
                      stride = stateful ? window() : predicted;
        const auto kept = std::make_shared<const std::u32string>(std::move(prose));
        return {1 + (std::ssize(*kept) - window() - 1) / stride, [=, *this](std::span<const int64_t> rows) {
                    std::vector<std::u32string> histories, targets;
                    for (const int64_t row : rows) {
                        histories.push_back(kept->substr(row * stride, window()));
                        targets.push_back(kept->substr(row * stride + window() + 1 - predicted, predicted));
                    }
                    return batchOf({}, histories, targets);
                }};
    }

private:
    int64_t window() const { return vectorizer_->vocabulary().targetLength; }

    Batch batchOf(std::span<const std::u32string> sources, std::span<const std::u32string> histories,
                  std::span<const std::u32string> targets) const {
        Batch batch = vectorizer_->inputs(sources, histories, window());
        if (loss_) batch.targets[vectorizer_->signature().output] = vectorizer_->targets(targets, *loss_);
        return batch;
    }

    std::shared_ptr<const TextVectorizer> vectorizer_;
    std::optional<LossFunction> loss_;
};

}  // namespace

TextData loadText(const Project& project, const std::vector<Objective>& objectives) {
    const DataSpec& spec = project.data;
    Corpus corpus = readCorpus(spec);
    return within(spec.source(), [&] {
        const bool translates = corpus.task == DataTask::Translation, isTrained = !project.weights->empty();
        const TextSignature signature = textSignatureOf(project.graph, corpus.task);
        Vocabulary vocabulary = isTrained && spec.vocabulary && spec.vocabulary->source.empty() != translates
                                    ? *spec.vocabulary
                                    : buildVocabulary(corpus, spec, signature);
        if (!translates && spec.window > 0) vocabulary.targetLength = spec.window;
        TextData data{resizedForVocabulary(project.graph, signature, vocabulary, isTrained), vocabulary};
        data.notices = corpus.notices;
        if (data.graph != project.graph)
            data.notices.push_back(
                fmt::format("The model's ends are resized for this text: {}{} characters out.",
                            translates ? fmt::format("{} characters in and ", vocabulary.source.size()) : "",
                            vocabulary.target.size()));

        const TextRowBuilder builder({data.graph, vocabulary, spec.padLeft}, objectives);
        data.stateful = !translates && !lowerChecked(data.graph, {}).carried.empty();
        const auto rowsOf = [&](CorpusPart& part) {
            return translates ? builder.pairRows(std::move(part.pairs), data.notices)
                              : builder.windowRows(std::move(part.prose), data.stateful, data.notices);
        };
        data.training = rowsOf(corpus.training);
        data.validation = rowsOf(corpus.validation);
        if (data.training.count == 0)
            refuse(Remedy::ReinitializeWeights,
                   "none of it fits the vocabulary that the model was trained with. Use fresh weights.");
        return data;
    });
}

}  // namespace mantissa
