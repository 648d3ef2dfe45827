#include "engine/io/keras/import/imported_model.h"

#include <algorithm>
#include <utility>

#include "engine/io/keras/config_json.h"
#include "engine/io/keras/import/layer_config.h"
#include "engine/io/keras/keras_masks.h"
#include "engine/io/keras/import/operations.h"
#include "engine/io/keras/import/substituted_layers.h"
#include "engine/io/keras/import/keras2_upgrade.h"
#include "engine/model/catalogue.h"
#include "engine/support/error.h"

namespace mantissa {
namespace {

using Sources = std::vector<Source>;

bool isModel(const JsonPlace& entry) {
    const std::string className = entry["class_name"].string();
    return className == "Sequential" || className == "Functional";
}

/// The model that a layer is, or that it applies to each time step.
std::optional<JsonPlace> modelIn(const JsonPlace& entry) {
    if (isModel(entry)) return entry;
    return entry["class_name"].string() == "TimeDistributed" ? modelIn(entry["config"]["layer"]) : std::nullopt;
}

std::string nameOf(const JsonPlace& entry) {
    return (entry["name"] ? entry["name"] : entry["config"]["name"]).string();
}

/// Keras's [layer, call, output].
struct History {
    std::string layer;
    size_t call;
    size_t output;
};

History readHistory(const JsonPlace& place) {
    const std::vector<JsonPlace> parts = place.items();
    if (parts.size() != 3) place.refuseAsNot("[layer, node, tensor]");
    return {parts[0].string(), static_cast<size_t>(parts[1].integer(0, kMaxNodes)),
            static_cast<size_t>(parts[2].integer(0, kMaxNodes))};
}

/// A model's inputs or outputs are one history, a list of them, or an object of them by name.
void readEnds(const JsonPlace& place, const std::string& name, std::vector<std::pair<std::string, History>>& ends) {
    if (place.value().is<Config>()) {
        for (const auto& [key, member] : place.members()) readEnds(member, key, ends);
        return;
    }
    const std::vector<JsonPlace> items = place.items();
    if (!items.empty() && items[0].value().is<std::string>()) {
        ends.emplace_back(name.empty() ? items[0].string() : name, readHistory(place));
        return;
    }
    for (const JsonPlace& item : items) readEnds(item, "", ends);
}

void readTensors(const JsonPlace& argument, bool skipsConstants, std::vector<History>& tensors) {
    if (argument.value().is<Value::List>()) {
        for (const JsonPlace& item : argument.items()) readTensors(item, skipsConstants, tensors);
    } else if (!argument.value().is<Config>()) {
        if (argument && !skipsConstants)
            refuse("it is called with the constant {}, which is not supported.", argument.value().describe());
    } else if (isKerasTensor(argument.value())) {
        tensors.push_back(readHistory(argument["config"]["keras_history"]));
    } else {
        for (const auto& [key, member] : argument.members()) readTensors(member, skipsConstants, tensors);
    }
}

/// Where a model or layer stands in the outermost model.
struct Scope {
    std::string path;
    KerasPlace place;
    bool trainable = true;
    std::optional<bool> training{};
    int timeDistributed = 0;  // How many such wrappers are around the models that it is in.
};

/// Nested models that are called many times could list far more layers than they call.
constexpr size_t kMostVisits = 20 * kMaxNodes;

[[noreturn]] void refuseAsTooLarge() {
    refuse("the model is past the limit of {} layers and calls.", kMaxNodes);
}

class Flattener {
public:
    explicit Flattener(KerasVersion version) : version_(version) {}

