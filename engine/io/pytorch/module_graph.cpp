#include "engine/io/pytorch/module_graph.h"

#include "engine/model/lowering.h"
#include "engine/support/error.h"

namespace mantissa {
namespace {

class ModuleGraphBuilder {
public:
    explicit ModuleGraphBuilder(const ExportedProgram& program) : program_(program) {
        for (const ExportedWeight& weight : program.weights) {
            storages_[weight.value] = weight.storage;
            tied_[weight.storage].push_back(&weight);
        }
    }

    std::pair<Graph, Weights> build() && {
        for (const auto& [name, value] : program_.inputs) addInput(name, value);
        std::set<std::string> returned;
        for (const auto& output : program_.outputs) returned.insert(output.value);
        // An output ends its node, so that a loss which follows it can be left out.
        for (bool continues = false; const ExportedOperation& operation : program_.operations) {
            if (!continues || codes_.back().stack != operation.stack) beginNode(operation.stack);
            addOperation(operation);
            continues = std::ranges::none_of(operation.results,
                                             [&](const std::string& result) { return returned.contains(result); });
        }
        for (const auto& [name, value] : program_.outputs) {
            if (storages_.contains(value)) {
                beginNode({""});
                addOperation({"alias", {value}, {{"self", value}}});
            }
            graph_.outputs.push_back({name, sourceOf(value)});
        }
        if (codes_.empty()) refuse("it computes nothing.");
        addUnreadWeights();
        codes_.front().requirements = program_.requirements;
        finishNodes();
        return {std::move(graph_), std::move(weights_)};
    }

private:
    void addInput(const std::string& name, const std::string& value) {
        const ExportedTensor& tensor = program_.tensor(value);
        Value::List sizes = tensor.sizes;
        for (Value& size : sizes) {
            if (!size.isNumber()) size = {};
        }
        const char* const dtype = tensor.isReal() ? "float32" : tensor.dtype == "BOOL" ? "bool" : "int64";
        graph_.add({name, kInputClass, {{"batch_shape", sizes}, {"dtype", tensor.dtype == "F64" ? "float64" : dtype}}});
        producers_[value] = graph_.nodes.size() - 1;
    }

    size_t layerOf(const std::string& path) {
        const auto [entry, isNew] = layers_.try_emplace(path, graph_.layers.size());
        if (!isNew) return entry->second;
        std::string name = path.empty() ? kRootModule : path;
        if (std::ranges::count(program_.inputs, name, &ExportedProgram::Named::name) > 0) name += " (module)";
        const auto known = program_.moduleClasses.find(path);
        const std::string type = known == program_.moduleClasses.end() ? kModuleClass : known->second;
        graph_.layers.push_back({name, kModuleClass, {{"type", type.substr(type.rfind('.') + 1)}}});
        return entry->second;
    }

    void beginNode(const std::vector<std::string>& stack) {
        if (graph_.nodes.size() >= kMaxNodes) refuse("it is past the limit of {} calls of modules.", kMaxNodes);
        const std::string layer = graph_.layers[layerOf(modulePathOf(stack.back()))].name;
        graph_.nodes.push_back({callName(layer, calls_[layer]++), layer});
        codes_.push_back({stack});
    }

    Source sourceOf(const std::string& value) {
        const auto producer = producers_.find(value);
        if (producer == producers_.end()) refuse("it reads {}, which no supported operation gives.", value.substr(1));
        const std::string& node = graph_.nodes[producer->second].name;
        if (producer->second < program_.inputs.size()) return {node};
        std::vector<std::string>& outputs = codes_[producer->second - program_.inputs.size()].outputs;
        const size_t index = std::ranges::find(outputs, value) - outputs.begin();
        if (index == outputs.size()) outputs.push_back(value);
        return {node, index};
    }

