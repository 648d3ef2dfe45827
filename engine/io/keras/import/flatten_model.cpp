#include "engine/io/keras/import/flatten_model.h"

#include <algorithm>
#include <utility>

#include "engine/io/keras/config_json.h"
#include "engine/io/keras/import/layer_config.h"
#include "engine/io/keras/import/operations.h"
#include "engine/io/keras/import/tensor_history.h"
#include "engine/io/keras/name_suffixes.h"
#include "engine/model/catalogue.h"
#include "engine/model/modules.h"
#include "engine/support/error.h"

namespace mantissa {
namespace {

using Sources = std::vector<Source>;

bool isModel(const JsonCursor& entry) {
    const std::string className = entry["class_name"].string();
    return className == "Sequential" || className == "Functional";
}

/// Returns the nested model that the entry is, or that it applies to each time step through TimeDistributed.
std::optional<JsonCursor> nestedModel(const JsonCursor& entry) {
    if (isModel(entry)) return entry;
    return entry["class_name"].string() == "TimeDistributed" ? nestedModel(entry["config"]["layer"]) : std::nullopt;
}

std::string entryName(const JsonCursor& entry) {
    return (entry["name"] ? entry["name"] : entry["config"]["name"]).string();
}

/// What a layer or a nested model inherits from the models around it.
struct Scope {
    std::string path;  // The name in the flat graph, such as "base/conv1".
    LayerOrigin origin;
    bool trainable = true;
    std::optional<bool> training{};
    int timeDistributed = 0;  // The number of TimeDistributed wrappers around the enclosing models.
};

/// Limits the entries that are read, since nested models that are called many times could list far more layers than
/// they call.
constexpr size_t kMaxVisits = 20 * kMaxNodes;

[[noreturn]] void refuseAsTooLarge() {
    refuse("the model is past the limit of {} layers and calls.", kMaxNodes);
}

/// Replays a model's calls as Keras does when it loads a config, but adds a node to one flat graph for each.
class Flattener {
public:
    explicit Flattener(KerasVersion version) : version_(version) {}

    KerasModel run(const JsonCursor& model) && {
        if (!isModel(model)) {
            refuse(
                "its class is '{}', but only Sequential and Functional models are supported, since a subclass's code "
                "is not in its file.",
                model["class_name"].string());
        }
        const JsonCursor name = model["config"]["name"];
        result_.graph.name = name ? name.string() : "";
        for (Output& output : callModel(model, {}, nullptr)) {
            if (output.name.ends_with(kKeepsMaskSuffix))
                output.name.resize(output.name.size() - kKeepsMaskSuffix.size());
            // A layer with several outputs gives its name to the first, and adds :1, :2 for the others.
            const int earlier = outputNames_[output.name]++;
            if (earlier > 0) output.name += fmt::format(":{}", earlier);
            result_.graph.outputs.push_back(std::move(output));
        }
        listCallsByLayer(result_.graph);
        return std::move(result_);
    }

private:
    using Ports = std::map<std::string, Sources>;

    /// One entry of a model's "layers" list: a layer, a keras.ops call or a nested model.
    struct Member {
        JsonCursor entry;
        std::string name;
        Scope scope;
        Config callSettings{};
        std::string operation{};  // For a keras.ops call, the layer class that stands for it.
        std::optional<Policy> operationPolicy{};
        SharedCode code{};  // For a call of a traced layer.
    };

    /// A layer that is already in the graph.
    struct AddedLayer {
        size_t callCount;
        Config callSettings;
        std::string activation{};  // The name of the activation layer that follows each call, if any.
    };

    static std::vector<Member> readMembers(const JsonCursor& model, const Scope& outer) {
        const JsonCursor trainable = model["config"]["trainable"];
        std::map<std::string, size_t> counts;
        std::vector<Member> members;
        for (const JsonCursor& entry : model["config"]["layers"].items()) {
            const std::string kind = snakeCase(entry["class_name"].string());
            const size_t earlier = isKerasOperation(entry) ? 0 : counts[kind]++;
            const std::string name = entryName(entry);
            LayerOrigin origin = outer.origin;
            origin.weightGroup += "/layers/" + numberedName(kind, earlier);
            origin.ownName = name;
            if (origin.position.empty()) origin.outerName = name;
            origin.position.push_back(members.size());
            members.push_back(
                {entry,
                 name,
                 {outer.path.empty() ? name : outer.path + "/" + name, origin,
                  outer.trainable && (!trainable || trainable.flag()), outer.training, outer.timeDistributed}});
        }
        return members;
    }

