#pragma once

// What each variant and the float32 twin wrote for one prompt, by characters or by tokens.

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "engine/ops/array.h"

namespace mantissa {

/// What a model writes at each step.
enum class TextUnit { Character, Token };

/// The first step at which a variant and the twin choose differently.
struct FirstMismatch {
    struct Choice {
        int32_t id;
        std::string label;
        double underVariant, underTwin;  // Its probability under each.
    };

    size_t position;
    Choice variantChoice, twinChoice;
    TextUnit unit;
};

/// Returns text such as "At character 4 it gives 'e' 0.412 and 'a' 0.405; the twin gives 'e' 0.397 and 'a' 0.409."
std::string describe(const FirstMismatch& firstMismatch);

/// The relative error of one layer's state at each time step, ‖state − state in float32‖ / ‖state in float32‖, with the
/// same weights and text.
struct StateError {
    std::string layer;
    std::vector<double> byStep;
};

/// Both arrays are [1, steps, width].
StateError relativeStateError(const NamedArray& trace, const Array& reference);

/// What one variant, or the twin, decoded.
struct VariantOutput {
    struct Step {
        int32_t id;
        /// Where the step's part of `text` ends. That part is empty for a special token, for the end of a translation,
        /// and for a token that holds only the first bytes of a character.
        size_t end;
    };

    std::string name;
    std::u32string text{};
    std::vector<Step> steps{};
    /// Whether decoding stopped because the scores were not finite.
    bool hitNonFinite = false;
    std::optional<FirstMismatch> firstMismatch{};
    std::vector<StateError> stateErrors{};

    /// Adds a step, after which the whole text is `whole`.
    void addStep(int32_t id, std::u32string whole);
    std::u32string textOfStep(size_t step) const;
    std::vector<int32_t> ids() const;
};

/// One of the likeliest characters or tokens at some step.
struct StepCandidate {
    std::string label;
    /// Under each variant, and then under the twin. Empty for one that had stopped by then.
    std::vector<std::optional<double>> probabilities;
};

/// The outputs of the twin and of every variant for one prompt.
struct DecodeResult {
    std::u32string prompt;
    bool isTranslation;
    TextUnit unit;
    bool reusedStates = false;  // See Decoder::reusesStates().
    VariantOutput twin{"twin"};
    std::vector<VariantOutput> variants{};
    std::vector<std::vector<StepCandidate>> candidates{};  // By step, the likeliest first.
    /// The alphabet of a model that writes characters, by id.
    std::u32string alphabet{};
    std::string notice{};
    bool isComplete = true;  // False while more steps are to come.

    /// Returns a variant's output, or after the last of those the twin's.
    VariantOutput& output(size_t index) { return index < variants.size() ? variants[index] : twin; }
    const VariantOutput& output(size_t index) const { return index < variants.size() ? variants[index] : twin; }

    /// Adds the candidates of the next step and any first mismatch there, once the outputs have that step. Each output
    /// has a probability for each id, or none if it has stopped.
    void compareStep(std::span<const std::vector<float>> probabilities,
                     const std::function<std::string(int32_t)>& labelOf);
};

}  // namespace mantissa
