#include "engine/model/aten/size_expression.h"

#include <algorithm>
#include <cmath>
#include <span>

#include "engine/support/error.h"
#include "engine/support/text.h"

namespace mantissa {
namespace {

/// A function of one argument ignores its second. One of two is folded over any more.
const std::map<std::string, double (*)(double, double)>& sizeFunctions() {
    static const std::map<std::string, double (*)(double, double)> functions{
        {"+", [](double a, double b) { return a + b; }},
        {"-", [](double a, double b) { return a - b; }},
        {"*", [](double a, double b) { return a * b; }},
        {"/", [](double a, double b) { return a / b; }},
        {"//", [](double a, double b) { return std::floor(a / b); }},
        {"%", [](double a, double b) { return a - b * std::floor(a / b); }},
        {"**", [](double a, double b) { return std::pow(a, b); }},
        {"max", [](double a, double b) { return std::max(a, b); }},
        {"min", [](double a, double b) { return std::min(a, b); }},
        {"==", [](double a, double b) { return a == b ? 1.0 : 0.0; }},
        {"!=", [](double a, double b) { return a != b ? 1.0 : 0.0; }},
        {"<", [](double a, double b) { return a < b ? 1.0 : 0.0; }},
        {"<=", [](double a, double b) { return a <= b ? 1.0 : 0.0; }},
        {">", [](double a, double b) { return a > b ? 1.0 : 0.0; }},
        {">=", [](double a, double b) { return a >= b ? 1.0 : 0.0; }},
        {"and", [](double a, double b) { return a == 0 ? a : b; }},
        {"or", [](double a, double b) { return a == 0 ? b : a; }},
        {"not", [](double a, double) { return a == 0 ? 1.0 : 0.0; }},
        {"abs", [](double a, double) { return std::abs(a); }},
        {"floor", [](double a, double) { return std::floor(a); }},
        {"ceil", [](double a, double) { return std::ceil(a); }},
        {"trunc", [](double a, double) { return std::trunc(a); }},
        {"round", [](double a, double) { return std::rint(a); }},
        {"sqrt", [](double a, double) { return std::sqrt(a); }},
        {"log2", [](double a, double) { return std::log2(a); }},
    };
    return functions;
}

}  // namespace

bool isSizeFunction(const std::string& name) {
    return sizeFunctions().contains(name);
}

double evaluateSize(const Value& expression, const InputShapeLookup& shapeOf) {
    if (expression.isNumber()) return expression.number();
    const auto* const items = std::get_if<Value::List>(&expression.held());
    const bool isCall = items != nullptr && items->size() > 1 && items->front().is<std::string>();
    const std::string name = isCall ? items->front().as<std::string>() : "";
    if (name == "size" && items->size() == 3 && (*items)[1].is<std::string>() && (*items)[2].is<int64_t>())
        return static_cast<double>(shapeOf((*items)[1].as<std::string>()).at((*items)[2].as<int64_t>()));
    if (!isSizeFunction(name)) refuse("{} is not a size.", expression.describe());
    const auto function = sizeFunctions().at(name);
    double result = evaluateSize((*items)[1], shapeOf);
    if (items->size() == 2) return function(result, 0);
    for (size_t i = 2; i < items->size(); ++i) result = function(result, evaluateSize((*items)[i], shapeOf));
    return result;
}

bool readsSizeOf(const Value& value, const std::string& input) {
    const auto reads = [&](const Value& part) { return readsSizeOf(part, input); };
    if (value.is<Config>()) return std::ranges::any_of(value.as<Config>(), reads, &Config::value_type::second);
    if (!value.is<Value::List>()) return false;
    const auto& items = value.as<Value::List>();
    return (items.size() == 3 && items[0] == Value("size") && items[1] == Value(input)) ||
           std::ranges::any_of(items, reads);
}

std::string describeSize(const Value& expression) {
    if (expression.isNumber()) return fmt::format("{}", expression.number());
    const auto& items = expression.as<Value::List>();
    const auto& name = items.front().as<std::string>();
    if (name == "size") return fmt::format("{}.size({})", items[1].as<std::string>(), items[2].number());
    std::vector<std::string> parts;
    for (const Value& item : std::span(items).subspan(1)) {
        const bool isPlain = item.isNumber() || item.as<Value::List>().front() == Value("size");
        parts.push_back(isPlain ? describeSize(item) : '(' + describeSize(item) + ')');
    }
    return parts.size() == 1 || name == "max" || name == "min" ? fmt::format("{}({})", name, joined(parts))
                                                               : joined(parts, ' ' + name + ' ');
}

}  // namespace mantissa
