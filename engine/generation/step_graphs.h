#pragma once

#include "engine/data/text/text_model.h"

namespace mantissa {

/// A training graph, cut down to take one character at a time. Each gives its scores and then its states.
struct StepGraphs {
    /// For the first character. It runs any encoder.
    Graph first;
    /// For each later one. It has an input for each state, called as that output is, in float32 or wider.
    Graph next;
    /// The given ones, with _infer settled as it is in the whole graph.
    Policies policies;
};

/// Empty unless the recurrent states are all that one step passes to the next. `ends` has a history.
std::optional<StepGraphs> stepGraphsOf(const Graph& graph, const TextEnds& ends, const Policies& policies);

/// Throws an InputError for a layer that lets a step see the characters after it, which do not exist while decoding.
void requireCausal(const Graph& graph, const TextEnds& ends);

}  // namespace mantissa
