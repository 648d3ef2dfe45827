#include "engine/io/pytorch/exported_program.h"

#include <array>
#include <cmath>

#include "engine/io/pytorch/python_expression.h"
#include "engine/model/aten/size_expression.h"
#include "engine/support/error.h"
#include "engine/support/text.h"

namespace mantissa {
namespace {

/// Returns the one member of one of the schema's unions, such as {"as_int": 3}.
std::pair<std::string, JsonCursor> alternativeOf(const JsonCursor& json) {
    auto members = json.members();
    if (members.size() != 1) json.refuseAsNot("an object with one member");
    return std::move(members.front());
}

Value realArgument(const JsonCursor& json) {
    if (!json.value().is<std::string>()) return json.number();
    return json.string() == "Infinity" ? "inf" : json.string() == "-Infinity" ? "-inf" : "nan";
}

int64_t exampleSize(const JsonCursor& size) {
    const JsonCursor number = size["as_expr"] ? size["as_expr"]["hint"]["as_int"] : size["as_int"];
    return number ? number.integer(0, int64_t{1} << 53) : 1;
}

/// Appends a name for each leaf of a pytree: the keys on the way to it, or their positions.
void nameLeaves(const JsonCursor& tree, const std::string& prefix, std::vector<std::string>& names) {
    if (!tree["type"]) return names.push_back(prefix.empty() ? "output" : prefix);
    const Value context = tree["context"].value().is<std::string>() && tree["context"].string().starts_with('[')
                              ? parseJson(tree["context"].string())
                              : Value(Value::List{});
    const auto& keys = context.as<Value::List>();
    const std::vector<JsonCursor> children = tree["children_spec"].items();
    for (size_t i = 0; i < children.size(); ++i) {
        const bool hasKey = keys.size() == children.size() && keys[i].is<std::string>();
        const std::string key = hasKey ? keys[i].as<std::string>() : std::to_string(i);
        nameLeaves(children[i],
                   !prefix.empty()        ? fmt::format("{}.{}", prefix, key)
                   : hasKey               ? key
                   : children.size() == 1 ? ""
                                          : "output_" + key,
                   names);
    }
}

class ProgramParser {
public:
    ExportedProgram parse(const JsonCursor& model) && {
        const JsonCursor root = model["graph_module"], graph = root["graph"];
        const std::vector<JsonCursor> calls = root["module_call_graph"].items();
        if (calls.empty()) root["module_call_graph"].refuseAsNot("a list of modules");
        readInputs(root["signature"]["input_specs"], calls.front()["signature"]["forward_arg_names"],
                   graph["tensor_values"]);
        Region region{graph};
        readNodes(region);
        readOutputs(root["signature"]["output_specs"], calls.front()["signature"]["out_spec"], region);
        readRequirements(model);
        return std::move(program_);
    }

private:
    /// The model's graph, or one inside it.
    struct Region {
        JsonCursor graph;
        std::string prefix{};
        std::map<std::string, std::string> aliases{};
        bool turnsAutocastOff = false;

        std::string valueOf(const std::string& name) const {
            const auto alias = aliases.find(name);
            return alias == aliases.end() ? '%' + prefix + name : alias->second;
        }
    };

