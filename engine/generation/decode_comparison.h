#pragma once

// Several copies of a text model, each given the same text. Each function throws InputError.

#include "engine/generation/decoder.h"

namespace mantissa {

inline constexpr int64_t kUsualContinuation = 200, kMaxContinuation = 10'000;

struct DecodeVariant {
    std::string name;
    Policies policies;
    std::shared_ptr<const Weights> weights;
};

struct DecodeRequest {
    TextModel model;
    std::vector<DecodeVariant> variants;
    /// Those that it runs in float32.
    std::shared_ptr<const Weights> twinWeights;
};

/// The project's weights under each of its variants, and for the twin.
DecodeRequest decodeRequestOf(const Project& project);

/// The first place where a variant and the twin choose differently.
struct FirstMismatch {
    struct Choice {
        char32_t character;
        double underVariant, underTwin;  // Its probability.
    };

    size_t place;
    Choice variants, twins;
};

/// "At character 4 it gives 'e' 0.412 and 'a' 0.405; the twin gives 'e' 0.397 and 'a' 0.409."
std::string describe(const FirstMismatch& firstMismatch);

/// At each time step, ‖state − state in float32‖ / ‖state in float32‖, from the same weights and characters.
struct StateError {
    std::string layer;
    std::vector<double> byStep;
};

struct Answer {
    std::string name;
    Format format;  // That which its policy is known by.
    Decoded decoded;
    std::optional<FirstMismatch> firstMismatch{};
    std::vector<StateError> stateErrors{};
};

struct DecodeResult {
    std::u32string prompt;
    bool isTranslation;
    bool fedStatesBack;
    std::u32string alphabet;  // That of each step's probabilities.
    Answer twin;
    std::vector<Answer> variants{};
    std::string notice{};

    /// Without the mark that ends a sentence.
    std::u32string textOf(const Answer& answer) const;
};

DecodeResult decodeAndCompare(const DecodeRequest& decodeRequest, const std::string& typed, int64_t length,
                              Backend& backend, const Cancelled& cancelled = {});

/// How many of the sentences it translates without a single wrong character. One that it cannot read counts as wrong.
int64_t countExact(const TextModel& model, const DecodeVariant& decodeVariant, std::span<const SentencePair> pairs,
                   Backend& backend);

}  // namespace mantissa
