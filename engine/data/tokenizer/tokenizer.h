#pragma once

#include <memory>
#include <span>

#include "engine/project/tokenizer_spec.h"

namespace mantissa {

namespace tokenization {
struct Pipeline;
}

using TokenIds = std::vector<int32_t>;

/// A Hugging Face tokenizer, which gives the ids and the text that the `tokenizers` library does. All text is UTF-8.
class Tokenizer {
public:
    /// Reads the content of a tokenizer.json. Throws an InputError that names any part of it which is not supported.
    explicit Tokenizer(std::string_view json);
    /// Throws an InputError that names the file.
    static Tokenizer load(const TokenizerSpec& spec);

    /// Returns the ids of the text, between any special tokens that the post-processor adds. Throws InputError.
    TokenIds encode(std::string_view text) const;
    /// Returns the text without its special tokens, as skip_special_tokens=True does.
    std::u32string decode(std::span<const int32_t> ids) const;
    /// Returns one token for display, such as "␣the" or "</s>".
    std::string label(int32_t id) const;

private:
    std::shared_ptr<const tokenization::Pipeline> pipeline_;
};

}  // namespace mantissa
