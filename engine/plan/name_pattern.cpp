#include "engine/plan/name_pattern.h"

#include <utility>

#include "engine/support/error.h"

namespace mantissa {

class NamePattern::Parser {
public:
    /// A piece of the automaton, with one way in and one way out.
    struct Piece {
        size_t first, last;
    };

    Parser(std::string_view pattern, std::vector<State>& states) : rest_(pattern), states_(states) {}

    Piece whole() {
        const Piece piece = alternatives();
        if (!rest_.empty()) refuse("it closes a bracket that was never opened.");
        return piece;
    }

private:
    using Letters = std::bitset<256>;

    static Letters between(unsigned char low, unsigned char high) {
        Letters letters;
        for (size_t letter = low; letter <= high; ++letter) letters.set(letter);
        return letters;
    }

    bool takes(std::string_view text) {
        const bool isNext = rest_.starts_with(text);
        if (isNext) rest_.remove_prefix(text.size());
        return isNext;
    }

    char take() {
        if (rest_.empty()) refuse("it ends too soon.");
        const char letter = rest_.front();
        rest_.remove_prefix(1);
        return letter;
    }

    Piece add(State::Kind kind = State::Kind::Empty, const Letters& letters = {}) {
        states_.push_back({kind, letters, {states_.size() + 1}});
        states_.emplace_back();
        return {states_.size() - 2, states_.size() - 1};
    }

    void link(size_t from, size_t to) { states_[from].next.push_back(to); }

    Piece alternatives() {
        const Piece either{add().last, add().last};
        do {
            size_t last = either.first;
            while (!rest_.empty() && rest_.front() != '|' && rest_.front() != ')') {
                const Piece next = repeated();
                link(std::exchange(last, next.last), next.first);
            }
            link(last, either.last);
        } while (takes("|"));
        return either;
    }

    Piece repeated() {
        const Piece inner = atom();
        if (rest_.find_first_of("*+?") != 0) return inner;
        const char quantifier = take();
        takes("?");  // A lazy quantifier matches the same names.
        const Piece outer{add().last, add().last};
        link(outer.first, inner.first);
        link(inner.last, outer.last);
        if (quantifier != '+') link(outer.first, outer.last);
        if (quantifier != '?') link(inner.last, inner.first);
        return outer;
    }

    Piece atom() {
        if (takes("(?:") || takes("(")) {
            const Piece group = alternatives();
            if (!takes(")")) refuse("it leaves a bracket open.");
            return group;
        }
        if (takes("^")) return add(State::Kind::AtStart);
        if (takes("$")) return add(State::Kind::AtEnd);
        if (takes(".")) return add(State::Kind::Letter, ~Letters());
        if (takes("[")) return add(State::Kind::Letter, letterClass());
        if (rest_.find_first_of("*+?{") == 0) refuse("its '{}' is not supported there.", rest_.front());
        return add(State::Kind::Letter, letterOrEscape());
    }

    Letters letterClass() {
        const bool negates = takes("^");
        Letters letters;
        do {
            if (rest_.size() < 3 || rest_[0] == '\\' || rest_[1] != '-' || rest_[2] == ']') {
                letters |= letterOrEscape();
                if (rest_.starts_with("-") && !rest_.starts_with("-]")) refuse("one of its ranges is not supported.");
                continue;
            }
            const Letters range = between(rest_[0], rest_[2]);
            if (range.none() || rest_[2] == '\\') refuse("one of its ranges is not supported.");
            letters |= range;
            rest_.remove_prefix(3);
        } while (!takes("]"));
        return negates ? ~letters : letters;
    }

    Letters letterOrEscape() {
        const bool escapes = takes("\\");
        const char letter = take();
        const Letters digits = between('0', '9'), alphanumeric = digits | between('a', 'z') | between('A', 'Z');
        if (!escapes || (between(letter, letter) & alphanumeric).none()) return between(letter, letter);
        const Letters word = alphanumeric | between('_', '_');
        if (letter == 'd' || letter == 'D') return letter == 'd' ? digits : ~digits;
        if (letter == 'w' || letter == 'W') return letter == 'w' ? word : ~word;
        refuse("its '\\{}' is not supported.", letter);
    }

    std::string_view rest_;
    std::vector<State>& states_;
};

NamePattern::NamePattern(const std::string& pattern) {
    constexpr size_t kMaxLength = 500;  // It also bounds the parser's recursion.
    if (pattern.size() > kMaxLength) refuse("a pattern is longer than the limit of {} characters.", kMaxLength);
    const Parser::Piece piece =
        within(fmt::format("the pattern '{}'", pattern), [&] { return Parser(pattern, states_).whole(); });
    first_ = piece.first;
    last_ = piece.last;
}

bool NamePattern::occursIn(const std::string& name) const {
    std::vector<size_t> open;
    for (size_t position = 0; position <= name.size(); ++position) {
        open.push_back(first_);
        std::vector<bool> seen(states_.size());
        std::vector<size_t> following;
        while (!open.empty()) {
            const size_t index = open.back();
            open.pop_back();
            if (index == last_) return true;
            if (seen[index]) continue;
            seen[index] = true;
            const auto& [kind, letters, next] = states_[index];
            const bool isAtEnd = position == name.size();
            if (kind == State::Kind::Letter) {
                if (!isAtEnd && letters[static_cast<unsigned char>(name[position])]) following.push_back(next.front());
            } else if (kind == State::Kind::Empty || (kind == State::Kind::AtStart ? position == 0 : isAtEnd)) {
                open.insert(open.end(), next.begin(), next.end());
            }
        }
        open = std::move(following);
    }
    return false;
}

}  // namespace mantissa
