#pragma once

// Finds a text model's character inputs and output, and sizes them for a vocabulary. Each function throws InputError.

#include "engine/model/lowering.h"
#include "engine/project/data_spec.h"

namespace mantissa {

/// The start and end tokens of a translation.
inline constexpr char32_t kStartOfSentence = U'\t', kEndOfSentence = U'\n';

/// A model input that takes a sequence of characters.
struct CharacterInput {
    std::string name;
    bool oneHot;             // Otherwise the input takes ids.
    bool masked;             // Whether the model masks id 0, or a step of zeros.
    int64_t steps;           // kDynamicSize if dynamic.
    int64_t vocabularySize;  // How many different characters the input can represent.
};

/// The inputs and the output of a text model.
struct TextSignature {
    /// The sentence to translate.
    std::optional<CharacterInput> source{};
    /// The characters before the one to predict. A translator without it writes its whole answer at once.
    std::optional<CharacterInput> history{};
    std::string output{};
    int64_t outputWidth = 0;
    /// The output's time steps: kDynamicSize if dynamic, or 0 for a model that predicts only the character after the
    /// last.
    int64_t outputSteps = 0;
};

TextSignature textSignatureOf(const Graph& graph, DataTask task);

/// Returns the graph with its inputs, embeddings and output layer enlarged where they are too small for the vocabulary.
/// A trained model that would need this is refused.
Graph resizedForVocabulary(Graph graph, const TextSignature& signature, const Vocabulary& vocabulary, bool isTrained);

/// Returns the nodes that the output's time steps come through, from the output back to an input. At each node the path
/// follows the first input that keeps its time steps.
std::vector<const Node*> mainPathOf(const Graph& graph);

}  // namespace mantissa