    void readInputs(const JsonCursor& specs, const JsonCursor& argumentNames, const JsonCursor& tensors) {
        using enum ModuleWeight::Kind;
        const std::vector<JsonCursor> arguments = argumentNames.items();
        size_t position = 0;
        for (const JsonCursor& spec : specs.items()) {
            const auto [kind, input] = alternativeOf(spec);
            if (kind == "parameter" || kind == "buffer" || kind == "tensor_constant") {
                const std::string name = input["arg"]["name"].string();
                const JsonCursor learns = tensors[name]["requires_grad"];
                program_.weights.push_back(
                    {'%' + name, input[kind + "_name"].string(),
                     kind == "buffer"          ? Buffer
                     : kind != "parameter"     ? Constant
                     : learns && learns.flag() ? Parameter
                                               : Frozen,
                     kind == "parameter" || (input["persistent"] && input["persistent"].flag())});
                continue;
            }
            if (kind != "user_input" && kind != "constant_input")
                refuse("it takes a {}, which only Python can provide.", kind);
            const std::string argument = position < arguments.size() ? arguments[position].string() : "";
            ++position;
            if (kind == "constant_input" || !input["arg"]["as_tensor"]) continue;
            // Export writes an argument's name in lower case, and adds the keys of one that is a dict.
            const std::string name = input["arg"]["as_tensor"]["name"].string();
            program_.inputs.push_back(
                {sameName(name, argument) || name == argument + "_1" ? argument : name, '%' + name});
            bindSymbols(program_.inputs.back().name, tensors[name]["sizes"]);
        }
        if (program_.inputs.empty()) refuse("it takes no tensor as an input.");
    }

    /// A dynamic size of an input is a symbol, or else a × symbol + b.
    void bindSymbols(const std::string& input, const JsonCursor& sizes) {
        for (int64_t axis = -1; const JsonCursor& size : sizes.items()) {
            const Value given = Value::List{"size", input, ++axis};
            if (!size["as_expr"]) continue;
            std::set<std::string> symbols;
            const auto valueAt = [&](int symbolValue) {
                const Value parsed =
                    parseSizeExpression(size["as_expr"]["expr_str"].string(), {[&](const std::string& symbol) {
                                            symbols.insert(symbol);
                                            return symbolValue;
                                        }});
                return parsed.isNull() ? NAN : evaluateSize(parsed, {});
            };
            const double offset = valueAt(0), factor = valueAt(1) - offset;
            if (symbols.size() != 1 || !(factor >= 1) || !std::isfinite(factor)) continue;
            symbols_.try_emplace(*symbols.begin(), factor == 1 && offset == 0
                                                       ? given
                                                       : Value::List{"//", Value::List{"-", given, offset}, factor});
        }
    }

    Value sizeExpression(const std::string& text) const {
        return parseSizeExpression(text, {[this](const std::string& symbol) {
                                       return symbols_.contains(symbol) ? symbols_.at(symbol) : Value();
                                   }});
    }

    /// Reads a SymInt, a SymFloat or a SymBool. Returns null if the inputs' sizes do not decide it.
    Value symbolicNumber(const JsonCursor& json, const char* kind = "int") const {
        if (!json["as_expr"])
            return json["as_float"] ? realArgument(json["as_float"]) : alternativeOf(json).second.value();
        const Value expression = sizeExpression(json["as_expr"]["expr_str"].string());
        return expression.isNull() ? Value() : Config{{kind, expression}};
    }

    Value argumentOf(const JsonCursor& json, const Region& region) {
        const auto [kind, given] = alternativeOf(json);
        if (kind == "as_none") return {};
        if (kind == "as_tensor") return region.valueOf(given["name"].string());
        if (kind == "as_optional_tensor") return argumentOf(given, region);
        if (kind == "as_float") return realArgument(given);
        if (kind == "as_scalar_type") return dtypeOfScalarType(given);
        if (kind == "as_sym_int" || kind == "as_sym_float" || kind == "as_sym_bool") {
            const JsonCursor number =
                given["as_name"] ? region.graph[kind.substr(3) + "_values"][given["as_name"].string()] : given;
            Value value = symbolicNumber(number, kind == "as_sym_float" ? "float" : "int");
            dependsOnValues_ |= value.isNull();
            return value;
        }
        if (!given.value().is<Value::List>()) return given.value();
        Value::List items;
        for (const JsonCursor& item : given.items()) {
            const Value one =
                Config{{kind.substr(0, kind.size() - 1), item.value()}};  // "as_ints" holds what "as_int" does.
            items.push_back(argumentOf(JsonCursor(one, item.path()), region));
        }
        return items;
    }

