#pragma once

// A project's key "tokenizer", and the file that it names. Each function throws InputError.

#include "engine/io/json.h"
#include "engine/project/tokenizer_spec.h"

namespace mantissa {

inline constexpr size_t kMaxTokenizerBytes = size_t{64} << 20U;

/// Paths are relative to `folder`.
TokenizerSpec readTokenizerSpec(const JsonCursor& json, const Path& folder);
Config writeTokenizerSpec(const TokenizerSpec& spec, const Path& folder);

/// Returns the file's bytes, once they are known to be those that the project was made with.
std::string readTokenizerFile(const TokenizerSpec& spec);

}  // namespace mantissa
