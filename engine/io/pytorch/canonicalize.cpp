#include <QRegularExpression>
#include <numeric>

#include "engine/io/pytorch/exported_program.h"
#include "engine/io/pytorch/upcast_readers.h"
#include "engine/model/primitives/primitive.h"
#include "engine/support/error.h"

namespace mantissa {
namespace {

using Words = std::set<std::string>;

/// Other names of one operation.
std::string usualNameOf(const std::string& name) {
    static const std::map<std::string, std::string> names{{"multiply", "mul"},
                                                          {"subtract", "sub"},
                                                          {"divide", "div"},
                                                          {"true_divide", "div"},
                                                          {"negative", "neg"},
                                                          {"absolute", "abs"},
                                                          {"sgn", "sign"},
                                                          {"fix", "trunc"},
                                                          {"greater", "gt"},
                                                          {"greater_equal", "ge"},
                                                          {"less", "lt"},
                                                          {"less_equal", "le"},
                                                          {"not_equal", "ne"},
                                                          {"clip", "clamp"},
                                                          {"clamp_min", "clamp"},
                                                          {"clamp_max", "clamp"},
                                                          {"special_erf", "erf"},
                                                          {"special_expit", "sigmoid"},
                                                          {"special_softmax", "softmax"},
                                                          {"special_log_softmax", "log_softmax"},
                                                          {"special_logsumexp", "logsumexp"},
                                                          {"linalg_matmul", "matmul"},
                                                          {"concat", "cat"},
                                                          {"concatenate", "cat"},
                                                          {"constant_pad_nd", "pad"},
                                                          {"nll_loss_nd", "nll_loss"},
                                                          {"nll_loss2d", "nll_loss"},
                                                          {"_to_copy", "to"},
                                                          {"type_as", "to"},
                                                          {"lift_fresh_copy", "clone"},
                                                          {"_unsafe_index", "index"},
                                                          {"ger", "outer"},
                                                          {"swapaxes", "transpose"},
                                                          {"swapdims", "transpose"},
                                                          {"moveaxis", "movedim"},
                                                          {"__iand__", "bitwise_and_"},
                                                          {"__ior__", "bitwise_or_"},
                                                          {"__and__", "bitwise_and"},
                                                          {"__or__", "bitwise_or"},
                                                          {"__xor__", "bitwise_xor"}};
    return names.contains(name) ? names.at(name) : name;
}

class Canonicalizer {
public:
    explicit Canonicalizer(ExportedProgram& program) : program_(program), modelDtype_(program.modelDtype()) {
        for (const ExportedWeight& weight : program.weights) weights_[weight.value] = &weight;
    }

    void run() {
        findFirstInputs();
        for (ExportedOperation& operation : std::exchange(program_.operations, {})) {
            upcastReaders_.redirect(operation);
            rename(operation);
            if (operation.results.empty()) {
                emit(operation);
            } else if (!rewriteSplit(operation) && !rewriteView(operation) && !rewriteFactory(operation) &&
                       !rewriteCast(operation)) {
                rewriteOther(operation);
            }
        }
        for (auto& output : program_.outputs) output.value = upcastReaders_.redirectedOutput(output.value);
    }

private:
    const ExportedTensor& selfOf(ExportedOperation& operation) const {
        return program_.tensor(operation.arguments["self"]);
    }
    const ExportedTensor& resultOf(const ExportedOperation& operation) const {
        return program_.tensor(operation.results.front());
    }

    static int64_t integerIn(ExportedOperation& operation, const char* name, int64_t byDefault = 0) {
        const Value& value = operation.arguments[name];
        return value.isNull() ? byDefault : JsonCursor(value, name).integer(-kMaxElements, kMaxElements);
    }

    /// Finds the first activation that each call of a module reads, and what is computed from weights alone.
    void findFirstInputs() {
        std::map<std::string, const ExportedOperation*> makers;
        for (const ExportedWeight& weight : program_.weights) fromWeights_.insert(weight.value);
        for (const ExportedOperation& operation : program_.operations) {
            const std::vector<std::string> reads = tensorReferencesIn(operation.arguments);
            bool readsOnlyWeights = !reads.empty();
            for (const std::string& read : reads) {
                if (fromWeights_.contains(read)) continue;
                readsOnlyWeights = false;
                if (program_.tensor(read).isReal() &&
                    (!makers.contains(read) || makers.at(read)->stack != operation.stack))
                    firstInputs_.try_emplace(operation.stack, read);
            }
            for (const std::string& result : operation.results) {
                makers[result] = &operation;
                if (readsOnlyWeights) fromWeights_.insert(result);
            }
        }
    }

