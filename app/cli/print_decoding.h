#pragma once

#include "engine/generation/decode_comparison.h"

namespace mantissa::cli {

/// Prints the text that each variant and the twin generated from one prompt, and marks where each first differs from
/// the twin.
void printDecoding(const DecodeResult& result, bool json);

/// Translates the validation pairs of `data`, or all its pairs if none is held out, and prints how many each variant
/// and the twin get exactly right.
void printExactMatchScores(DecodeRequest request, const DataSpec& data, Backend& backend, bool json);

}  // namespace mantissa::cli