    /// Returns the weight's name in the model, and gives it to the module at `path` unless another has it.
    const std::string& adopt(const std::string& storage, const std::string& path) {
        const auto [entry, isNew] = owned_.try_emplace(storage);
        if (!isNew) return entry->second;
        const ExportedWeight& first = *tied_.at(storage).front();
        ModuleWeight weight{first.path, first.array.shape, first.kind, program_.tensor(first.value).dtype};
        for (const ExportedWeight* const each : tied_.at(storage)) {
            if (each->isSaved) weight.keys.push_back(each->path);
            if (!each->isSaved && each->kind == ModuleWeight::Kind::Buffer) weight.bufferName = each->path;
            if (each->path.starts_with(path + '.')) weight.name = each->path.substr(path.size() + 1);
        }
        std::ranges::replace(weight.name, '/', '_');
        const size_t layer = layerOf(path);
        while (weights_.contains(graph_.layers[layer].name + '/' + weight.name)) weight.name += '_';
        declared_[layer].push_back(weight.asValue());
        entry->second = graph_.layers[layer].name + '/' + weight.name;
        if (first.array.size() > 0) weights_[entry->second] = first.array;
        return entry->second;
    }

    /// Returns a tensor as the current node names it, and connects it to that node.
    std::string connect(const std::string& value) {
        Node& node = graph_.nodes.back();
        ModuleCode& code = codes_.back();
        if (const auto storage = storages_.find(value); storage != storages_.end()) {
            const std::string& name = adopt(storage->second, modulePathOf(code.stack.back()));
            return '@' + name.substr(name.substr(0, name.rfind('/')) == node.layer ? node.layer.size() + 1 : 0);
        }
        const auto producer = producers_.find(value);
        if ((producer == producers_.end() || producer->second + 1 != graph_.nodes.size()) &&
            std::ranges::count(code.inputs, value) == 0) {
            node.ports[kMainPort].push_back(sourceOf(value));
            code.inputs.push_back(value);
        }
        return value;
    }

    void addOperation(ModuleOperation operation) {
        for (auto& entry : operation.arguments)
            replaceTensorsIn(entry.second, [&](const std::string& value) { return connect(value); });
        for (const std::string& result : operation.results) producers_[result] = graph_.nodes.size() - 1;
        codes_.back().operations.push_back(std::move(operation));
    }

    /// These are kept so that the whole state_dict can be saved again. Each goes to the nearest module that is a layer.
    void addUnreadWeights() {
        for (const ExportedWeight& weight : program_.weights) {
            if (!weight.isSaved) continue;
            std::string path = weight.path;
            while (!path.empty() && !layers_.contains(path))
                path.resize(path.find('.') == std::string::npos ? 0 : path.rfind('.'));
            adopt(weight.storage, layers_.contains(path) ? path : modulePathOf(codes_.front().stack.back()));
        }
        for (auto& [layer, weights] : declared_) graph_.layers[layer].config["weights"] = std::move(weights);
    }

    /// Lists the nodes by layer, as a project file does, so that the model computes in the same order after a save.
    void finishNodes() {
        for (size_t next = program_.inputs.size(); ModuleCode & code : codes_) {
            if (code.outputs.empty()) code.outputs = code.operations.back().results;
            graph_.nodes[next++].code = {std::make_shared<const ModuleCode>(std::move(code))};
        }
        std::map<std::string, size_t> positions;
        for (const Layer& layer : graph_.layers) positions.emplace(layer.name, positions.size());
        std::ranges::stable_sort(graph_.nodes, {}, [&](const Node& node) { return positions.at(node.layer); });
    }

    const ExportedProgram& program_;
    Graph graph_;
    Weights weights_;
    std::vector<ModuleCode> codes_;                                   // For each node after the inputs.
    std::map<std::string, size_t> producers_;                         // The node of each value.
    std::map<std::string, size_t> layers_;                            // By module path.
    std::map<std::string, size_t> calls_;                             // By layer.
    std::map<std::string, std::string> storages_;                     // By value.
    std::map<std::string, std::vector<const ExportedWeight*>> tied_;  // By storage, as is the next.
    std::map<std::string, std::string> owned_;
    std::map<size_t, Value::List> declared_;  // Each layer's setting "weights".
};

}  // namespace

std::pair<Graph, Weights> buildModuleGraph(const ExportedProgram& program) {
    return ModuleGraphBuilder(program).build();
}

}  // namespace mantissa
