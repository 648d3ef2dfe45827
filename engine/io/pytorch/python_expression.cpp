#include "engine/io/pytorch/python_expression.h"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "engine/model/aten/size_expression.h"
#include "engine/support/error.h"

namespace mantissa {
namespace {

/// Returns the name of a function of SymPy, PyTorch or math in a size expression. "+" also serves for a conversion.
std::string sizeFunctionFor(const std::string& qualified) {
    static const std::map<std::string, std::string> names{{"Add", "+"},
                                                          {"Integer", "+"},
                                                          {"Float", "+"},
                                                          {"ToFloat", "+"},
                                                          {"Identity", "+"},
                                                          {"float", "+"},
                                                          {"sym_float", "+"},
                                                          {"Mul", "*"},
                                                          {"Rational", "/"},
                                                          {"IntTrueDiv", "/"},
                                                          {"FloatTrueDiv", "/"},
                                                          {"FloorDiv", "//"},
                                                          {"CleanDiv", "//"},
                                                          {"Mod", "%"},
                                                          {"PythonMod", "%"},
                                                          {"Pow", "**"},
                                                          {"FloatPow", "**"},
                                                          {"PowByNatural", "**"},
                                                          {"Max", "max"},
                                                          {"Min", "min"},
                                                          {"Abs", "abs"},
                                                          {"FloorToInt", "floor"},
                                                          {"CeilToInt", "ceil"},
                                                          {"ceiling", "ceil"},
                                                          {"TruncToInt", "trunc"},
                                                          {"TruncToFloat", "trunc"},
                                                          {"int", "trunc"},
                                                          {"RoundToInt", "round"},
                                                          {"OpaqueUnaryFn_sqrt", "sqrt"},
                                                          {"_sym_sqrt", "sqrt"},
                                                          {"OpaqueUnaryFn_log2", "log2"},
                                                          {"Equality", "=="},
                                                          {"Unequality", "!="},
                                                          {"StrictLessThan", "<"},
                                                          {"LessThan", "<="},
                                                          {"StrictGreaterThan", ">"},
                                                          {"GreaterThan", ">="},
                                                          {"And", "and"},
                                                          {"Or", "or"},
                                                          {"Not", "not"}};
    const std::string name = qualified.substr(qualified.rfind('.') + 1);
    return names.contains(name) ? names.at(name) : name;
}

/// A recursive-descent parser. It throws InputError.
class SizeParser {
public:
    SizeParser(std::string_view text, const SizeNames& names) : rest_(text), names_(names) {}

    Value parse() {
        Value whole = binary(0);
        if (!take("") || !rest_.empty()) fail();
        return whole;
    }

private:
    [[noreturn]] static void fail() { refuse("this is not a size."); }

    bool take(std::string_view token) {
        rest_.remove_prefix(std::min(rest_.find_first_not_of(' '), rest_.size()));
        if (!rest_.starts_with(token)) return false;
        rest_.remove_prefix(token.size());
        return true;
    }

    void expect(std::string_view token) {
        if (!take(token)) fail();
    }

    std::string takeUntil(size_t end) {
        std::string taken(rest_.substr(0, end));
        rest_.remove_prefix(taken.size());
        return taken;
    }

    Value call(Value::List items) {
        constexpr int kMaxCalls = 60;  // The expression is saved as JSON, whose depth is limited.
        if (++calls_ > kMaxCalls || !isSizeFunction(items.front().as<std::string>())) fail();
        return items;
    }

    Value binary(size_t level) {
        static const std::vector<std::vector<std::string>> levels{
            {"or"}, {"and"}, {"==", "!=", "<=", ">=", "<", ">"}, {"+", "-"}, {"//", "*", "/", "%"}};
        constexpr size_t kComparisons = 2;
        if (level == levels.size()) return unary();
        if (level == kComparisons && take("not ")) return call({"not", nested(level)});
        Value left = binary(level + 1), previous;
        for (;;) {
            const auto found =
                std::ranges::find_if(levels[level], [&](const std::string& token) { return take(token); });
            if (found == levels[level].end()) return left;
            Value right = binary(level + 1);
            // a <= b <= c compares b twice.
            left =
                previous.isNull() ? call({*found, left, right}) : call({"and", left, call({*found, previous, right})});
            if (level == kComparisons) previous = std::move(right);
        }
    }

    Value nested(size_t level = 0) {
        constexpr int kMaxDepth = 60;
        if (++depth_ > kMaxDepth) fail();
        Value inner = binary(level);
        --depth_;
        return inner;
    }

    Value unary() {
        constexpr size_t kOperand = 5;
        if (take("-")) return call({"-", 0, nested(kOperand)});
        Value base = atom();
        return take("**") ? call({"**", base, nested(kOperand)}) : base;
    }

    double number() {
        double value = 0;
        take("");
        const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), value);
        if (error != std::errc() || !std::isfinite(value)) fail();
        rest_.remove_prefix(end - rest_.data());
        return value;
    }

    std::string quoted() {
        expect("'");
        std::string text = takeUntil(rest_.find('\''));
        expect("'");
        return text;
    }

    Value atom() {
        if (take("(")) {
            Value inner = nested();
            expect(")");
            return inner;
        }
        if (!rest_.empty() && std::isdigit(static_cast<unsigned char>(rest_.front())) != 0) return number();
        if (rest_.starts_with("L[")) return known(inputSize());
        const std::string name = takeUntil(rest_.find('('));
        expect("(");
        if (name == "Symbol" || name == "Float" || name == "Integer") {
            const std::string text = name == "Integer" ? takeUntil(rest_.find(')')) : quoted();
            takeUntil(rest_.find(')'));  // Assumptions, or a precision.
            expect(")");
            return name == "Symbol" ? known(names_.ofSymbol(text)) : SizeParser(text, names_).number();
        }
        Value::List items{sizeFunctionFor(name), nested()};
        while (take(",")) items.push_back(nested());
        expect(")");
        return call(std::move(items));
    }

    Value inputSize() {
        std::vector<std::string> keys;
        for (expect("L"); take("["); expect("]"))
            keys.push_back(rest_.starts_with('\'') ? quoted() : fmt::format("{}", number()));
        expect(".size()[");
        const double axis = number();
        expect("]");
        return names_.ofInput && axis >= 0 && axis < kMaxRank ? names_.ofInput(keys, static_cast<int64_t>(axis))
                                                              : Value();
    }

    static Value known(Value value) {
        if (value.isNull()) fail();
        return value;
    }

    std::string_view rest_;
    const SizeNames& names_;
    int calls_ = 0, depth_ = 0;
};

}  // namespace

Value parseSizeExpression(std::string_view text, const SizeNames& names) {
    constexpr size_t kMaxLength = 4096;
    Value parsed;
    if (text.size() <= kMaxLength) whyRefused([&] { parsed = SizeParser(text, names).parse(); });
    return parsed;
}

}  // namespace mantissa
