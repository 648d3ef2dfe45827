#pragma once

#include <cstdint>
#include <iterator>
#include <locale>
#include <sstream>
#include <string>
#include <string_view>
#include <vector>

namespace mantissa {

/// Joins anything streamable into one string, whatever the user's locale.
template <class... Parts>
std::string text(const Parts&... parts) {
    std::ostringstream stream;
    stream.imbue(std::locale::classic());
    (stream << ... << parts);
    return stream.str();
}

/// "a, b, c"
template <class Range>
std::string joined(const Range& items, std::string_view separator = ", ") {
    std::string result;
    bool first = true;
    for (const auto& item : items) {
        result += text(first ? "" : separator, item);
        first = false;
    }
    return result;
}

/// For messages: "a, b and 40 more", or "nothing".
template <class Range>
std::string someOf(const Range& items) {
    constexpr size_t kMostShown = 12;
    const size_t count = std::size(items), shown = count < kMostShown ? count : kMostShown;
    if (count == 0) return "nothing";
    const std::vector<std::string> first(std::begin(items), std::next(std::begin(items), shown));
    return joined(first) + (count > shown ? text(" and ", count - shown, " more") : "");
}

/// "1 step", "2 steps"
inline std::string counted(int64_t count, std::string_view noun) {
    return text(count, ' ', noun, count == 1 ? "" : "s");
}

}  // namespace mantissa