    /// Adds a model's layers to the graph, and returns its outputs. `inputSources` is null for the outermost model,
    /// which alone keeps its input layers.
    std::vector<Output> callModel(const JsonCursor& model, const Scope& scope, const Sources* inputSources) {
        const std::vector<Member> members = readMembers(model, scope);
        if (members.empty()) refuse("the model has no layers.");
        visits_ += members.size();
        if (visits_ > kMaxVisits) refuseAsTooLarge();
        if (model["class_name"].string() == "Functional") return callFunctional(model["config"], members, inputSources);
        if (inputSources == nullptr && members[0].entry["class_name"].string() != kInputClass) {
            refuse("the model has no input shape. Begin it with keras.Input, or build it, before saving.");
        }
        Sources current = inputSources == nullptr ? Sources{} : *inputSources;
        for (const Member& member : members) {
            if (inputSources != nullptr && member.entry["class_name"].string() == kInputClass) continue;
            current = call(member, current.empty() ? Ports{} : Ports{{kMainPort, current}});
        }
        std::vector<Output> outputs;
        for (const Source& source : current) outputs.push_back({members.back().name, source});
        return outputs;
    }

    /// Renames an input that Keras named by itself ("input_layer_2") to its key in the model's dict of inputs, which
    /// the user chose.
    static Member namedByDictKey(Member input, const NamedHistories& inputs) {
        for (const auto& [key, history] : inputs) {
            if (history.layer == input.name && input.name.starts_with("input_layer")) input.scope.path = key;
        }
        return input;
    }

    std::vector<Output> callFunctional(const JsonCursor& config, const std::vector<Member>& members,
                                       const Sources* inputSources) {
        const NamedHistories inputs = readEndpoints(config["input_layers"]);
        NamedHistories outputHistories = readEndpoints(config["output_layers"]);
        if (inputSources != nullptr && inputSources->size() != inputs.size())
            refuse("it takes {} inputs but is given {}.", inputs.size(), inputSources->size());

        Results results;
        for (size_t i = 0; inputSources != nullptr && i < inputs.size(); ++i)
            results[inputs[i].second.layer] = {{{(*inputSources)[i]}, true}};
        for (size_t i = 0; inputSources == nullptr && i < inputs.size(); ++i) {
            const auto member = std::ranges::find(members, inputs[i].second.layer, &Member::name);
            if (member == members.end() || member->entry["class_name"].string() != kInputClass)
                refuse("the input '{}' is not an input layer.", inputs[i].first);
            results[member->name] = {{call(namedByDictKey(*member, inputs), {}), false}};
        }
        while (makeReadyCalls(members, results)) {
        }

        std::vector<Output> outputs;
        for (auto& [name, history] : outputHistories) {
            // Only among the outputs does Keras count a nested Functional model's own definition as its first call.
            const auto member = std::ranges::find(members, history.layer, &Member::name);
            if (member != members.end() && member->entry["class_name"].string() == "Functional" && history.call > 0)
                --history.call;
            const std::optional<Source> source = find(results, history);
            if (!source) refuse("the output '{}' is not connected to the model's inputs.", name);
            outputs.push_back({name, *source});
        }
        return outputs;
    }

    /// The outputs of one call.
    struct Result {
        Sources sources;
        /// False for a layer, where `sources` has only the first output, since only lowering knows how many there are.
        bool complete;
    };
    /// The calls made so far, by the name of the entry and then by call index.
    using Results = std::map<std::string, std::vector<Result>>;

    static std::optional<Source> find(const Results& results, const TensorHistory& history) {
        const auto calls = results.find(history.layer);
        if (calls == results.end() || history.call >= calls->second.size()) return std::nullopt;
        const auto& [sources, complete] = calls->second[history.call];
        if (!complete) return Source{sources.front().node, history.output};
        return history.output < sources.size() ? std::optional(sources[history.output]) : std::nullopt;
    }

