#pragma once

#include <span>
#include <unordered_map>

#include "engine/data/text/corpus.h"
#include "engine/data/text/text_model.h"
#include "engine/ops/math/loss.h"
#include "engine/training/batches.h"

namespace mantissa {

class Alphabet {
public:
    explicit Alphabet(std::u32string characters);

    const std::u32string& characters() const { return characters_; }
    /// Those in `text` that it lacks, each once.
    std::u32string lacking(std::u32string_view text) const;
    /// Of [texts, steps], padded. Each text must be known, and short enough.
    Array ids(std::span<const std::u32string> texts, int64_t steps, bool padLeft = false) const;
    /// With a last axis of `width`. Masked padding becomes all zeros.
    Array oneHot(const Array& ids, int64_t width) const;

private:
    bool masks() const { return characters_.starts_with(U'\0'); }

    std::u32string characters_;
    std::unordered_map<char32_t, int32_t> ids_;
};

/// "é, ␣ and 3 more"
std::string describeCharacters(std::u32string_view characters);

/// All the characters of a corpus, in Unicode's order, and room for its longest sentences. Throws InputError.
Vocabulary vocabularyOf(const Corpus& corpus, const DataSpec& spec, const TextEnds& ends);

/// Turns text into the arrays that one model takes.
class TextCoder {
public:
    /// The model has been grown for the vocabulary. Throws InputError.
    TextCoder(const Graph& graph, const Vocabulary& vocabulary, bool padLeft);

    const TextEnds& ends() const { return ends_; }
    const Vocabulary& vocabulary() const { return vocabulary_; }
    const Alphabet& source() const { return source_; }
    const Alphabet& target() const { return target_; }

    /// The model's inputs. The histories are padded to `steps`.
    Batch inputs(std::span<const std::u32string> sources, std::span<const std::u32string> histories,
                 int64_t steps) const;
    Array targets(std::span<const std::u32string> texts, const LossFunction& loss) const;

private:
    Vocabulary vocabulary_;
    TextEnds ends_;
    Alphabet source_, target_;
    bool padLeft_;
};

}  // namespace mantissa
