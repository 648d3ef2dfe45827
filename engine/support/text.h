#pragma once

#include <iterator>
#include <locale>
#include <sstream>
#include <string>
#include <string_view>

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

}  // namespace mantissa
