#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace mantissa {

/// One of the parts of Python's x[:, -1, 2:5, ..., None].
struct Subscript {
    enum class Kind { Index, Range, Ellipsis, NewAxis };

    Kind kind;
    std::optional<int64_t> start{}, stop{};  // An index is a start.
    int64_t step = 1;
};

/// Reads what stands between the brackets. Throws InputError.
std::vector<Subscript> parseSubscripts(const std::string& key);

}  // namespace mantissa