    void emit(const ExportedOperation& operation) {
        for (const std::string& read : tensorReferencesIn(operation.arguments)) {
            const auto upcast = upcasts_.find(read);
            if (upcast == upcasts_.end() || upcast->second.second != operation.stack || operation.results.empty())
                continue;
            upcasts_.insert({operation.results.front(), upcast->second});
        }
        ExportedOperation& added = program_.operations.emplace_back(operation);
        std::erase_if(added.arguments, [](const auto& entry) { return entry.second.isNull(); });
        for (const std::string& result : added.results) producers_[result] = program_.operations.size() - 1;
    }

    /// Emits the operation under another name, with other arguments.
    bool emitAs(ExportedOperation operation, const char* name, Config arguments, bool isView = false) {
        std::tie(operation.name, operation.arguments, operation.isView, operation.isInPlace) =
            std::tuple(name, std::move(arguments), isView, false);
        emit(operation);
        return true;
    }

    /// Emits a first step of an operation, and returns its result.
    std::string emitStep(ExportedOperation operation, const char* name, Config arguments, ExportedTensor result,
                         bool isView = false) {
        const std::string value = fmt::format("{}.{}", operation.results.front(), program_.operations.size());
        program_.tensors[value] = std::move(result);
        operation.results = {value};
        operation.overwrites.clear();
        emitAs(std::move(operation), name, std::move(arguments), isView);
        return value;
    }

    void rename(ExportedOperation& operation) const {
        static const Words unused{"layout",   "device",       "pin_memory",    "memory_format", "non_blocking",
                                  "implicit", "cudnn_enable", "cudnn_enabled", "sparse",        "sparse_grad",
                                  "stable",   "sorted",       "path"};
        static const Words changesOnlyTheView{"detach_",    "squeeze_", "unsqueeze_",
                                              "transpose_", "t_",       "requires_grad_"};
        std::erase_if(operation.arguments, [](const auto& entry) { return unused.contains(entry.first); });
        if (operation.name == "_to_copy") operation.arguments["copy"] = true;
        std::string name = usualNameOf(operation.name);
        if (name.ends_with('_') && !name.ends_with("__")) {
            if (auto self = operation.arguments.extract("self"); !self.empty())
                operation.arguments[name.ends_with("dropout_") ? "input" : "self"] = self.mapped();
            const Value& target = operation.arguments[name.ends_with("dropout_") ? "input" : "self"];
            if (!changesOnlyTheView.contains(name) && target.is<std::string>())
                operation.overwrites = target.as<std::string>();
            operation.isInPlace = !operation.overwrites.empty() && operation.arguments.contains("self");
            name = usualNameOf(name.substr(0, name.size() - 1));
        }
        operation.name = name;
        // torch.finfo(dtype).min follows the dtype that the model is run in.
        if (operation.sourceLine.find("finfo(torch.") != std::string::npos) return;
        const double largest = Format::parse(formatNameOf(modelDtype_)).largest();
        for (auto& [key, value] : operation.arguments) {
            if (value.is<double>() && std::abs(value.number()) == largest) value = value.number() < 0 ? "-max" : "max";
        }
    }

    /// Each part becomes a slice, which starts where the one before it ends.
    bool rewriteSplit(ExportedOperation& operation) {
        static const Words splits{"split",        "split_with_sizes", "unsafe_split", "chunk",
                                  "unsafe_chunk", "tensor_split",     "unbind"};
        if (operation.name == "meshgrid" || operation.name == "broadcast_tensors") return rewriteGrid(operation);
        if (!splits.contains(operation.name)) return false;
        const size_t axis = normalizedAxis(integerIn(operation, "dim"), selfOf(operation).sizes.size(), "dim");
        Value start = 0;
        for (const std::string& result : std::vector(operation.results)) {
            operation.results = {result};
            const Value end =
                sumOfSizes(start, operation.name == "unbind" ? Value(1) : resultOf(operation).sizes.at(axis));
            emitSlice(operation, axis, std::exchange(start, end), end);
        }
        return true;
    }

