#pragma once

// A layer whose setting "tied_to" names another layer's variable reads that in place of its own first one.

#include <functional>

#include "engine/model/lowering.h"

namespace mantissa {

inline constexpr const char* kTiedTo = "tied_to";

/// The value of the setting: "LAYER/WEIGHT", with ".T" at the end if the reader sees its axes reversed.
struct Tie {
    std::string layer, weight;
    bool transposed = false;

    static Tie parse(std::string text);
    std::string variable() const { return layer + '/' + weight; }
};

/// Returns the tie of the layer, or of the one that it wraps.
std::optional<Tie> tieOf(const Layer& layer);
/// Returns whether a layer is tied to one of this layer's variables.
bool isTiedTo(const Graph& graph, const std::string& owner);
/// Moves a tie to the layer that `renamed` gives for its present one. An empty name removes the tie.
void retie(Layer& layer, const std::function<std::string(const std::string&)>& renamed);

/// One reading of a tied variable: a cast, whose input is filled in when every layer has declared its variables.
struct TiedRead {
    std::string reader;
    Tie tie;
    size_t instruction;
};

/// Makes the cast read its variable. Throws InputError.
void resolveTiedRead(const TiedRead& read, LoweredModel& model);

}  // namespace mantissa
