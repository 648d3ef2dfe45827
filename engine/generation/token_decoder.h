#pragma once

// Greedy decoding of a language model from PyTorch, by tokens. Each function throws InputError.

#include "engine/data/tokenizer/tokenizer.h"
#include "engine/project/project.h"
#include "engine/training/runner.h"

namespace mantissa {

/// A causal or an encoder-decoder model whose arguments have the names that `transformers` gives them.
struct TokenModel {
    /// Its first output is the logits, and the rest are the results of its attention modules.
    Graph graph;
    TokenizerSpec tokenizer;
    bool hasEncoder = false;
    /// The most tokens that the encoder reads, and that the decoder holds.
    int64_t maxSourceLength = 0, maxLength = 0;
    int64_t vocabularySize = 0;
};

/// Whether the model is an encoder-decoder, which answers a text and does not continue it.
bool hasTokenEncoder(const Graph& graph);
/// Refuses a model that cannot generate text, and says why.
TokenModel tokenModelOf(const Project& project);

/// Runs a TokenModel under one set of policies. An export has no key-value cache, so a pass reads all the tokens.
class TokenDecoder {
public:
    /// `source` is what any encoder reads. Keeps references to `model` and `arena`.
    TokenDecoder(const TokenModel& model, TokenIds source, const Policies& policies, const Weights& weights,
                 Arena& arena);

    /// Each length needs a plan of its own, so a pass is padded to a multiple of this.
    static constexpr int64_t kLengthStep = 8;

    /// Returns the logits of the token that follows `ids`. If `guess` goes on from `ids`, it serves as the padding, and
    /// later calls need no pass for as long as it proves right.
    std::vector<float> nextLogits(const TokenIds& ids, const TokenIds& guess = {});
    /// Returns the results of the attention modules and then the logits, each as [1, tokens, width].
    std::vector<NamedArray> trace(const TokenIds& ids);

private:
    Runner::Result run(const TokenIds& ids);
    /// Runs the model on `ids`, and keeps the logits from the position `first` on.
    void readLogits(TokenIds ids, int64_t first);

    const TokenModel& model_;
    TokenIds source_;
    Runner runner_;
    TokenIds lastIds_;                              // Those of the last pass.
    std::map<int64_t, std::vector<float>> logits_;  // From that pass, by position.
};

}  // namespace mantissa
