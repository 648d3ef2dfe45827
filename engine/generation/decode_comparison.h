#pragma once

// Decodes one prompt under each variant and under the float32 twin, and compares the outputs. Each function throws
// InputError.

#include "engine/generation/decode_result.h"
#include "engine/generation/decoder.h"
#include "engine/generation/token_decoder.h"

namespace mantissa {

/// The limit on a prompt's characters, and on the characters or tokens that are generated after it.
inline constexpr int64_t kMaxContinuationLength = 10'000;

constexpr int64_t defaultContinuationLength(TextUnit unit) {
    return unit == TextUnit::Token ? 32 : 200;
}

/// The policies and weights that one variant decodes with.
struct DecodeVariant {
    std::string name;
    Policies policies;
    std::shared_ptr<const Weights> weights;
};

/// A text model, and the variants to compare on it.
struct DecodeRequest {
    std::variant<TextModel, TokenModel> model;
    std::vector<DecodeVariant> variants;
    /// The weights that the twin runs in float32.
    std::shared_ptr<const Weights> twinWeights;

    TextUnit unit() const { return std::holds_alternative<TokenModel>(model) ? TextUnit::Token : TextUnit::Character; }
    /// The twin runs in float32, under the first variant's framework.
    DecodeVariant twin() const;
};

/// Returns a request in which every variant, and the twin, uses the project's weights.
DecodeRequest makeDecodeRequest(const Project& project);

/// Receives the result so far.
using DecodeProgress = std::function<void(const DecodeResult&)>;

/// Translates `input`, or continues it, under the twin and under each variant. `length` limits the characters of a
/// continuation, or the tokens of any answer. Only decoding by tokens is slow enough to report its `progress`.
DecodeResult decodeAndCompare(const DecodeRequest& request, const std::string& input, int64_t length, Backend& backend,
                              const Cancelled& cancelled = {}, const DecodeProgress& progress = {});

/// Counts the sentences that the variant translates without a single wrong character. A sentence that is too long, or
/// has an unknown character, counts as wrong.
int64_t countExactMatches(const TextModel& model, const DecodeVariant& variant, std::span<const SentencePair> pairs,
                          Backend& backend);

}  // namespace mantissa
