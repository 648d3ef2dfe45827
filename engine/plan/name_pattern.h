#pragma once

#include <bitset>
#include <string>
#include <vector>

namespace mantissa {

/// A regular expression for the names of variables, which matches as Python's re.search() does. It has characters,
/// classes, anchors, groups, alternatives and the quantifiers * + and ?. It never backtracks, so a match takes time in
/// proportion to the length of the name times that of the pattern.
class NamePattern {
public:
    /// Throws InputError for a pattern that is malformed or too long, or that uses anything else.
    explicit NamePattern(const std::string& pattern);

    bool occursIn(const std::string& name) const;

private:
    class Parser;

    /// A state of Thompson's automaton. A Letter moves on by consuming one of `letters`. The others consume nothing.
    struct State {
        enum class Kind { Empty, Letter, AtStart, AtEnd };
        Kind kind = Kind::Empty;
        std::bitset<256> letters{};
        std::vector<size_t> next{};
    };

    std::vector<State> states_;
    size_t first_ = 0, last_ = 0;
};

}  // namespace mantissa