    void readTensors(const Region& region) {
        for (const auto& [name, meta] : region.graph["tensor_values"].members()) {
            if (region.aliases.contains(name)) continue;
            ExportedTensor& tensor = program_.tensors[region.valueOf(name)] = {dtypeOfScalarType(meta["dtype"])};
            for (const JsonCursor& size : meta["sizes"].items()) {
                tensor.sizes.push_back(size["as_expr"] ? symbolicNumber(size) : Value(exampleSize(size)));
                tensor.example.push_back(exampleSize(size));
            }
            const std::vector<JsonCursor> strides = meta["strides"].items();
            double expected = 1;
            for (size_t axis = std::min(strides.size(), tensor.example.size()); axis-- > 0;
                 expected *= static_cast<double>(tensor.example[axis]))
                tensor.isContiguous &=
                    tensor.example[axis] == 1 || static_cast<double>(exampleSize(strides[axis])) == expected;
        }
    }

    /// nn_module_stack is "KEY,PATH,CLASS;...". A node without one belongs with the node before it.
    void readStack(const std::string& text) {
        if (text.empty() || text.starts_with("_empty_")) return;
        stack_ = {""};
        for (size_t start = 0, end = 0; start < text.size(); start = end + 1) {
            end = std::min(text.find(';', start), text.size());
            const std::string frame = text.substr(start, end - start);
            const size_t first = frame.find(','), last = frame.rfind(','), call = frame.find('@');
            if (first == last || stack_.size() >= kMaxModuleDepth)
                refuse("its nn_module_stack is damaged, or past the limit of {} modules.", kMaxModuleDepth);
            const std::string path = modulePathOf(frame.substr(first + 1, last - first - 1));
            program_.moduleClasses.emplace(path, frame.substr(last + 1));
            if (!path.empty()) stack_.push_back(call < first ? path + frame.substr(call, first - call) : path);
        }
    }

    void readNodes(Region& region) {
        readTensors(region);
        for (const JsonCursor& node : region.graph["nodes"].items()) {
            const JsonCursor metadata = node["metadata"];
            const auto textAt = [&](const char* key) { return metadata[key] ? metadata[key].string() : ""; };
            readStack(textAt("nn_module_stack"));
            ExportedOperation operation = operationOf(node["target"].string(), region);
            const std::string function = textAt("torch_fn"), trace = textAt("stack_trace");
            operation.function = function.substr(function.rfind('.') + 1);
            operation.sourceLine = trace.substr(trace.rfind('\n', trace.size() - 2) + 1);
            for (const JsonCursor& output : node["outputs"].items()) {
                if (output["as_tensor"])
                    operation.results.push_back(region.valueOf(output["as_tensor"]["name"].string()));
                for (const JsonCursor& each : output["as_tensors"].items())
                    operation.results.push_back(region.valueOf(each["name"].string()));
            }
            if (isRegion(operation.name)) {
                inlineRegion(node, operation, region);
            } else if (!operation.results.empty() || !computesNoTensor(operation.name)) {
                addOperation(node, std::move(operation), region);
            }
        }
    }

    ExportedOperation operationOf(std::string target, const Region& region) const {
        for (const std::string_view prefix : {"torch.ops.", "aten."}) {
            if (target.starts_with(prefix)) target.erase(0, prefix.size());
        }
        const bool hasOverload = !target.starts_with("higher_order.") && !target.starts_with("_operator.");
        const size_t dot = hasOverload ? target.rfind('.') : std::string::npos;
        // transformers turns autocast off for rotary angles only if it is on, which it is not during an export.
        const auto type = program_.moduleClasses.find(modulePathOf(stack_.back()));
        const bool isRotary = type != program_.moduleClasses.end() && type->second.starts_with("transformers.") &&
                              type->second.ends_with("RotaryEmbedding");
        return {{.name = target.substr(0, dot), .turnsAutocastOff = region.turnsAutocastOff || isRotary},
                dot == std::string::npos ? "" : target.substr(dot + 1),
                stack_};
    }

