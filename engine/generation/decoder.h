#pragma once

// Each function throws InputError.

#include "engine/data/data_files.h"
#include "engine/data/text/text_coder.h"
#include "engine/project/project.h"
#include "engine/training/runner.h"

namespace mantissa {

/// What it takes to talk to a model, apart from weights and policies.
struct TextModel {
    Graph graph;
    Vocabulary vocabulary;
    bool padLeft = false;
    uint64_t seed = 0;

    bool translates() const { return !vocabulary.source.empty(); }
    /// Able to read sentences of so many characters.
    TextModel withRoomFor(int64_t characters) const;
};

/// With the vocabulary that the project carries, or else that of its data.
TextModel textModelOf(const Project& project);

struct Decoded {
    /// A translation that is complete ends with kEndOfSentence.
    std::u32string text{};
    /// At each step, the probability of each character of the target alphabet.
    std::vector<std::vector<float>> probabilities{};
    /// Whether it stopped at scores that were not finite.
    bool broke = false;
};

/// Writes one character after another, always the likeliest.
class Decoder {
public:
    Decoder(const TextModel& model, const Policies& policies, const Weights& weights, Backend& backend);

    /// Whether each character takes one step from the states before it. Else it takes a pass over all that is written.
    bool feedsStatesBack() const { return first_.has_value(); }

    /// Translates each prompt, or goes on from it for `length` characters, in which case all must be equally long.
    std::vector<Decoded> decode(std::span<const std::u32string> prompts, int64_t length,
                                const Cancelled& cancelled = {});

    /// One pass, as in training, over a prompt and an answer to it: the model's output, and then its traces.
    std::vector<NamedArray> wholePass(const std::u32string& prompt, const std::u32string& answer);
    /// Of that output, at one step.
    std::vector<float> probabilitiesAt(const Array& scores, int64_t row, int64_t step) const;

private:
    struct Progress;

    void requireKnown(const std::u32string& prompt) const;
    /// The scores, and the step of them that is for the next character.
    std::pair<Array, int64_t> advance(Progress& progress);
    std::pair<Array, int64_t> passOverAll(Progress& progress);

    TextCoder coder_;
    bool givesProbabilities_;
    Arena arena_;
    Runner whole_;
    std::optional<Runner> first_, next_;
};

}  // namespace mantissa