    static Value sumOfSizes(const Value& first, const Value& second) {
        if (first.is<int64_t>() && second.is<int64_t>()) return first.as<int64_t>() + second.as<int64_t>();
        const auto expressionOf = [](const Value& size) {
            return size.is<Config>() && !size.as<Config>().empty() ? size.as<Config>().begin()->second : size;
        };
        Value::List terms{"+", expressionOf(first), expressionOf(second)};
        // A long sum stays flat.
        if (const auto* const earlier = std::get_if<Value::List>(&terms[1].held());
            earlier != nullptr && !earlier->empty() && earlier->front() == Value("+")) {
            terms = Value::List(*earlier);
            terms.push_back(expressionOf(second));
        }
        return Config{{"int", terms}};
    }

    /// Emits a slice, and then a view if the result has lost the axis.
    bool emitSlice(ExportedOperation operation, size_t axis, const Value& start, const Value& end) {
        const Config part{
            {"self", operation.arguments["self"]}, {"dim", static_cast<int64_t>(axis)}, {"start", start}, {"end", end}};
        ExportedTensor kept = selfOf(operation);
        if (kept.sizes.size() == resultOf(operation).sizes.size()) return emitAs(operation, "slice", part, true);
        kept.sizes[axis] = 1;
        return emitAs(operation, "view",
                      {{"self", emitStep(operation, "slice", part, kept, true)}, {"size", resultOf(operation).sizes}},
                      true);
    }

    bool rewriteGrid(ExportedOperation operation) {
        const std::vector<JsonCursor> inputs = JsonCursor(operation.arguments["tensors"], "tensors").items();
        const bool swapsFirstAxes = operation.arguments["indexing"] == Value("xy") && inputs.size() > 1;
        for (size_t i = 0; const std::string& result : std::vector(operation.results)) {
            operation.results = {result};
            Value source = inputs.at(i).value();
            if (operation.name == "meshgrid") {
                ExportedTensor line = resultOf(operation);
                for (size_t axis = 0; axis < line.sizes.size(); ++axis) {
                    if (axis != (swapsFirstAxes && i < 2 ? 1 - i : i)) line.sizes[axis] = 1;
                }
                source = emitStep(operation, "view", {{"self", source}, {"size", line.sizes}}, line, true);
            }
            emitAs(operation, "expand", {{"self", source}, {"size", resultOf(operation).sizes}}, true);
            ++i;
        }
        return true;
    }

    Value::List permutationOf(ExportedOperation& operation) const {
        const size_t rank = selfOf(operation).sizes.size();
        const auto axesIn = [&](const char* name) {
            const Value& given = operation.arguments[name];
            std::vector<size_t> axes;
            for (const Value& item : given.is<Value::List>() ? given.as<Value::List>() : Value::List{given})
                axes.push_back(normalizedAxis(JsonCursor(item, name).integer(-kMaxElements, kMaxElements), rank, name));
            return axes;
        };
        std::vector<int64_t> order(rank);
        std::iota(order.begin(), order.end(), 0);
        if (operation.name == "permute") {
            const std::vector<size_t> dims = axesIn("dims");
            order.assign(dims.begin(), dims.end());
        } else if (operation.name == "transpose") {
            const bool isNumpy = operation.arguments.contains("axis0");
            std::swap(order[axesIn(isNumpy ? "axis0" : "dim0").at(0)], order[axesIn(isNumpy ? "axis1" : "dim1").at(0)]);
        } else if (operation.name == "mT") {
            std::swap(order.at(rank - 2), order.at(rank - 1));
        } else if (operation.name == "movedim") {
            const std::vector<size_t> sources = axesIn("source"), destinations = axesIn("destination");
            std::erase_if(order, [&](int64_t axis) { return std::ranges::count(sources, axis) > 0; });
            for (size_t place = 0; place <= order.size(); ++place) {
                if (const auto moved = std::ranges::find(destinations, place); moved != destinations.end())
                    order.insert(order.begin() + static_cast<int64_t>(place),
                                 static_cast<int64_t>(sources.at(moved - destinations.begin())));
            }
        } else {
            std::ranges::reverse(order);
        }
        return {order.begin(), order.end()};
    }