    /// Makes each call whose inputs exist, and returns whether there was one. It may take several rounds to make them
    /// all, since a shared layer's later calls are listed before their inputs.
    bool makeReadyCalls(const std::vector<Member>& members, Results& results) {
        bool progress = false;
        for (const Member& member : members) {
            const std::vector<JsonCursor> calls = member.entry["inbound_nodes"].items();
            for (size_t next = results[member.name].size(); next < calls.size(); ++next) {
                Member called = member;
                const std::optional<Ports> ports = within(fmt::format("layer '{}'", member.scope.path),
                                                          [&] { return readCall(calls[next], results, called); });
                if (!ports) break;
                const JsonCursor training = calls[next]["kwargs"]["training"];
                // Keras 3.0 to 3.15 save training=False on every such call, and fit() and predict() replace it.
                if (training && (version_.isKeras2() || version_ >= KerasVersion{3, 16}))
                    called.scope.training = training.flag();
                if (const JsonCursor code = calls[next]["code"]) called.code = {ModuleCode::from(code.value())};
                results[member.name].push_back({call(called, *ports), nestedModel(member.entry).has_value()});
                progress = true;
            }
        }
        return progress;
    }

    /// Returns a call's sources by port, or nothing if one of them does not exist yet. Stores the call's settings in
    /// `member`.
    std::optional<Ports> readCall(const JsonCursor& call, const Results& results, Member& member) {
        std::map<std::string, std::vector<JsonCursor>> byPort;
        bool isSupported = true;
        if (isKerasOperation(member.entry)) {
            // A Constant layer would have no time axis for TimeDistributed to fold.
            const bool arraysHaveDtypes = !version_.isKeras2() && member.scope.timeDistributed == 0;
            const auto [layer, inputs, policy] = readKerasOperation(member.entry, call, arraysHaveDtypes);
            member.operationPolicy = policy;
            std::tie(member.operation, member.callSettings) = std::pair(layer.className, layer.config);
            isSupported = findLayerSpec(layer.className) != nullptr;
            byPort = inputs;
        } else if (nestedModel(member.entry) || isSupportedKerasLayer(member.entry)) {
            byPort = readCallTensors(member.entry["class_name"].string(), call);
            member.callSettings = readCallSettings(call);
        } else {
            isSupported = false;
            byPort[kMainPort] = {call["args"]};
            for (const auto& [key, argument] : call["kwargs"].members()) {
                if (!key.ends_with(kMaskPort)) byPort[kMainPort].push_back(argument);
            }
        }
        std::map<std::string, std::vector<CallInput>> inputs;
        for (const auto& [port, arguments] : byPort) {
            for (const JsonCursor& argument : arguments) {
                const bool isLiteral = !member.operation.empty() && argument && !containsKerasTensor(argument.value());
                if (isSupported && isLiteral) {
                    inputs[port].emplace_back(argument);
                } else {
                    appendCallInputs(argument, !isSupported, inputs[port]);
                }
            }
        }
        return sourcesOf(inputs, results, member.scope);
    }

    /// Returns nothing if a tensor does not exist yet. Otherwise it adds a layer for each constant.
    std::optional<Ports> sourcesOf(const std::map<std::string, std::vector<CallInput>>& inputs, const Results& results,
                                   const Scope& scope) {
        const auto isMissing = [&](const CallInput& input) {
            return std::holds_alternative<TensorHistory>(input) && !find(results, std::get<TensorHistory>(input));
        };
        for (const auto& entry : inputs) {
            if (std::ranges::any_of(entry.second, isMissing)) return std::nullopt;
        }
        Ports ports;
        for (const auto& [port, given] : inputs) {
            for (const CallInput& input : given) {
                const auto* const history = std::get_if<TensorHistory>(&input);
                ports[port].push_back(history != nullptr ? find(results, *history).value_or(Source{})
                                                         : addConstant(std::get<JsonCursor>(input), scope));
            }
        }
        return ports;
    }

    Source addConstant(const JsonCursor& array, const Scope& scope) {
        if (++calls_ > kMaxNodes) refuseAsTooLarge();
        if (scope.timeDistributed > 0) refuse("it is called with a constant, inside a TimeDistributed.");
        const std::string name = numberedName(scope.path + "_constant", constantCounts_[scope.path]++);
        add({name, kConstantClass, readKerasConstant(array)}, {});
        result_.policies[name] = {.infers = true};
        result_.operations.insert(name);
        result_.graph.nodes.push_back({name, name});
        return {name};
    }

    /// Returns the flags in which a call differs from the layer's first, whose arguments are `first`.
    static std::map<std::string, bool> ownFlags(const Member& member, const Config& first) {
        std::map<std::string, bool> flags;
        if (member.callSettings == first) return flags;
        if (!member.operation.empty())
            refuse("layer '{}': its calls must agree in every argument that is not a tensor.", member.scope.path);
        for (const char* flag : kCallFlags) {
            if (member.callSettings.contains(flag) != first.contains(flag)) flags[flag] = !first.contains(flag);
        }
        return flags;
    }

