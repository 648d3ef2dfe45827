#pragma once

// Parses Python's indexing and slicing notation, which is the "key" setting of a GetItem layer.

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace mantissa {

/// One comma-separated part of Python's x[:, -1, 2:5, ..., None].
struct Subscript {
    enum class Kind { Index, Range, Ellipsis, NewAxis };

    Kind kind;
    std::optional<int64_t> start{}, stop{};  // An Index is held in `start`.
    int64_t step = 1;
};

/// Parses the text between the brackets. Throws InputError.
std::vector<Subscript> parseSubscripts(const std::string& key);

}  // namespace mantissa
