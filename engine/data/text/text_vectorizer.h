#pragma once

#include <span>
#include <unordered_map>

#include "engine/data/text/corpus.h"
#include "engine/data/text/text_signature.h"
#include "engine/plan/loss_function.h"
#include "engine/training/batches.h"

namespace mantissa {

/// Maps characters to token ids. A character's id is its index in `characters`.
class CharacterTokenizer {
public:
    explicit CharacterTokenizer(std::u32string characters);

    const std::u32string& characters() const { return characters_; }
    /// Returns the characters of `text` that are out of the vocabulary, each once.
    std::u32string unknownCharacters(std::u32string_view text) const;
    /// Returns padded ids of shape [texts, steps]. Each text must have only known characters, and at most `steps` of
    /// them.
    Array ids(std::span<const std::u32string> texts, int64_t steps, bool padLeft = false) const;
    /// One-hot encodes ids along a new last axis of size `width`. Masked padding becomes all zeros.
    Array oneHot(const Array& ids, int64_t width) const;

private:
    bool masks() const { return characters_.starts_with(U'\0'); }

    std::u32string characters_;
    std::unordered_map<char32_t, int32_t> ids_;
};

/// Lists characters for a message, as in "é, ␣ and 3 more".
std::string describeCharacters(std::u32string_view characters);

/// Returns the corpus's characters in code-point order, with lengths that fit its longest sentences. Throws InputError.
Vocabulary buildVocabulary(const Corpus& corpus, const DataSpec& spec, const TextSignature& signature);

/// Turns text into the arrays that one model takes.
class TextVectorizer {
public:
    /// `graph` must already be resized for the vocabulary. Throws InputError.
    TextVectorizer(const Graph& graph, const Vocabulary& vocabulary, bool padLeft);

    const TextSignature& signature() const { return signature_; }
    const Vocabulary& vocabulary() const { return vocabulary_; }
    const CharacterTokenizer& source() const { return source_; }
    const CharacterTokenizer& target() const { return target_; }

    /// Returns the model's inputs. `histories` are the characters before those to predict, and are padded to `steps`.
    Batch inputs(std::span<const std::u32string> sources, std::span<const std::u32string> histories,
                 int64_t steps) const;
    Array targets(std::span<const std::u32string> texts, const LossFunction& loss) const;

private:
    Vocabulary vocabulary_;
    TextSignature signature_;
    CharacterTokenizer source_, target_;
    bool padLeft_;
};

}  // namespace mantissa
