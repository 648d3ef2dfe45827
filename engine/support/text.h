#pragma once

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <iterator>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace mantissa {

/// Joins the items with a separator: "a, b, c".
template <class Range>
std::string joined(const Range& items, std::string_view separator = ", ") {
    std::string result;
    bool first = true;
    for (const auto& item : items) {
        if (!std::exchange(first, false)) result += separator;
        result += fmt::format("{}", item);
    }
    return result;
}

/// Joins the first few items, to keep a message short: "a, b and 40 more", or "nothing".
template <class Range>
std::string shortList(const Range& items) {
    constexpr size_t kMaxShown = 12;
    const size_t count = std::size(items), shown = std::min(count, kMaxShown);
    if (count == 0) return "nothing";
    const std::vector<std::string> first(std::begin(items), std::next(std::begin(items), shown));
    return joined(first) + (count > shown ? fmt::format(" and {} more", count - shown) : "");
}

/// Returns a count with its noun in the singular or plural: "1 step", "2 steps".
inline std::string counted(int64_t count, std::string_view noun) {
    return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

/// Returns text such as "1.5 MB".
inline std::string describeBytes(double bytes) {
    constexpr std::array kUnits{"B", "kB", "MB", "GB", "TB"};
    size_t unit = 0;
    for (; bytes >= 999.5 && unit + 1 < kUnits.size(); ++unit) bytes /= 1000;
    return fmt::format("{:.3g} {}", bytes, kUnits.at(unit));
}

}  // namespace mantissa
