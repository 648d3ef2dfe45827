#pragma once

#include "engine/generation/decode_comparison.h"

namespace mantissa {

/// decodeAndCompare() for a TokenModel.
DecodeResult compareByTokens(const DecodeRequest& request, const std::string& input, int64_t length, Backend& backend,
                             const Cancelled& cancelled, const DecodeProgress& progress);

}  // namespace mantissa