    /// Every view becomes one of five, with the sizes that the export recorded for its result.
    bool rewriteView(ExportedOperation& operation) {
        static const Words reshapes{"view",    "reshape",   "_unsafe_view", "view_as", "reshape_as",
                                    "flatten", "unflatten", "ravel",        "squeeze", "unsqueeze"};
        static const Words permutes{"permute", "transpose", "t", "numpy_T", "mT", "movedim"};
        static const Words same{"alias",         "contiguous",   "clone",      "positive",
                                "requires_grad", "resolve_conj", "resolve_neg"};
        const std::string name = operation.name;
        const Value self = operation.arguments["self"];
        if (reshapes.contains(name) && operation.overload != "dtype")
            return emitAs(operation, "view", {{"self", self}, {"size", resultOf(operation).sizes}},
                          selfOf(operation).isContiguous || !resultOf(operation).isContiguous);
        if (name == "expand" || name == "expand_as" || name == "broadcast_to")
            return emitAs(operation, "expand", {{"self", self}, {"size", resultOf(operation).sizes}}, true);
        if (permutes.contains(name))
            return emitAs(operation, "permute", {{"self", self}, {"dims", permutationOf(operation)}}, true);
        if (name == "slice" || name == "detach") return emitAs(operation, name.c_str(), operation.arguments, true);
        if (name == "select" || name == "narrow") {
            const size_t axis = normalizedAxis(integerIn(operation, "dim"), selfOf(operation).sizes.size(), "dim");
            Value start = operation.arguments[name == "select" ? "index" : "start"];
            if (start.isNumber() && start.number() < 0) start = sumOfSizes(start, selfOf(operation).sizes[axis]);
            return emitSlice(operation, axis, start,
                             sumOfSizes(start, name == "select" ? Value(1) : operation.arguments["length"]));
        }
        if (!same.contains(name)) return false;
        return rewriteScalarConstant(operation) ||
               emitAs(operation, "alias", {{"self", self}},
                      name != "clone" && (name != "contiguous" || selfOf(operation).isContiguous));
    }

    /// torch.tensor(NUMBER) is saved as a constant, although its dtype may follow the model's.
    bool rewriteScalarConstant(ExportedOperation& operation) {
        const auto constant = weights_.find(JsonCursor(operation.arguments["self"], "self").string());
        if (constant == weights_.end() || constant->second->kind != ModuleWeight::Kind::Constant ||
            !constant->second->array.shape.empty())
            return false;
        const double number = constant->second->array.at(0);
        ExportedOperation full = operation;
        full.name = "full";
        full.arguments = {{"fill_value", std::isnan(number)   ? "nan"
                                         : std::isinf(number) ? Value(number < 0 ? "-inf" : "inf")
                                                              : Value(number)},
                          {"dtype", resultOf(operation).dtype}};
        rename(full);
        return rewriteFactory(full);
    }

    /// A float32 export looks the same for x.float() as for x.to(y.dtype), so the source decides which it was.
    bool namesFixedDtype(const ExportedOperation& operation) const {
        static const QRegularExpression inCast(R"(\.(to|type)\([^()]*torch\.float(32)?\b)"),
            anywhere(R"(torch\.float(32)?\b)");
        if (resultOf(operation).dtype != modelDtype_) return true;
        if (modelDtype_ != "F32") return false;
        return operation.function == "float" || (operation.name == "to" ? inCast : anywhere)
                                                    .match(QString::fromStdString(operation.sourceLine))
                                                    .hasMatch();
    }

    /// Returns the argument "dtype" or "like" that gives an operation's result its type.
    Config typeArgumentOf(ExportedOperation& operation) const {
        const ExportedTensor& result = resultOf(operation);
        if (!result.isReal()) return {{"dtype", kIntegerDtypeName}};
        if (!operation.arguments["dtype"].isNull())
            return {{"dtype", namesFixedDtype(operation) ? formatNameOf(result.dtype) : kModelDtypeName}};
        const Value& model =
            operation.arguments[operation.name == "to" && operation.arguments.contains("other") ? "other" : "self"];
        return isTensorReference(model) ? Config{{"like", model}} : Config{{"dtype", formatNameOf(result.dtype)}};
    }