    KerasModel run(const JsonPlace& model) && {
        if (!isModel(model)) {
            refuse(
                "its class is '{}', but only Sequential and Functional models are supported, since a subclass's code "
                "is not in its file.",
                model["class_name"].string());
        }
        const JsonPlace name = model["config"]["name"];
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

    struct Member {
        JsonPlace entry;
        std::string name;
        Scope scope;
        Config callSettings{};
        std::string operation{};  // The class that stands for it, if it is one.
    };

    struct Place {
        size_t calls;
        Config callSettings;
        std::string activation{};  // The layer that follows each of its calls, if any.
    };

    static std::vector<Member> membersOf(const JsonPlace& model, const Scope& outer) {
        const JsonPlace trainable = model["config"]["trainable"];
        std::map<std::string, int> counts;
        std::vector<Member> members;
        for (const JsonPlace& entry : model["config"]["layers"].items()) {
            const std::string kind = snakeCase(entry["class_name"].string());
            const int earlier = isKerasOperation(entry) ? 0 : counts[kind]++;
            const std::string name = nameOf(entry);
            KerasPlace place = outer.place;
            place.weightGroup += "/layers/" + kind + (earlier == 0 ? "" : fmt::format("_{}", earlier));
            place.ownName = name;
            if (place.position.empty()) place.outerName = name;
            place.position.push_back(members.size());
            members.push_back(
                {entry,
                 name,
                 {outer.path.empty() ? name : outer.path + "/" + name, place,
                  outer.trainable && (!trainable || trainable.flag()), outer.training, outer.timeDistributed}});
        }
        return members;
    }

    /// `given` is null for the outermost model, whose input layers stay.
    std::vector<Output> callModel(const JsonPlace& model, const Scope& scope, const Sources* given) {
        const std::vector<Member> members = membersOf(model, scope);
        if (members.empty()) refuse("the model has no layers.");
        visits_ += members.size();
        if (visits_ > kMostVisits) refuseAsTooLarge();
        if (model["class_name"].string() == "Functional") return callFunctional(model["config"], members, given);
        if (given == nullptr && members[0].entry["class_name"].string() != kInputClass) {
            refuse("the model has no input shape. Begin it with keras.Input, or build it, before saving.");
        }
        Sources flowing = given == nullptr ? Sources{} : *given;
        for (const Member& member : members) {
            if (given != nullptr && member.entry["class_name"].string() == kInputClass) continue;
            flowing = call(member, flowing.empty() ? Ports{} : Ports{{kMainPort, flowing}});
        }
        std::vector<Output> outputs;
        for (const Source& source : flowing) outputs.push_back({members.back().name, source});
        return outputs;
    }

    /// An input that Keras named by itself takes its key in the model's dict of inputs, which the user chose.
    static Member underItsKey(Member input, const std::vector<std::pair<std::string, History>>& inputs) {
        for (const auto& [key, history] : inputs) {
            if (history.layer == input.name && input.name.starts_with("input_layer")) input.scope.path = key;
        }
        return input;
    }

    std::vector<Output> callFunctional(const JsonPlace& config, const std::vector<Member>& members,
                                       const Sources* given) {
        std::vector<std::pair<std::string, History>> inputs, ends;
        readEnds(config["input_layers"], "", inputs);
        readEnds(config["output_layers"], "", ends);
        if (given != nullptr && given->size() != inputs.size())
            refuse("it takes {} inputs but is given {}.", inputs.size(), given->size());

        Results results;
        for (size_t i = 0; given != nullptr && i < inputs.size(); ++i)
            results[inputs[i].second.layer] = {{{(*given)[i]}, true}};
        for (size_t i = 0; given == nullptr && i < inputs.size(); ++i) {
            const auto member = std::ranges::find(members, inputs[i].second.layer, &Member::name);
            if (member == members.end() || member->entry["class_name"].string() != kInputClass)
                refuse("the input '{}' is not an input layer.", inputs[i].first);
            results[member->name] = {{call(underItsKey(*member, inputs), {}), false}};
        }
        while (makeReadyCalls(members, results)) {
        }

        std::vector<Output> outputs;
        for (auto& [name, history] : ends) {
            // Here alone, Keras counts a nested Functional model's own definition as its first call.
            const auto member = std::ranges::find(members, history.layer, &Member::name);
            if (member != members.end() && member->entry["class_name"].string() == "Functional" && history.call > 0)
                --history.call;
            const std::optional<Source> source = find(results, history);
            if (!source) refuse("the output '{}' is not connected to the model's inputs.", name);
            outputs.push_back({name, *source});
        }
        return outputs;
    }

    struct Result {
        Sources sources;
        bool complete;  // Else it is a layer's first output, and how many it has is found when it is lowered.
    };
    using Results = std::map<std::string, std::vector<Result>>;

    static std::optional<Source> find(const Results& results, const History& history) {
        const auto calls = results.find(history.layer);
        if (calls == results.end() || history.call >= calls->second.size()) return std::nullopt;
        const auto& [sources, complete] = calls->second[history.call];
        if (!complete) return Source{sources.front().node, history.output};
        return history.output < sources.size() ? std::optional(sources[history.output]) : std::nullopt;
    }

    /// A shared layer's later calls are listed before what feeds them, so it may take several rounds to make them all.
    bool makeReadyCalls(const std::vector<Member>& members, Results& results) {
        bool progress = false;
        for (const Member& member : members) {
            const std::vector<JsonPlace> calls = member.entry["inbound_nodes"].items();
            for (size_t next = results[member.name].size(); next < calls.size(); ++next) {
                Member called = member;
                const std::optional<Ports> ports = within(fmt::format("layer '{}'", member.scope.path),
                                                          [&] { return readCall(calls[next], results, called); });
                if (!ports) break;
                const JsonPlace training = calls[next]["kwargs"]["training"];
                // Keras 3.0 to 3.15 save training=False on every such call, and fit() and predict() replace it.
                if (training && (version_.isKeras2() || version_ >= KerasVersion{3, 16}))
                    called.scope.training = training.flag();
                results[member.name].push_back({call(called, *ports), modelIn(member.entry).has_value()});
                progress = true;
            }
        }
        return progress;
    }

    /// Empty until all that feeds the call has been made. `member` receives the call's settings.
    static std::optional<Ports> readCall(const JsonPlace& call, const Results& results, Member& member) {
        std::map<std::string, std::vector<JsonPlace>> byPort;
        bool isKnown = true;
        if (isKerasOperation(member.entry)) {
            const auto [layer, tensors] = readKerasOperation(member.entry, call);
            std::tie(member.operation, member.callSettings) = std::pair(layer.className, layer.config);
            isKnown = findLayerSpec(layer.className) != nullptr;
            byPort[kMainPort] = tensors;
        } else if (modelIn(member.entry) || isKnownKerasLayer(member.entry)) {
            byPort = tensorsInCall(member.entry["class_name"].string(), call);
            member.callSettings = settingsInCall(call);
        } else {
            isKnown = false;
            byPort[kMainPort] = {call["args"]};
            for (const auto& [key, argument] : call["kwargs"].members()) {
                if (!key.ends_with(kMaskPort)) byPort[kMainPort].push_back(argument);
            }
        }
        Ports ports;
        for (const auto& [port, arguments] : byPort) {
            std::vector<History> tensors;
            for (const JsonPlace& argument : arguments) readTensors(argument, !isKnown, tensors);
            for (const History& history : tensors) {
                const std::optional<Source> source = find(results, history);
                if (!source) return std::nullopt;
                ports[port].push_back(*source);
            }
        }
        return ports;
    }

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
        if (modelIn(member.entry)) {
            // A model applied to each step is each of its layers applied to each step.
            Member inner{member.entry["config"]["layer"], member.name, member.scope};
            inner.scope.place.weightGroup += "/layer";
            ++inner.scope.timeDistributed;
            return call(inner, std::move(ports));
        }
        const std::string& path = member.scope.path;
        const auto [place, isNew] = places_.try_emplace(path, Place{0, member.callSettings});
        if (isNew) within(fmt::format("layer '{}'", path), [&] { addLayer(member, place->second); });
        if (result_.places.at(path).position != member.scope.place.position)
            refuse("two layers are called '{}'.", path);
        if (place->second.callSettings != member.callSettings)
            refuse("layer '{}': its calls must agree in every argument that is not a tensor.", path);
        const size_t number = place->second.calls++;
        std::vector<Node>& nodes = result_.graph.nodes;
        nodes.push_back({callName(path, number), path, std::move(ports), member.scope.training});
        if (const std::string& after = place->second.activation; !after.empty())
            nodes.push_back({callName(after, number), after, {{kMainPort, {{callName(path, number)}}}}});
        return {{nodes.back().name}};
    }

