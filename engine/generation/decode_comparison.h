#pragma once

// Decodes one prompt under each variant and under the float32 twin, and compares the outputs. Each function throws
// InputError.

#include "engine/generation/decoder.h"

namespace mantissa {

/// The default and the limit for how many characters are generated after a prompt.
inline constexpr int64_t kDefaultContinuationLength = 200, kMaxContinuationLength = 10'000;

/// The policies and weights that one variant decodes with.
struct DecodeVariant {
    std::string name;
    Policies policies;
    std::shared_ptr<const Weights> weights;
};

/// A text model, and the variants to compare on it.
struct DecodeRequest {
    TextModel model;
    std::vector<DecodeVariant> variants;
    /// The weights that the twin runs in float32.
    std::shared_ptr<const Weights> twinWeights;

    /// The twin runs in float32, under the first variant's framework.
    DecodeVariant twin() const;
};

/// Returns a request in which every variant, and the twin, uses the project's weights.
DecodeRequest makeDecodeRequest(const Project& project);

/// The first position at which a variant and the twin choose different characters.
struct FirstMismatch {
    struct Choice {
        char32_t character;
        double underVariant, underTwin;  // The character's probability under each.
    };

    size_t position;
    Choice variantChoice, twinChoice;
};

/// Returns text such as "At character 4 it gives 'e' 0.412 and 'a' 0.405; the twin gives 'e' 0.397 and 'a' 0.409."
std::string describe(const FirstMismatch& firstMismatch);

/// The relative error of one layer's state at each time step, ‖state − state in float32‖ / ‖state in float32‖, with the
/// same weights and characters.
struct StateError {
    std::string layer;
    std::vector<double> byStep;
};

/// What one variant, or the twin, decoded.
struct VariantOutput {
    std::string name;
    GeneratedText decoded;
    std::optional<FirstMismatch> firstMismatch{};
    std::vector<StateError> stateErrors{};
};

/// The outputs of the twin and of every variant for one prompt.
struct DecodeResult {
    std::u32string prompt;
    bool isTranslation;
    bool reusedStates;        // See Decoder::reusesStates().
    std::u32string alphabet;  // The characters that each step's probabilities refer to.
    VariantOutput twin;
    std::vector<VariantOutput> variants{};
    std::string notice{};

    /// Returns the decoded text without its kEndOfSentence.
    std::u32string textOf(const VariantOutput& answer) const;
};

/// Translates `input`, or continues it for `length` characters, under the twin and under each variant.
DecodeResult decodeAndCompare(const DecodeRequest& request, const std::string& input, int64_t length, Backend& backend,
                              const Cancelled& cancelled = {});

/// Counts the sentences that the variant translates without a single wrong character. A sentence that is too long, or
/// has an unknown character, counts as wrong.
int64_t countExactMatches(const TextModel& model, const DecodeVariant& variant, std::span<const SentencePair> pairs,
                          Backend& backend);

}  // namespace mantissa