    bool rewriteFactory(ExportedOperation& operation) {
        static const std::map<std::string, Value> fills{{"zeros", 0}, {"zero", 0},  {"empty", 0},         {"ones", 1},
                                                        {"full", {}}, {"fill", {}}, {"scalar_tensor", {}}};
        std::string kind = operation.name;
        if (kind.starts_with("new_")) kind.erase(0, 4);
        if (kind.ends_with("_like")) kind.resize(kind.size() - 5);
        const bool isSequence = kind == "arange" || kind == "linspace" || kind == "eye",
                   isRandom = kind == "rand" || kind == "randn" || kind == "bernoulli";
        if (!fills.contains(kind) && !isSequence && !isRandom) return false;
        Config arguments = typeArgumentOf(operation);
        Config& given = operation.arguments;
        if (isSequence) {
            given.erase("dtype");
            arguments.merge(given);
            return emitAs(operation, kind.c_str(), arguments);
        }
        arguments["size"] = resultOf(operation).sizes;
        if (kind == "bernoulli")
            arguments["p"] = given.contains("p")            ? given["p"]
                             : operation.overwrites.empty() ? given["self"]
                                                            : Value(0.5);
        if (isRandom) return emitAs(operation, kind.c_str(), arguments);
        Value& fill = arguments["fill_value"] = fills.at(kind);
        for (const char* const name : {"fill_value", "value", "s"}) {
            if (given.contains(name)) fill = given[name];
        }
        if (resultOf(operation).dtype == "BOOL" && fill.isNumber()) fill = fill.number() != 0;
        return emitAs(operation, "full", arguments);
    }

    bool rewriteCast(ExportedOperation& operation) {
        if (operation.name != "to" && operation.name != "copy") return false;
        const ExportedTensor &result = resultOf(operation),
                             &source = program_.tensor(operation.arguments[operation.name == "to" ? "self" : "src"]);
        const Value self = operation.arguments[operation.name == "to" ? "self" : "src"];
        const bool isBoolean = result.dtype == "BOOL" && source.dtype != "BOOL";
        Config arguments = isBoolean ? Config{{"other", 0}} : typeArgumentOf(operation);
        arguments["self"] = self;
        if (operation.name == "copy")
            return emitAs(
                operation, "expand",
                {{"self", emitStep(operation, isBoolean ? "ne" : "to", arguments, source)}, {"size", result.sizes}});
        if (isBoolean) return emitAs(operation, "ne", arguments);

        const bool isSame = source.dtype == result.dtype, isView = isSame && operation.arguments["copy"] != Value(true);
        if (isSame && (!result.isReal() || operation.overload == "dtype_layout"))
            return emitAs(operation, "alias", {{"self", self}}, isView);
        // A cast after an upcast, as at the end of an RMSNorm, goes back to the dtype that was upcast.
        const auto upcast = upcasts_.find(self.as<std::string>());
        if (arguments["dtype"] == Value(kModelDtypeName) && upcast != upcasts_.end() &&
            upcast->second.second == operation.stack)
            arguments = {{"self", self}, {"like", upcast->second.first}};
        // A weight is cast to meet the module's input, as in self.weight.to(x.dtype).
        if (const auto input = firstInputs_.find(operation.stack);
            arguments["dtype"] == Value(kModelDtypeName) && modelDtype_ == "F32" &&
            fromWeights_.contains(self.as<std::string>()) && input != firstInputs_.end() &&
            producers_.contains(input->second))
            arguments = {{"self", self}, {"like", upcastReaders_.redirectedOutput(input->second)}};
        if (arguments["dtype"] == Value("float32")) {
            noteUpcast(operation);
            if (isView) upcastReaders_.add(operation);
        }
        return emitAs(operation, "to", arguments, isView);
    }

    void noteUpcast(ExportedOperation& operation) {
        const std::string source = JsonCursor(operation.arguments["self"], "self").string();
        const bool isUpcastAlready = upcasts_.contains(source) && upcasts_.at(source).second == operation.stack;
        if (selfOf(operation).isReal() && !weights_.contains(source) && !isUpcastAlready)
            upcasts_[operation.results.front()] = {source, operation.stack};
    }

    const ExportedOperation* producerOf(const Value& value, const char* name) const {
        const auto found = value.is<std::string>() ? producers_.find(value.as<std::string>()) : producers_.end();
        return found != producers_.end() && program_.operations[found->second].name == name
                   ? &program_.operations[found->second]
                   : nullptr;
    }