    /// Keras casts nothing for an operation, so it computes in whatever arrives.
    void addOperation(const Member& member) {
        const std::string& name = member.scope.path;
        Layer layer{name, member.operation, member.callSettings};
        const Value dtype = layer.config["dtype"];
        layer.config.erase("dtype");
        const LayerSpec* const spec = findLayerSpec(layer.className);
        if (dtype.is<std::string>() && dtype.as<std::string>().find("float") != std::string::npos) {
            result_.policies[name] = Policy::parse(dtype.as<std::string>());
        } else if (!dtype.isNull() && layer.className == "Affine") {
            layer = {name, "keras.ops.Cast (to " + dtype.describe() + ")"};
        } else if (spec != nullptr && (spec->family != kMaskFamily || layer.className == "ExpandDims")) {
            result_.policies[name] = {.infers = true};
        }
        result_.operations.insert(name);
        add(std::move(layer), member.scope);
    }

    void addLayer(const Member& member, Place& place) {
        if (!member.operation.empty()) return addOperation(member);
        auto [layer, dtype, weightPart, activation] =
            readKerasLayer(member.entry, member.scope.path, member.scope.trainable);
        if (findLayerSpec(layer.className) != nullptr)
            layer.config.insert(member.callSettings.begin(), member.callSettings.end());
        if (!dtype.note.empty()) result_.notes[dtype.note].push_back(layer.name);
        std::vector layers{layer};
        if (activation)
            place.activation =
                layers.emplace_back(Layer{layer.name + "/activation", activation->className, activation->config}).name;
        Scope scope = member.scope;
        scope.place.weightGroup += weightPart;
        scope.place.frozenFromOutside = version_.isKeras2() && !scope.trainable;
        for (Layer& each : layers) {
            if (dtype.policy) result_.policies[each.name] = *dtype.policy;
            add(std::move(each), scope);
        }
    }