    /// Assertions, and arithmetic on sizes, whose results the schema gives as expressions.
    static bool computesNoTensor(const std::string& name) {
        const auto mentions = [&](const char* word) { return name.find(word) != std::string::npos; };
        return name == "torch" || name == "math" || name == "item" ||
               std::ranges::any_of(std::array{"assert", "sym_", "_operator.", "_local_scalar_dense", "profiler."},
                                   mentions);
    }

    void addOperation(const JsonCursor& node, ExportedOperation operation, const Region& region) {
        dependsOnValues_ = false;
        for (const JsonCursor& input : node["inputs"].items()) {
            if (!input["arg"]["as_graph"])
                operation.arguments[input["name"].string()] = argumentOf(input["arg"], region);
        }
        if (dependsOnValues_) operation.name = "item";
        program_.operations.push_back(std::move(operation));
    }

    static bool isRegion(const std::string& name) {
        return name == "higher_order.wrap_with_autocast" || name == "higher_order.wrap_with_set_grad_enabled" ||
               name == "higher_order.tag_activation_checkpoint";
    }

    /// The node's arguments are those of the context manager, then the graph, and then that graph's inputs.
    void inlineRegion(const JsonCursor& node, const ExportedOperation& operation, Region& outer) {
        std::vector<JsonCursor> arguments;
        for (const JsonCursor& input : node["inputs"].items()) arguments.push_back(input["arg"]);
        const size_t body =
            std::ranges::find_if(arguments,
                                 [](const JsonCursor& argument) { return static_cast<bool>(argument["as_graph"]); }) -
            arguments.begin();
        Region inner{
            arguments.at(body)["as_graph"]["graph"], fmt::format("{}.", ++regions_), {}, outer.turnsAutocastOff};
        if (operation.name.ends_with("autocast")) {
            inner.turnsAutocastOff = !arguments.at(2)["as_bool"].flag();
            if (!inner.turnsAutocastOff)
                program_.notes.insert(
                    "The model turns autocast on for itself. Here those parts follow the policy, like the rest.");
        }
        for (size_t next = body + 1; const JsonCursor& input : inner.graph["inputs"].items()) {
            const JsonCursor& given = arguments.at(next++);
            if (input["as_tensor"])
                inner.aliases[input["as_tensor"]["name"].string()] = outer.valueOf(given["as_tensor"]["name"].string());
        }
        readNodes(inner);
        const bool stopsGradients = operation.name.ends_with("grad_enabled") && !arguments.front()["as_bool"].flag();
        for (size_t next = 0; const JsonCursor& output : inner.graph["outputs"].items()) {
            if (!output["as_tensor"]) continue;
            const Config self{{"self", inner.valueOf(output["as_tensor"]["name"].string())}};
            program_.operations.push_back(
                {{stopsGradients ? "detach" : "alias", {operation.results.at(next++)}, self}, "", stack_});
        }
    }

    void readOutputs(const JsonCursor& specs, const JsonCursor& tree, const Region& region) {
        const Value pytree = parseJson(tree.string());
        std::vector<std::string> names;
        nameLeaves(JsonCursor(pytree).items().at(1), "", names);
        for (size_t next = 0; const JsonCursor& spec : specs.items()) {
            const auto [kind, output] = alternativeOf(spec);
            if (kind != "user_output")
                refuse(
                    "it has a {}, as after run_decompositions(). Save the program as torch.export.export() returns it.",
                    kind);
            const std::string& name = names.at(next++);
            if (output["arg"]["as_tensor"])
                program_.outputs.push_back({name, region.valueOf(output["arg"]["as_tensor"]["name"].string())});
        }
    }

    void require(const Value& test) {
        if (test.isNull()) return;
        const bool isKnown = std::ranges::count(program_.requirements, test, &SizeRequirement::test) > 0;
        constexpr size_t kMaxRequirements = 1000;
        if (!isKnown && program_.requirements.size() < kMaxRequirements)
            program_.requirements.push_back({test, describeSize(test)});
    }

