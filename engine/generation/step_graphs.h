#pragma once

#include "engine/data/text/text_signature.h"

namespace mantissa {

/// The training graph, rewritten to take one character at a time. Both graphs output the scores and then the recurrent
/// states.
struct StepGraphs {
    /// The graph for the first character. It runs the encoder, if there is one.
    Graph first;
    /// The graph for each later character. It has an input for each state, in float32 or wider, and named like that
    /// state's output.
    Graph next;
    /// The variant's policies, with _infer resolved as it is in the whole graph.
    Policies policies;
};

/// Returns nothing unless the model has a history input, and its recurrent states are all that passes between steps.
std::optional<StepGraphs> makeStepGraphs(const Graph& graph, const TextSignature& signature, const Policies& policies);

/// Throws an InputError for a layer that lets a step see the characters after it, which do not exist while decoding.
void requireCausal(const Graph& graph, const TextSignature& signature);

}  // namespace mantissa
