#include "engine/model/aten/aten_call.h"

#include <algorithm>
#include <cmath>

#include "engine/model/modules.h"
#include "engine/model/primitives/primitive.h"
#include "engine/support/error.h"

namespace mantissa {
namespace {

int64_t wholeNumber(double number, const std::string& name) {
    if (number != std::trunc(number)) refuse("its {} is {}, but must be a whole number.", name, number);
    constexpr auto kLargest = static_cast<double>(kMaxElements);
    return static_cast<int64_t>(std::clamp(number, -kLargest, kLargest));
}

Value::List itemsOf(const Value& value) {
    if (value.isNull()) return {};
    return value.is<Value::List>() ? value.as<Value::List>() : Value::List{value};
}

}  // namespace

const Value& AtenCall::argument(const std::string& name) const {
    static const Value none;
    read_.insert(name);
    const auto found = arguments_.find(name);
    return found == arguments_.end() ? none : found->second;
}

AtenTensor AtenCall::tensorOf(const Value& reference, const std::string& name) const {
    if (!isTensorReference(reference)) refuse("its {} is {}, but must be a tensor.", name, reference.describe());
    return scope.find(reference.as<std::string>());
}

AtenTensor AtenCall::castOnRead(const AtenTensor& x) const {
    return castsTo && x.isReal() && x.type().format != kFloat64 ? x.castLike(typeOf(*castsTo)) : x;
}

AtenTensors AtenCall::tensors(const std::string& name) const {
    AtenTensors all;
    for (const Value& item : itemsOf(argument(name))) all.push_back(castOnRead(tensorOf(item, name)));
    if (all.empty()) refuse("its {} is empty.", name);
    return all;
}

std::vector<std::optional<AtenTensor>> AtenCall::optionalTensors(const std::string& name) const {
    std::vector<std::optional<AtenTensor>> all;
    for (const Value& item : itemsOf(argument(name)))
        all.push_back(item.isNull() ? std::nullopt : std::optional(tensorOf(item, name)));
    return all;
}

TensorId AtenCall::optionalVector(const std::string& name, int64_t size) const {
    if (!has(name)) return kNoTensor;
    const AtenTensor x = tensor(name);
    if (!x.isReal() || x.count() != size)
        refuse("its {} is {}, but must be {} floats.", name, describe(x.shape()), size);
    return x.dense().view({size}).id();
}

Variable& AtenCall::variable(const std::string& name) const {
    return scope.variable(text(name));
}

AtenOperand AtenCall::numberOf(const Value& value, const std::string& name) const {
    static const std::map<std::string, double> named{{"inf", INFINITY},
                                                     {"-inf", -INFINITY},
                                                     {"nan", NAN},
                                                     {"max", kFloat32.largest()},
                                                     {"-max", -kFloat32.largest()}};
    if (value.is<bool>()) return {.number = value.as<bool>() ? 1.0 : 0.0, .isInteger = true};
    if (value.isNumber()) return {.number = value.number(), .isInteger = value.is<int64_t>()};
    if (value.is<std::string>() && named.contains(value.as<std::string>()))
        return {.number = named.at(value.as<std::string>()), .isExtreme = value.as<std::string>().ends_with("max")};
    if (!value.is<Config>() || value.as<Config>().size() != 1)
        refuse("its {} is {}, but must be a number.", name, value.describe());
    const auto& [kind, expression] = *value.as<Config>().begin();
    return {.number = evaluateSize(expression, scope.shapeOf), .isInteger = kind == "int"};
}

AtenOperand AtenCall::operand(const std::string& name) const {
    return isTensorReference(argument(name)) ? AtenOperand{tensor(name)} : numberOf(argument(name), name);
}

double AtenCall::real(const std::string& name, std::optional<double> byDefault) const {
    return !has(name) && byDefault ? *byDefault : numberOf(argument(name), name).number;
}

int64_t AtenCall::integer(const std::string& name, std::optional<int64_t> byDefault) const {
    return !has(name) && byDefault ? *byDefault : wholeNumber(real(name), name);
}

std::string AtenCall::text(const std::string& name, const std::string& byDefault) const {
    const Value& value = argument(name);
    if (value.isNull()) return byDefault;
    if (!value.is<std::string>()) refuse("its {} is {}, but must be text.", name, value.describe());
    return value.as<std::string>();
}

std::vector<double> AtenCall::reals(const std::string& name) const {
    std::vector<double> all;
    for (const Value& item : itemsOf(argument(name))) all.push_back(numberOf(item, name).number);
    return all;
}

Shape AtenCall::integers(const std::string& name) const {
    Shape all;
    for (const double number : reals(name)) all.push_back(wholeNumber(number, name));
    return all;
}

size_t AtenCall::axis(const std::string& name, size_t rank, std::optional<int64_t> byDefault) const {
    return normalizedAxis(integer(name, byDefault), rank, name);
}

AxisList AtenCall::axes(const std::string& name, size_t rank) const {
    AxisList all;
    for (const int64_t each : integers(name)) {
        all.push_back(normalizedAxis(each, rank, name));
        if (std::ranges::count(all, all.back()) > 1) refuse("its {} names axis {} twice.", name, all.back());
    }
    return all;
}

std::optional<TensorType> AtenCall::dtype() const {
    if (has("like")) return uncastTensor("like").type();
    if (!has("dtype")) return std::nullopt;
    const std::string name = text("dtype");
    if (name == kIntegerDtypeName) return TensorType::integers({});
    return typeOf(name == kModelDtypeName ? scope.modelFormat : Format::parse(name));
}

std::set<Format> AtenCall::formats() const {
    std::set<Format> found;
    for (const std::string& reference : tensorReferencesIn(arguments_)) {
        if (const AtenTensor x = scope.find(reference); x.isReal()) found.insert(x.type().format);
    }
    return found;
}

void AtenCall::requireAllRead() const {
    for (const auto& [name, value] : arguments_) {
        if (!value.isNull() && !read_.contains(name)) refuse("its argument {} is not supported.", name);
    }
}

AtenOperation single(std::function<AtenTensor(AtenCall&)> lower, bool needsOneFormat) {
    return {[lower = std::move(lower)](AtenCall& call) { return AtenTensors{lower(call)}; }, needsOneFormat};
}

const AtenOperations& atenOperations() {
    static const AtenOperations table = [] {
        AtenOperations all;
        for (const auto rows :
             {atenUnary, atenBinary, atenActivations, atenFactories, atenLayout, atenIndexing, atenReductions,
              atenProducts, atenWindows, atenResampling, atenNormalization, atenRecurrent, atenLosses})
            all.merge(rows());
        return all;
    }();
    return table;
}

void labelAsMasks(Program& program, TensorId first) {
    for (TensorId id = first; id < program.tensors().size(); ++id) {
        if (program.owner(id) == id) program.setLabel(id, {.isMeasured = false, .isMask = true});
    }
}

}  // namespace mantissa