    void readRequirements(const JsonCursor& model) {
        for (const auto& [name, value] : program_.inputs) {
            for (int64_t axis = 0; const Value& size : program_.tensor(value).sizes) {
                const Value given = Value::List{"size", name, axis++};
                if (size.is<Config>() && size.as<Config>().begin()->second != given)
                    require(Value::List{"==", given, size.as<Config>().begin()->second});
            }
        }
        for (const auto& [symbol, range] : model["range_constraints"].members()) {
            if (!symbols_.contains(symbol)) continue;
            if (range["min_val"]) require(Value::List{">=", symbols_.at(symbol), range["min_val"].number()});
            if (range["max_val"]) require(Value::List{"<=", symbols_.at(symbol), range["max_val"].number()});
        }
        const auto ofInput = [this](const std::vector<std::string>& keys, int64_t axis) -> Value {
            for (const std::string& name : {joined(keys, "_"), keys.back()}) {
                const auto input = std::ranges::find(program_.inputs, name, &ExportedProgram::Named::name);
                if (input != program_.inputs.end() && axis < std::ssize(program_.tensor(input->value).sizes))
                    return Value::List{"size", name, axis};
            }
            return {};
        };
        for (const JsonCursor& guard : model["guards_code"].items()) {
            const Value test =
                parseSizeExpression(guard.string(), {[](const std::string&) { return Value(); }, ofInput});
            if (test.is<Value::List>()) require(test);
        }
    }

    ExportedProgram program_;
    std::map<std::string, Value> symbols_;
    std::vector<std::string> stack_{""};
    int regions_ = 0;
    bool dependsOnValues_ = false;  // Whether an argument of the current node is a number taken from a tensor.
};

}  // namespace

std::string dtypeOfScalarType(const JsonCursor& code) {
    static const std::map<int64_t, std::string> names{{1, "U8"},  {2, "I8"},  {3, "I16"}, {4, "I32"},   {5, "I64"},
                                                      {6, "F16"}, {7, "F32"}, {8, "F64"}, {12, "BOOL"}, {13, "BF16"}};
    const auto found = names.find(code.integer(0, INT32_MAX));
    if (found == names.end())
        refuse("it has complex, quantized or 8-bit float tensors (scalar type {}), which are not supported.",
               code.value().describe());
    return found->second;
}

std::string formatNameOf(const std::string& dtype) {
    return dtype == "F64" ? "float64" : dtype == "F16" ? "float16" : dtype == "BF16" ? "bfloat16" : "float32";
}

void replaceTensorsIn(Value& argument, const std::function<std::string(const std::string&)>& replace) {
    if (isTensorReference(argument)) argument = replace(argument.as<std::string>());
    if (!argument.is<Value::List>()) return;
    Value::List items = argument.as<Value::List>();
    for (Value& item : items) replaceTensorsIn(item, replace);
    argument = std::move(items);
}

const ExportedTensor& ExportedProgram::tensor(const Value& reference) const {
    const auto found = reference.is<std::string>() ? tensors.find(reference.as<std::string>()) : tensors.end();
    if (found == tensors.end()) refuse("its graph is damaged, as {} is not one of its tensors.", reference.describe());
    return found->second;
}

std::string ExportedProgram::modelDtype() const {
    std::map<std::string, int64_t> counts{{"F32", 0}};
    for (const ExportedWeight& weight : weights) {
        if (tensor(weight.value).isReal() && weight.kind < ModuleWeight::Kind::Buffer)
            counts[tensor(weight.value).dtype] += weight.array.size();
    }
    return std::ranges::max_element(counts, {}, [](const auto& entry) { return entry.second; })->first;
}

ExportedProgram parseExportedProgram(const JsonCursor& model) {
    return ProgramParser().parse(model);
}

}  // namespace mantissa
