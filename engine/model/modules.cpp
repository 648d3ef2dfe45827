#include "engine/model/modules.h"

#include <algorithm>

#include "engine/model/aten/size_expression.h"
#include "engine/model/traced_layers.h"
#include "engine/support/enum_names.h"

namespace mantissa {
namespace {

constexpr Names<ModuleWeight::Kind, 4> kModuleWeightKinds{"kind of weight",
                                                          {{{ModuleWeight::Kind::Parameter, "parameter"},
                                                            {ModuleWeight::Kind::Frozen, "frozen"},
                                                            {ModuleWeight::Kind::Buffer, "buffer"},
                                                            {ModuleWeight::Kind::Constant, "constant"}}}};

template <class T>
const T& checkedAs(const Value& value) {
    if (!value.is<T>()) refuse("its module is damaged at {}. Open the .pt2 file again.", value.describe());
    return value.as<T>();
}

/// A missing member is an empty one.
template <class T>
const T& memberOf(const Value& object, const char* key) {
    static const T empty{};
    const auto found = checkedAs<Config>(object).find(key);
    return found == object.as<Config>().end() ? empty : checkedAs<T>(found->second);
}

std::vector<std::string> textsIn(const Value& object, const char* key) {
    std::vector<std::string> texts;
    for (const Value& item : memberOf<Value::List>(object, key)) texts.push_back(checkedAs<std::string>(item));
    return texts;
}

template <class Item>
Value listOf(const std::vector<Item>& items) {
    return Value::List(items.begin(), items.end());
}

bool nodeReadsSizeOf(const Node& node, const std::string& input) {
    return node.code && std::ranges::any_of(node.code->operations, [&](const ModuleOperation& each) {
               return readsSizeOf(each.arguments, input);
           });
}

}  // namespace

Value ModuleWeight::asValue() const {
    Config written{{"name", name},
                   {"shape", listOf(shape)},
                   {"kind", kModuleWeightKinds.of(kind)},
                   {"dtype", dtype},
                   {"keys", listOf(keys)}};
    if (!bufferName.empty()) written["buffer"] = bufferName;
    return written;
}

std::vector<ModuleWeight> weightsOf(const Layer& layer) {
    std::vector<ModuleWeight> weights;
    if (layer.className != kModuleClass || !layer.config.contains("weights")) return weights;
    for (const Value& item : checkedAs<Value::List>(layer.config.at("weights"))) {
        Shape shape;
        for (const Value& size : memberOf<Value::List>(item, "shape")) shape.push_back(checkedAs<int64_t>(size));
        requireWithinLimits(shape);
        weights.push_back(
            {memberOf<std::string>(item, "name"), shape, kModuleWeightKinds.parse(memberOf<std::string>(item, "kind")),
             memberOf<std::string>(item, "dtype"), textsIn(item, "keys"), memberOf<std::string>(item, "buffer")});
    }
    return weights;
}

std::shared_ptr<const ModuleCode> ModuleCode::from(const Value& value) {
    ModuleCode code{textsIn(value, "stack"), textsIn(value, "inputs"), textsIn(value, "outputs")};
    if (code.stack.empty() || code.stack.size() > kMaxModuleDepth || code.outputs.empty())
        refuse("its module has a wrong stack, or no outputs. Open the .pt2 file again.");
    for (const Value& item : memberOf<Value::List>(value, "operations"))
        code.operations.push_back({memberOf<std::string>(item, "name"), textsIn(item, "results"),
                                   memberOf<Config>(item, "arguments"), memberOf<bool>(item, "no_autocast"),
                                   memberOf<bool>(item, "in_place"), memberOf<bool>(item, "mask")});
    for (const Value& item : memberOf<Value::List>(value, "requires"))
        code.requirements.push_back({memberOf<Value::List>(item, "test"), memberOf<std::string>(item, "text")});
    return std::make_shared<const ModuleCode>(std::move(code));
}

Value ModuleCode::asValue() const {
    Value::List steps, conditions;
    for (const ModuleOperation& operation : operations) {
        Config written{
            {"name", operation.name}, {"results", listOf(operation.results)}, {"arguments", operation.arguments}};
        for (const auto& [key, isOn] : {std::pair{"no_autocast", operation.turnsAutocastOff},
                                        {"in_place", operation.isInPlace},
                                        {"mask", operation.isMask}}) {
            if (isOn) written[key] = true;
        }
        steps.emplace_back(std::move(written));
    }
    for (const auto& [test, text] : requirements) conditions.emplace_back(Config{{"test", test}, {"text", text}});
    Config written{{"stack", listOf(stack)},
                   {"inputs", listOf(inputs)},
                   {"outputs", listOf(outputs)},
                   {"operations", std::move(steps)}};
    if (!conditions.empty()) written["requires"] = std::move(conditions);
    return written;
}

bool SharedCode::operator==(const SharedCode& other) const {
    return get() == other.get() || (*this && other && get()->asValue() == other->asValue());
}

const LayerSpec& moduleLayerSpec() {
    static const LayerSpec spec{.className = kModuleClass,
                                .summary = "A PyTorch module, with the operations that it ran when it was exported.",
                                .fields = {{"type", FieldKind::Ignored}, {"weights", FieldKind::Ignored}},
                                .ports = {{kMainPort, 0, kMaxNodes}},
                                .traits = {LayerTrait::KerasLacks}};
    return spec;
}

bool hasModules(const Graph& graph) {
    return std::ranges::find(graph.layers, kModuleClass, &Layer::className) != graph.layers.end();
}

std::string displayClassOf(const Layer& layer) {
    const auto type = layer.config.find("type");
    return (layer.className == kModuleClass || layer.className == kTracedClass) && type != layer.config.end() &&
                   type->second.is<std::string>()
               ? type->second.as<std::string>()
               : layer.className;
}

std::string modulePathOf(const std::string& frame) {
    return frame.substr(0, frame.rfind('@'));
}

bool isTensorReference(const Value& argument) {
    return argument.is<std::string>() &&
           (argument.as<std::string>().starts_with('%') || argument.as<std::string>().starts_with('@'));
}

std::vector<std::string> tensorReferencesIn(const Config& arguments) {
    std::vector<std::string> references;
    for (const auto& [name, argument] : arguments) {
        for (const Value& item :
             argument.is<Value::List>() ? std::span(argument.as<Value::List>()) : std::span(&argument, 1)) {
            if (isTensorReference(item)) references.push_back(item.as<std::string>());
        }
    }
    return references;
}

std::optional<int64_t> fixedBatchSizeOf(const Graph& graph) {
    if (!hasModules(graph)) return std::nullopt;
    for (const Layer& layer : graph.layers) {
        const auto shape = layer.config.find("batch_shape");
        if (shape == layer.config.end() || !shape->second.is<Value::List>()) continue;
        const auto& sizes = shape->second.as<Value::List>();
        if (!sizes.empty() && sizes.front().is<int64_t>()) return sizes.front().as<int64_t>();
    }
    return std::nullopt;
}

bool hasOwnLoss(const Graph& graph) {
    return hasModules(graph) && std::ranges::count(graph.outputs, kOwnLossOutput, &Output::name) > 0;
}

std::string lastLossOperationOf(const Graph& graph) {
    std::string last;
    for (const size_t index : graph.topologicalOrder()) {
        if (!graph.nodes[index].code) continue;
        for (const ModuleOperation& operation : graph.nodes[index].code->operations) {
            if (operation.name.ends_with("_loss") || operation.name.starts_with("binary_cross_entropy") ||
                operation.name == "kl_div")
                last = operation.name;
        }
    }
    return last;
}

Graph withoutOwnLoss(Graph graph) {
    if (!hasOwnLoss(graph) || graph.outputs.size() == 1) return graph;
    std::erase_if(graph.outputs, [](const Output& output) { return output.name == kOwnLossOutput; });
    std::set<std::string> needed, layers;
    for (const Output& output : graph.outputs) needed.insert(output.source.node);
    needed = graph.withAncestors(std::move(needed));
    for (const Layer& input : graph.layers) {
        const auto readsSize = [&](const Node& node) {
            return needed.contains(node.name) && nodeReadsSizeOf(node, input.name);
        };
        if (input.className == kInputClass && std::ranges::any_of(graph.nodes, readsSize)) needed.insert(input.name);
    }
    std::erase_if(graph.nodes, [&](const Node& node) { return !needed.contains(node.name); });
    for (const Node& node : graph.nodes) layers.insert(node.layer);
    std::erase_if(graph.layers, [&](const Layer& layer) { return !layers.contains(layer.name); });
    return graph;
}

}  // namespace mantissa
