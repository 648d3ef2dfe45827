#include "engine/io/project/graph_json.h"

#include "engine/model/modules.h"
#include "engine/support/error.h"

namespace mantissa {
namespace {

Source readSource(const JsonCursor& json) {
    if (json.value().is<std::string>()) return {json.string()};
    if (!json.value().is<Value::List>() || json.items().size() != 2) json.refuseAsNot("a name, or [name, output]");
    return {json.items()[0].string(), static_cast<size_t>(json.items()[1].integer(0, kMaxNodes))};
}

Value writeSource(const Source& source) {
    return source.output == 0 ? Value(source.node) : Value::List{source.node, static_cast<int64_t>(source.output)};
}

void readPort(const JsonCursor& json, const std::string& port, Node& node) {
    for (const JsonCursor& source : json.items()) node.ports[port].push_back(readSource(source));
}

Node readCall(const JsonCursor& call, const std::string& layer, size_t index) {
    Node node{call["name"] ? call["name"].string() : callName(layer, index), layer};
    if (call["training"]) node.training = call["training"].flag();
    for (const auto& [key, flag] : call["flags"].members()) node.flags[key] = flag.flag();
    if (call["code"]) node.code = {within(call.path(), [&] { return ModuleCode::from(call["code"].value()); })};
    for (const auto& [key, sources] : call.members()) {
        if (key != "name" && key != "training" && key != "flags" && key != "code") readPort(sources, key, node);
    }
    return node;
}

Config writeCall(const Node& node, size_t index) {
    Config call;
    if (node.name != callName(node.layer, index)) call["name"] = node.name;
    if (node.training) call["training"] = *node.training;
    if (!node.flags.empty()) call["flags"] = Config(node.flags.begin(), node.flags.end());
    if (node.code) call["code"] = node.code->asValue();
    for (const auto& [port, sources] : node.ports) {
        Value::List written;
        for (const Source& source : sources) written.push_back(writeSource(source));
        call[port] = written;
    }
    return call;
}

void readLayer(const JsonCursor& json, Graph& graph) {
    json.allowOnly({"name", "class", "config", "trainable", "input_dtype", kMainPort, "calls"});
    const Layer& layer = graph.layers.emplace_back(
        Layer{json["name"].string(), json["class"].string(), json["config"].config(),
              !json["trainable"] || json["trainable"].flag(), json["input_dtype"] ? json["input_dtype"].string() : ""});
    if (!json["calls"])
        return readPort(json[kMainPort], kMainPort, graph.nodes.emplace_back(Node{layer.name, layer.name}));
    if (json[kMainPort]) refuse("{} has both inputs and calls. Keep one.", json.path());
    size_t index = 0;
    for (const JsonCursor& call : json["calls"].items()) graph.nodes.push_back(readCall(call, layer.name, index++));
}

Config writeLayer(const Layer& layer, const Value::List& calls) {
    Config written{{"name", layer.name}, {"class", layer.className}};
    if (!layer.config.empty()) written["config"] = layer.config;
    if (!layer.trainable) written["trainable"] = false;
    if (!layer.inputDtype.empty()) written["input_dtype"] = layer.inputDtype;
    const Config* const only = calls.size() == 1 ? &calls[0].as<Config>() : nullptr;
    if (only != nullptr && only->size() == only->count(kMainPort)) {
        written.insert(only->begin(), only->end());
    } else {
        written["calls"] = calls;
    }
    return written;
}

}  // namespace

Graph readGraph(const JsonCursor& model) {
    if (!model) model.refuseAsNot("an object with layers and outputs");
    Graph graph{model["name"] ? model["name"].string() : ""};
    for (const JsonCursor& layer : model["layers"].items()) readLayer(layer, graph);
    for (const JsonCursor& output : model["outputs"].items()) {
        if (output.value().is<std::string>()) {
            graph.outputs.push_back({output.string(), {output.string()}});
        } else {
            output.allowOnly({"name", "from"});
            graph.outputs.push_back({output["name"].string(), readSource(output["from"])});
        }
    }
    return graph;
}

Config writeGraph(const Graph& graph) {
    std::map<std::string, Value::List> calls;
    for (const Node& node : graph.nodes) calls[node.layer].emplace_back(writeCall(node, calls[node.layer].size()));
    Value::List layers, outputs;
    for (const Layer& layer : graph.layers) layers.emplace_back(writeLayer(layer, calls[layer.name]));
    for (const auto& [name, source, hasBatchAxis] : graph.outputs) {
        outputs.push_back(source == Source{name} ? Value(name) : Config{{"name", name}, {"from", writeSource(source)}});
    }
    return {{"name", graph.name}, {"layers", layers}, {"outputs", outputs}};
}

}  // namespace mantissa
