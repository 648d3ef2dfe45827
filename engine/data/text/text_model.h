#pragma once

// How a model takes and gives characters. Each function throws InputError.

#include "engine/model/lowering.h"
#include "engine/project/data_spec.h"

namespace mantissa {

/// What a translation is started with, and what ends it.
inline constexpr char32_t kStartOfSentence = U'\t', kEndOfSentence = U'\n';

struct CharacterInput {
    std::string name;
    bool oneHot;    // Else it takes ids.
    bool masked;    // Whether the model hides id 0, or a step of zeros.
    int64_t steps;  // Or kOpenSize.
    int64_t room;   // For so many different characters.
};

struct TextEnds {
    /// The sentence to translate.
    std::optional<CharacterInput> source{};
    /// The characters before the one to predict. A translator without it writes its whole answer at once.
    std::optional<CharacterInput> history{};
    std::string output{};
    int64_t outputWidth = 0;
    /// Or kOpenSize; or 0 for a model that predicts only the character after the last.
    int64_t outputSteps = 0;
};

TextEnds textEndsOf(const Graph& graph, DataTask task);

/// With the layers that are too small for the vocabulary made large enough. Trained layers cannot grow.
Graph grownFor(Graph graph, const TextEnds& ends, const Vocabulary& vocabulary, bool isTrained);

/// The nodes from the output back to an input, through the first input of each that keeps its time steps.
std::vector<const Node*> mainPathOf(const Graph& graph);

}  // namespace mantissa
