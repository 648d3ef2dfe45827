#include "engine/data/text/text_vectorizer.h"

#include <algorithm>
#include <unordered_set>

#include "engine/io/unicode.h"

namespace mantissa {
namespace {

constexpr int64_t kDefaultTextWindow = 64;

using Characters = std::unordered_set<char32_t>;

std::u32string sortedWithPadding(Characters characters, const std::optional<CharacterInput>& input) {
    characters.insert(input && input->masked ? U'\0' : U' ');
    if (characters.size() > kMaxVocabularySize)
        refuse("it is past the limit of {} different characters.", kMaxVocabularySize);
    std::u32string sorted(characters.begin(), characters.end());
    std::ranges::sort(sorted);
    return sorted;
}

}  // namespace

CharacterTokenizer::CharacterTokenizer(std::u32string characters) : characters_(std::move(characters)) {
    for (int32_t id = 0; const char32_t character : characters_) ids_[character] = id++;
}

std::u32string CharacterTokenizer::unknownCharacters(std::u32string_view text) const {
    std::u32string unknown;
    Characters seen;
    for (const char32_t character : text) {
        if (!ids_.contains(character) && seen.insert(character).second) unknown += character;
    }
    return unknown;
}

Array CharacterTokenizer::ids(std::span<const std::u32string> texts, int64_t steps, bool padLeft) const {
    std::vector<int32_t> all(texts.size() * steps, masks() ? 0 : ids_.at(U' '));
    for (auto row = all.begin(); const std::u32string& text : texts) {
        std::ranges::transform(text, row + (padLeft ? steps - std::ssize(text) : 0),
                               [&](char32_t character) { return ids_.at(character); });
        row += steps;
    }
    return {{std::ssize(texts), steps}, std::move(all)};
}

Array CharacterTokenizer::oneHot(const Array& ids, int64_t width) const {
    Shape shape = ids.shape;
    shape.push_back(width);
    requireWithinLimits(shape);
    std::vector<uint8_t> encoded(elementCount(shape));
    for (int64_t position = 0; const int32_t id : std::get<std::vector<int32_t>>(ids.values))
        encoded[position++ * width + id] = id > 0 || !masks() ? 1 : 0;
    return {shape, std::move(encoded)};
}

std::string describeCharacters(std::u32string_view characters) {
    std::vector<std::string> forms(characters.size());
    std::ranges::transform(characters, forms.begin(), visibleForm);
    return shortList(forms);
}

Vocabulary buildVocabulary(const Corpus& corpus, const DataSpec& spec, const TextSignature& signature) {
    Vocabulary vocabulary;
    Characters source, target;
    for (const CorpusPart* const part : {&corpus.training, &corpus.validation}) {
        target.insert(part->prose.begin(), part->prose.end());
        for (const SentencePair& pair : part->pairs) {
            source.insert(pair.source.begin(), pair.source.end());
            target.insert(pair.target.begin(), pair.target.end());
            vocabulary.sourceLength = std::max(vocabulary.sourceLength, std::ssize(pair.source));
            // Leave room for the start and end tokens, as Keras's seq2seq example does. Its accuracy counts the same
            // padding.
            vocabulary.targetLength =
                std::max(vocabulary.targetLength, std::ssize(pair.target) + (signature.history ? 2 : 1));
        }
    }
    const int64_t steps = signature.history ? signature.history->steps : signature.outputSteps;
    if (corpus.task == DataTask::Translation) {
        target.insert({kStartOfSentence, kEndOfSentence});
        vocabulary.source = sortedWithPadding(source, signature.source);
        vocabulary.sourceLength = std::max(vocabulary.sourceLength, signature.source ? signature.source->steps : 0);
        vocabulary.targetLength = std::max(vocabulary.targetLength, steps);
    } else {
        vocabulary.targetLength = spec.window > 0 ? spec.window : steps > 0 ? steps : kDefaultTextWindow;
    }
    vocabulary.target = sortedWithPadding(target, signature.history);
    return vocabulary;
}

TextVectorizer::TextVectorizer(const Graph& graph, const Vocabulary& vocabulary, bool padLeft)
    : vocabulary_(vocabulary),
      signature_(textSignatureOf(graph, vocabulary.source.empty() ? DataTask::NextCharacter : DataTask::Translation)),
      source_(vocabulary.source),
      target_(vocabulary.target),
      padLeft_(padLeft) {
    InputShapes sizes;
    for (const auto& [input, steps] :
         {std::pair(signature_.source, vocabulary.sourceLength), {signature_.history, vocabulary.targetLength}}) {
        if (input) sizes[input->name] = input->oneHot ? Shape{steps, input->vocabularySize} : Shape{steps};
    }
    const LoweredModel model = lowerChecked(graph, sizes, {}, {});
    const Shape output = model.program.shape(model.outputs[0].tensor);
    const Shape needed = signature_.outputSteps == 0 ? Shape{1, std::ssize(vocabulary.target)}
                                                     : Shape{1, vocabulary.targetLength, std::ssize(vocabulary.target)};
    if (output.back() < needed.back() || (signature_.outputSteps != 0 && output[1] != needed[1]))
        refuse("the output '{}' is {}, but this text needs {}.", signature_.output, describeBatched(output),
               describeBatched(needed));
}

Batch TextVectorizer::inputs(std::span<const std::u32string> sources, std::span<const std::u32string> histories,
                             int64_t steps) const {
    Batch batch{std::max(std::ssize(sources), std::ssize(histories))};
    const auto setInput = [&](const CharacterInput& input, const CharacterTokenizer& tokenizer, Array ids) {
        batch.inputs[input.name] = input.oneHot ? tokenizer.oneHot(ids, input.vocabularySize) : std::move(ids);
    };
    if (signature_.source)
        setInput(*signature_.source, source_, source_.ids(sources, vocabulary_.sourceLength, padLeft_));
    // A model that predicts only after its last step is padded on the left, so that the last character comes there.
    if (signature_.history)
        setInput(*signature_.history, target_, target_.ids(histories, steps, signature_.outputSteps == 0));
    return batch;
}

Array TextVectorizer::targets(std::span<const std::u32string> texts, const LossFunction& loss) const {
    Array ids = target_.ids(texts, signature_.outputSteps == 0 ? 1 : vocabulary_.targetLength);
    if (signature_.outputSteps == 0) ids.shape.pop_back();
    return loss.isSparse() ? ids : target_.oneHot(ids, signature_.outputWidth);
}

}  // namespace mantissa