    /// floor(keep + rand()) is how transformers draws for stochastic depth, which evaluation must leave out.
    bool rewriteStochasticDepth(ExportedOperation& operation) {
        const ExportedOperation* const sum =
            operation.name == "floor" ? producerOf(operation.arguments["self"], "add") : nullptr;
        if (sum == nullptr || sum->arguments.size() != 2 || !sum->arguments.at("other").isNumber()) return false;
        const ExportedOperation* const draw = producerOf(sum->arguments.at("self"), "rand");
        if (draw == nullptr) return false;
        Config arguments = draw->arguments;
        arguments["p"] = sum->arguments.at("other");
        return emitAs(operation, "bernoulli", arguments);
    }

    /// x[mask] = value, for a single value.
    bool rewriteMaskedWrite(ExportedOperation& operation) {
        const std::vector<JsonCursor> indices = JsonCursor(operation.arguments["indices"], "indices").items();
        const auto isMask = [&](const JsonCursor& index) {
            return index && program_.tensor(index.value()).dtype == "BOOL";
        };
        if (std::ranges::none_of(indices, isMask)) return false;
        if (operation.name != "index_put" || indices.size() != 1 || operation.arguments["accumulate"] == Value(true) ||
            program_.tensor(operation.arguments["values"]).sizes.size() >
                selfOf(operation).sizes.size() - program_.tensor(indices[0].value()).sizes.size()) {
            operation.name += " with a boolean mask";
            return false;
        }
        ExportedTensor mask = program_.tensor(indices[0].value());
        mask.sizes.resize(selfOf(operation).sizes.size(), 1);
        const std::string aligned =
            emitStep(operation, "view", {{"self", indices[0].value()}, {"size", mask.sizes}}, mask);
        return emitAs(
            operation, "masked_fill",
            {{"self", operation.arguments["self"]}, {"mask", aligned}, {"value", operation.arguments["values"]}});
    }

    void rewriteOther(ExportedOperation& operation) {
        static const std::map<std::string, std::string> onBooleans{
            {"bitwise_not", "logical_not"}, {"bitwise_and", "logical_and"}, {"bitwise_or", "logical_or"},
            {"bitwise_xor", "logical_xor"}, {"add", "logical_or"},          {"mul", "logical_and"}};
        std::string& name = operation.name;
        Config& arguments = operation.arguments;
        if (rewriteStochasticDepth(operation) ||
            ((name == "index" || name == "index_put") && rewriteMaskedWrite(operation)))
            return;
        if (resultOf(operation).dtype == "BOOL" && onBooleans.contains(name)) name = onBooleans.at(name);
        if ((name == "max" || name == "min") && arguments.contains("other")) name += "imum";
        if (name == "where" && !arguments.contains("other")) name = "nonzero";
        if (name == "view") name = "view of another dtype";
        if (name == "cross_entropy_loss" && program_.tensor(arguments["target"]).isReal())
            name = "soft_cross_entropy_loss";
        // nn.AdaptiveMaxPool2d gives positions too, which hardly any model reads.
        if (name.starts_with("adaptive_max_pool")) operation.results.resize(1);
        if (name == "cat" && arguments["tensors"].is<Value::List>()) {
            Value::List parts = arguments["tensors"].as<Value::List>();
            std::erase_if(parts, [&](const Value& part) { return program_.tensor(part).isEmpty(); });
            arguments["tensors"] = parts;
        }
        if (arguments.contains("dtype") && !arguments["dtype"].isNull()) {
            const ExportedTensor& result = resultOf(operation);
            arguments["dtype"] = !result.isReal()                                      ? kIntegerDtypeName
                                 : result.dtype == modelDtype_ && modelDtype_ != "F32" ? kModelDtypeName
                                                                                       : formatNameOf(result.dtype);
            if (arguments["dtype"] == Value("float32") && isTensorReference(arguments["self"])) noteUpcast(operation);
        }
        emit(operation);
    }

    ExportedProgram& program_;
    std::string modelDtype_;
    UpcastReaders upcastReaders_;
    std::map<std::vector<std::string>, std::string> firstInputs_;  // By stack.
    std::set<std::string> fromWeights_;
    std::map<std::string, const ExportedWeight*> weights_;  // By value, as are the next two.
    std::map<std::string, size_t> producers_;
    /// For a value that was computed from one that had been cast up to float32: that value, and the call that cast it.
    std::map<std::string, std::pair<std::string, std::vector<std::string>>> upcasts_;
};

}  // namespace

void canonicalize(ExportedProgram& program) {
    Canonicalizer(program).run();
}

}  // namespace mantissa
