#pragma once

// Greedy decoding of a character-level text model. Each function throws InputError.

#include "engine/data/array_loader.h"
#include "engine/data/text/text_vectorizer.h"
#include "engine/project/project.h"
#include "engine/training/runner.h"

namespace mantissa {

/// A text model's graph and vocabulary: all that decoding needs, apart from weights and policies.
struct TextModel {
    Graph graph;
    Vocabulary vocabulary;
    bool padLeft = false;
    uint64_t seed = 0;

    bool translates() const { return !vocabulary.source.empty(); }
    /// Returns a copy whose input takes source sentences of at least this many characters.
    TextModel withSourceLength(int64_t characters) const;
};

/// Returns the project's model, with the vocabulary that the project carries, or else one built from its data.
TextModel textModelOf(const Project& project);

/// The characters generated for one prompt.
struct GeneratedText {
    /// A translation that is complete ends with kEndOfSentence.
    std::u32string text{};
    /// At each step, the probability of each character of the target alphabet.
    std::vector<std::vector<float>> probabilities{};
    /// Whether decoding stopped because the scores were not finite.
    bool hitNonFinite = false;
};

/// Generates text one character at a time, always taking the likeliest (greedy decoding).
class Decoder {
public:
    Decoder(const TextModel& model, const Policies& policies, const Weights& weights, Backend& backend);

    /// Whether each character costs one step from the previous recurrent states. Otherwise it costs a pass over all the
    /// text so far.
    bool reusesStates() const { return firstStepRunner_.has_value(); }

    /// Translates each prompt, or continues each for `length` characters. Prompts to continue must all be equally long.
    std::vector<GeneratedText> decode(std::span<const std::u32string> prompts, int64_t length,
                                      const Cancelled& cancelled = {});

    /// Runs one teacher-forced pass, as in training, over a prompt and an answer. Returns the model's output, and then
    /// its traces.
    std::vector<NamedArray> runTeacherForced(const std::u32string& prompt, const std::u32string& answer);
    /// Returns the probability of each target character at one row and step of the model's output.
    std::vector<float> probabilitiesAt(const Array& scores, int64_t row, int64_t step) const;

private:
    struct DecodeState;

    void requireValidPrompt(const std::u32string& prompt) const;
    /// Runs the model on the text so far. Returns its scores, and the step of the scores that predicts the next
    /// character.
    std::pair<Array, int64_t> advance(DecodeState& decodeState);
    /// As advance(), for a model that cannot reuse its states: it reads the last window of the text again.
    std::pair<Array, int64_t> advanceByFullPass(DecodeState& decodeState);

    TextVectorizer vectorizer_;
    bool outputsProbabilities_;
    Arena arena_;
    Runner fullRunner_;
    std::optional<Runner> firstStepRunner_, nextStepRunner_;  // These run the StepGraphs, if the model has any.
};

}  // namespace mantissa
