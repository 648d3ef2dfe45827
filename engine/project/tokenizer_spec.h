#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "engine/support/path.h"

namespace mantissa {

/// What a language model from PyTorch needs to generate text: its Hugging Face tokenizer, and the settings of its
/// generation_config.
struct TokenizerSpec {
    Path path{};  // A tokenizer.json file.
    /// The file's SHA-256 in hexadecimal, so that another model's tokenizer is not taken for it. Empty accepts any.
    std::string sha256{};
    /// The ids with which the decoder of an encoder-decoder model starts.
    std::vector<int64_t> decoderStartIds{};
    std::vector<int64_t> eosIds{};
    /// The longest sequence that the model takes, in tokens. 0 means no limit.
    int64_t maxPositions = 0;
    /// False for a model that sees the whole text at once, as BERT does.
    bool generates = true;
    /// A text for the Decode page to begin with.
    std::string samplePrompt{};

    bool operator==(const TokenizerSpec&) const = default;
};

}  // namespace mantissa
