#pragma once

#include <array>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "engine/support/error.h"

namespace mantissa {

/// Maps the values of an enumeration to and from their names in files and on the command line.
template <class Enum, size_t N>
struct Names {
    /// What error messages call the enumeration, such as "rounding".
    std::string_view subject;
    std::array<std::pair<Enum, std::string_view>, N> entries;

    std::string of(Enum value) const {
        for (const auto& [candidate, name] : entries) {
            if (candidate == value) return std::string(name);
        }
        throw std::logic_error(fmt::format("a {} has no name", subject));
    }

    std::optional<Enum> find(std::string_view name) const {
        for (const auto& [value, candidate] : entries) {
            if (candidate == name) return value;
        }
        return std::nullopt;
    }

    Enum parse(std::string_view name) const {
        if (const auto value = find(name)) return *value;
        refuse("unsupported {} '{}'. Use one of: {}.", subject, name, joined(all()));
    }

    std::vector<std::string> all() const {
        std::vector<std::string> names;
        names.reserve(N);
        for (const auto& entry : entries) names.emplace_back(entry.second);
        return names;
    }
};

}  // namespace mantissa