    void add(Layer layer, const Scope& scope) {
        for (int i = 0; i < scope.timeDistributed && findLayerSpec(layer.className) != nullptr; ++i) {
            layer.config = {{"layer", Configured{layer.className, layer.config}.asValue()}};
            layer.className = "TimeDistributed";
        }
        if (!result_.places.emplace(layer.name, scope.place).second) refuse("two layers are called '{}'.", layer.name);
        result_.graph.layers.push_back(std::move(layer));
    }

    KerasVersion version_;
    KerasModel result_;
    std::map<std::string, Place> places_;
    std::map<std::string, int> outputNames_;
    size_t calls_ = 0, visits_ = 0;
};

}  // namespace

void listCallsByLayer(Graph& graph) {
    std::map<std::string_view, size_t> indices;
    for (const Layer& layer : graph.layers) indices.emplace(layer.name, indices.size());
    std::ranges::stable_sort(graph.nodes, {}, [&](const Node& node) { return indices.at(node.layer); });
}

KerasModel readKerasModel(const JsonPlace& model, KerasVersion version) {
    if (!model.value().is<Config>()) model.refuseAsNot("an object");
    Value config = withInputLayer(model);
    if (version.isKeras2()) config = upgradedFromKeras2(JsonPlace(config));
    KerasModel read = Flattener(version).run(JsonPlace(config));
    recognisePositionEmbeddings(read);
    recogniseInferenceCrops(read, version);
    if (version.isKeras2()) {
        loseMasksAtOperations(read);
    } else {
        if (version <= KerasVersion{3, 3}) loseMasksAtMerges(read);
        loseMasksAsKerasDoes(read, version >= KerasVersion{3, 16});
    }
    if (version >= KerasVersion{3, 8}) loseAttendedMasks(read);
    dropImplicitMasks(read);
    return read;
}

}  // namespace mantissa
