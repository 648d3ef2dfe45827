#include "engine/model/slice_notation.h"

#include <charconv>

#include "engine/support/error.h"

namespace mantissa {
namespace {

std::vector<std::string> split(const std::string& text, char separator) {
    std::vector<std::string> parts(1);
    for (const char letter : text) {
        if (letter == separator) parts.emplace_back();
        if (letter != separator && letter != ' ') parts.back() += letter;
    }
    return parts;
}

}  // namespace

std::vector<Subscript> parseSubscripts(const std::string& key) {
    const auto require = [&](bool holds) {
        if (!holds) refuse("key is '{}', but must be whole numbers, ranges, None or ..., as in ':, -1, 2:5'.", key);
    };
    const auto parseInteger = [&](const std::string& part) -> std::optional<int64_t> {
        if (part.empty()) return std::nullopt;
        int32_t number = 0;
        const auto [end, error] = std::from_chars(part.data(), part.data() + part.size(), number);
        require(error == std::errc() && *end == '\0');
        return number;
    };
    std::vector<Subscript> subscripts;
    for (const std::string& part : split(key, ',')) {
        std::vector<std::string> ends = split(part, ':');
        require(!part.empty() && ends.size() <= 3);
        if (part == "..." || part == "None") {
            subscripts.push_back({part == "None" ? Subscript::Kind::NewAxis : Subscript::Kind::Ellipsis});
        } else {
            const Subscript::Kind kind = ends.size() == 1 ? Subscript::Kind::Index : Subscript::Kind::Range;
            ends.resize(3);
            subscripts.push_back(
                {kind, parseInteger(ends[0]), parseInteger(ends[1]), parseInteger(ends[2]).value_or(1)});
        }
    }
    return subscripts;
}

}  // namespace mantissa