    /// Adds one call of an entry to the graph, and the layer too on its first call.
    Sources call(const Member& member, Ports ports) {
        if (++calls_ > kMaxNodes) refuseAsTooLarge();
        if (isModel(member.entry)) {
            Sources sources;
            for (const Output& output : callModel(member.entry, member.scope, &ports[kMainPort]))
                sources.push_back(output.source);
            if (member.name.ends_with(kKeepsMaskSuffix) && ports.contains(kMaskPort) && !result_.graph.nodes.empty())
                result_.graph.nodes.back().ports[kMaskPort] = ports[kMaskPort];
            return sources;
        }
        if (nestedModel(member.entry)) {
            // A model applied to each step is each of its layers applied to each step.
            Member inner{member.entry["config"]["layer"], member.name, member.scope};
            inner.scope.origin.weightGroup += "/layer";
            ++inner.scope.timeDistributed;
            return call(inner, std::move(ports));
        }
        const std::string& path = member.scope.path;
        const auto [found, isNew] = addedLayers_.try_emplace(path, AddedLayer{0, member.callSettings});
        AddedLayer& added = found->second;
        if (isNew) within(fmt::format("layer '{}'", path), [&] { addLayer(member, added); });
        if (result_.origins.at(path).position != member.scope.origin.position)
            refuse("two layers are called '{}'.", path);
        const size_t number = added.callCount++;
        std::vector<Node>& nodes = result_.graph.nodes;
        nodes.push_back({callName(path, number), path, std::move(ports), member.scope.training,
                         ownFlags(member, added.callSettings), member.code});
        if (const std::string& after = added.activation; !after.empty())
            nodes.push_back({callName(after, number), after, {{kMainPort, {{callName(path, number)}}}}});
        return {{nodes.back().name}};
    }

    /// Adds the layer for a keras.ops call. Keras casts no inputs for one, so it gets the policy _infer unless it has a
    /// dtype argument.
    void addOperation(const Member& member) {
        const std::string& name = member.scope.path;
        Layer layer{name, member.operation, member.callSettings};
        const LayerSpec* const spec = findLayerSpec(layer.className);
        if (member.operationPolicy) {
            result_.policies[name] = *member.operationPolicy;
        } else if (spec != nullptr && !spec->computesMask()) {
            result_.policies[name] = {.infers = true};
        }
        result_.operations.insert(name);
        add(std::move(layer), member.scope);
    }

    void addLayer(const Member& member, AddedLayer& added) {
        if (!member.operation.empty()) return addOperation(member);
        auto [layer, dtype, weightSubgroup, activation] =
            readKerasLayer(member.entry, member.scope.path, member.scope.trainable);
        if (findLayerSpec(layer.className) != nullptr)
            layer.config.insert(member.callSettings.begin(), member.callSettings.end());
        if (!dtype.note.empty()) result_.notes[dtype.note].push_back(layer.name);
        std::vector layers{layer};
        if (activation)
            added.activation =
                layers.emplace_back(Layer{layer.name + "/activation", activation->className, activation->config}).name;
        Scope scope = member.scope;
        scope.origin.weightGroup += weightSubgroup;
        scope.origin.frozenFromOutside = version_.isKeras2() && !scope.trainable;
        for (Layer& each : layers) {
            if (dtype.policy) result_.policies[each.name] = *dtype.policy;
            add(std::move(each), scope);
        }
    }

    /// Adds the layer to the graph, inside a TimeDistributed for each one that is around its models.
    void add(Layer layer, const Scope& scope) {
        for (int i = 0; i < scope.timeDistributed && findLayerSpec(layer.className) != nullptr; ++i) {
            layer.config = {{"layer", ClassConfig{layer.className, layer.config}.asValue()}};
            layer.className = "TimeDistributed";
        }
        if (!result_.origins.emplace(layer.name, scope.origin).second)
            refuse("two layers are called '{}'.", layer.name);
        result_.graph.layers.push_back(std::move(layer));
    }

    KerasVersion version_;
    KerasModel result_;
    std::map<std::string, AddedLayer> addedLayers_;
    std::map<std::string, int> outputNames_;
    std::map<std::string, size_t> constantCounts_;  // By the layer that reads them.
    size_t calls_ = 0, visits_ = 0;
};

}  // namespace

KerasModel flattenModel(const JsonCursor& model, KerasVersion version) {
    return Flattener(version).run(model);
}

}  // namespace mantissa
