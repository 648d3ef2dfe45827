#include "engine/io/keras/export/graph_writer.h"

#include <algorithm>
#include <ranges>

#include "engine/io/keras/export/tensor_map.h"
#include "engine/io/keras/export/operations.h"
#include "engine/io/keras/config_json.h"
#include "engine/io/keras/import/substituted_layers.h"

namespace mantissa {
namespace {

std::string withoutSlashes(std::string name) {
    std::ranges::replace(name, '/', '_');
    return name;
}

/// Takes an activation that Keras 3 has no name for out of a layer, or out of the one that it applies to each step.
std::string takeUnnamedActivation(Configured& layer) {
    if (layer.className == "TimeDistributed") {
        Configured inner = Configured::from(layer.config["layer"]);
        const std::string taken = takeUnnamedActivation(inner);
        layer.config["layer"] = inner.asValue();
        return taken;
    }
    const auto activation = layer.config.find("activation");
    if (isRecurrent(layer.className) || activation == layer.config.end()) return "";
    if (activation->second != Value("gelu_tanh") && activation->second != Value("hard_sigmoid_keras2")) return "";
    return std::exchange(activation->second, "linear").as<std::string>();
}

/// One call of a layer, with all that is known of it.
struct Call {
    const Node& node;
    const Layer& layer;
    const LayerSpec& spec;
    Settings settings;
    std::vector<Source> inputs;

    std::vector<Source> wired(const std::string& port) const {
        return node.ports.contains(port) ? node.ports.at(port) : std::vector<Source>{};
    }
    bool is(std::string_view className) const { return spec.className == className; }
    bool takes(const char* port) const { return std::ranges::count(spec.ports, port, &Port::name) > 0; }
    bool recurs() const { return takes(kStatePort); }
    bool isOn(const char* flag) const { return spec.hasField(flag) && settings.flag(flag); }
};

class GraphWriter {
public:
    GraphWriter(const Project& project, const Policies& policies, const LoweredModel& model, ExportNotes& notes)
        : project_(project), graph_(project.graph), policies_(policies), model_(model), notes_(notes) {}

    ExportedGraph run() {
        for (const auto& entry : names_) config_.reserveName(entry.second);
        const std::vector<size_t> order = graph_.order();
        const std::set<std::string> used = findUses(order);
        for (const Node& node : graph_.nodes) {
            if (node.ports.empty()) writeInput(callOf(node));
        }
        for (const size_t index : order) {
            const Node& node = graph_.nodes[index];
            if (!used.contains(node.name)) note("A layer that no output depends on is left out.", node.layer);
            if (used.contains(node.name) && !node.ports.empty())
                within(fmt::format("layer '{}'", node.layer), [&] { write(callOf(node)); });
        }
        Value::List outputs;
        for (const Output& output : graph_.outputs) outputs.push_back(named(output));
        return {config_.finish(withoutSlashes(graph_.name.empty() ? "model" : graph_.name), outputs),
                placeVariables(outputs)};
    }

private:
    Call callOf(const Node& node) const {
        const Layer& layer = *graph_.findLayer(node.layer);
        const LayerSpec& spec = layerSpec(layer.className);
        return {node, layer, spec, Settings(spec.fields, layer.config, false),
                node.ports.empty() ? std::vector<Source>{} : node.ports.at(kMainPort)};
    }

    void note(const std::string& words, const std::string& layer) {
        std::vector<std::string>& layers = notes_[words];
        if (layers.empty() || layers.back() != layer) layers.push_back(layer);
    }

    /// A merging layer that follows its inputs' format can do so in Keras as an operation.
    bool isOperation(const Call& call) const {
        if (isOnlyAnOperation(call.spec)) return true;
        constexpr std::array kMerging{"Add", "Subtract", "Multiply", "Maximum", "Minimum"};
        if (std::ranges::count(kMerging, call.spec.className) == 0 || call.inputs.size() != 2 ||
            !policies_.of(call.layer.name).infers)
            return false;
        return (policies_.global != Policy{} || model_.policies.at(call.layer.name) != Policy{}) &&
               !readsTravellingMasks(call) &&
               flow_.signal(call.inputs[0]).shape.size() == flow_.signal(call.inputs[1]).shape.size();
    }

    /// Such a layer has no argument for its masks.
    bool readsTravellingMasks(const Call& call) const {
        return call.spec.family == "Merging" && call.isOn("use_mask") &&
               std::ranges::any_of(call.inputs, [&](const Source& input) { return flow_.maskRank(input) > 0; });
    }

    /// Whether a mask may end there in Keras, though it goes on here.
    bool losesMask(const Call& call) const {
        Configured layer{call.layer.className, call.layer.config};
        constexpr std::array kLosing{"TimeDistributed", "RMSNormalization", "PositionEmbedding", "Softmax",
                                     "Concatenate"};
        const bool readsStripped =
            !call.is("MultiHeadAttention") && std::ranges::any_of(call.inputs, [&](const Source& input) {
                return attended_.contains({input.node, input.output});
            });
        const bool joinsOtherwise = call.spec.hasField("hidden_by") && call.settings.choice("hidden_by") == "any";
        return readsStripped || joinsOtherwise || call.recurs() || isOperation(call) ||
               std::ranges::count(kLosing, call.spec.className) > 0 ||
               (call.spec.hasField("use_mask") && !call.isOn("use_mask")) || !takeUnnamedActivation(layer).empty();
    }

    /// The nodes that an output depends on. It also finds those whose masks must travel on, as a loss's must.
    std::set<std::string> findUses(const std::vector<size_t>& order) {
        std::set<std::string> used;
        const auto carry = [&](const Source& source) {
            if (flow_.maskRank(source) > 0) carriers_.insert({source.node, source.output});
        };
        for (const Node& node : graph_.nodes) {
            if (!callOf(node).is("MultiHeadAttention")) continue;
            for (const Source& input : node.ports.at(kMainPort)) attended_.insert({input.node, input.output});
        }
        for (const Output& output : graph_.outputs) {
            used.insert(output.source.node);
            if (std::ranges::count(project_.training.losses, output.name, &OutputLoss::output) > 0)
                carry(output.source);
        }
        for (const size_t index : order | std::views::reverse) {
            const Call call = callOf(graph_.nodes[index]);
            if (!used.contains(call.node.name)) continue;
            for (const Source& source : call.node.sources()) used.insert(source.node);
            const bool passesOn = carriers_.contains({call.node.name, 0}) && !losesMask(call) &&
                                  !call.takes("query_mask") && call.wired(kMaskPort).empty();
            if (passesOn || readsTravellingMasks(call)) std::ranges::for_each(call.inputs, carry);
            if (call.is("MultiHeadAttention")) carry(call.inputs[0]);  // It overlooks a query_mask that it is given.
        }
        return used;
    }

    Policy policyOf(const Call& call) {
        const Policy& own = model_.policies.at(call.layer.name);
        const Policy nearest = nearestCommonPolicy(own);
        if (nearest != own && !policies_.of(call.layer.name).infers)
            note(fmt::format("Keras has no policy like {}, so {} stands in for it.", own.name(), nearest.name()),
                 call.layer.name);
        return nearest;
    }

    Config commonSettings(const Call& call) {
        const bool infers = policies_.of(call.layer.name).infers;
        if (infers && policyOf(call) != Policy{})
            note(
                "Keras 3 has no policy like _infer. It is saved as null, which is the global policy when the file is "
                "loaded.",
                call.layer.name);
        return {{"dtype", infers ? Value() : Value(policyOf(call).name())}, {"trainable", call.layer.trainable}};
    }

    void noteSettings(const Call& call) {
        const auto noteIf = [&](bool holds, const char* words) {
            if (holds) note(words, call.layer.name);
        };
        noteIf(!call.layer.inputDtype.empty(), "Keras has no input_dtype, so it checks none.");
        noteIf(call.isOn("for_each_image"), "Keras has no for_each_image: it crops a whole batch at one place.");
        noteIf(call.is("RMSNormalization") && call.settings.has("scale_regularizer"),
               "Keras has no scale_regularizer.");
        noteIf((isOperation(call) || call.is("PositionEmbedding")) && call.settings.has(kActivityRegularizer),
               "An operation of Keras's has no activity_regularizer.");
    }

    void writeInput(const Call& call) {
        Config settings = typedSettings(call.spec.fields, call.layer.config);
        Value::List shape = settings["batch_shape"].is<Value::List>() ? settings["batch_shape"].as<Value::List>()
                                                                      : Value::List{nullptr};
        if (!model_.carried.empty()) shape[0] = project_.training.batchSize;  // Keras keeps a state for each row.
        settings["batch_shape"] = shape;
        settings["dtype"] = call.settings.value("dtype");
        flow_.record({call.node.name}, config_.input(names_.at(call.layer.name), settings), false);
    }

    void write(const Call& call) {
        noteSettings(call);
        const bool isOwnLayer = !isOperation(call) && !call.is("PositionEmbedding");
        Value::List results;
        if (isOwnLayer) {
            results = writeLayer(call);
        } else {
            results.push_back(isOperation(call) ? writeAsOperation(call) : writePositions(call));
        }
        const bool handsOn = call.recurs() ? innermost(call.layer).isOn("return_sequences")
                                           : call.spec.has(LayerTrait::KeepsMask) || call.spec.hasField(kKeepMask) ||
                                                 call.takes("query_mask") || call.is("SpatialDropout2D");
        const bool receives =
            !call.wired(kMaskPort).empty() || std::ranges::any_of(call.inputs, [&](const Source& input) {
                return flow_.mayHaveMask(input) || flow_.maskRank(input) > 0;
            });
        for (size_t i = 0; i < results.size(); ++i) {
            const Source source{call.node.name, i};
            flow_.record(source, results[i],
                         isOwnLayer && (flow_.maskRank(source) > 0 || (i == 0 && handsOn && receives)));
            const bool isWired = call.is("Identity") && !call.wired(kMaskPort).empty();
            if (carriers_.contains({source.node, i}) && (losesMask(call) || isWired)) hangMaskOn(source, call);
        }
    }

    /// A nested model puts the mask that it is called with on its output, and has no weights to disturb the others.
    void hangMaskOn(const Source& source, const Call& call) {
        const std::string dtype = nearestCommonPolicy({flow_.type(source).format, flow_.type(source).format}).name();
        const Value::List layers{kerasObject("keras.layers", {"Identity", {{"name", "identity"}, {"dtype", dtype}}})};
        const std::string name = config_.reserveName(names_.at(call.layer.name) + std::string(kKeepsMaskSuffix));
        flow_.record(source,
                     config_.callLayer(name, {"Sequential", {{"layers", layers}, {"dtype", dtype}}},
                                       {flow_.tensor(source)}, {{kMaskPort, flow_.mask(source)}}),
                     true);
    }

    Value castFor(const Call& call, const Source& input) {
        const TensorType given = flow_.type(input);
        const bool moves = call.is("Transpose") || call.is("ExpandDims") || call.is("Squeeze");
        const bool casts = given.isReal() ? given.format != model_.policies.at(call.layer.name).compute : !moves;
        if (!casts || (call.spec.family == kMaskFamily && !moves)) return flow_.tensor(input);
        return config_.callOperation({"Cast", {{"dtype", policyOf(call).compute.name()}}}, {flow_.tensor(input)});
    }

    std::string nameOfCall(const Call& call) {
        const std::string& name = names_.at(call.layer.name);
        return called_.insert(name).second ? name : config_.reserveName(name);
    }

    Value writeAsOperation(const Call& call) {
        Value::List inputs;
        for (const Source& input : call.inputs) inputs.push_back(castFor(call, input));
        return writeOperation(config_,
                              {nameOfCall(call), call.spec, call.settings, inputs, policyOf(call).compute.name()});
    }

    /// An Embedding of the steps' numbers. See recognisePositionEmbeddings().
    Value writePositions(const Call& call) {
        Value steps =
            config_.callOperation({"Any", {{"axis", -1}, {"keepdims", false}}}, {flow_.tensor(call.inputs[0])});
        steps = config_.callOperation({"OnesLike", {{"dtype", "int32"}}}, {steps});
        steps = config_.callOperation({"Subtract"}, {config_.callOperation({"Cumsum", {{"axis", 1}}}, {steps}), 1});
        Config settings = call.layer.config;
        settings.erase(kActivityRegularizer);
        settings["input_dim"] = settings["sequence_length"];
        settings["output_dim"] = flow_.signal(call.inputs[0]).shape.back();
        const Value vectors = config_.callLayer(names_.at(call.layer.name),
                                                kerasLayerOf({"Embedding", settings}, commonSettings(call)), {steps});
        return call.isOn("add") ? config_.callOperation({"Add"}, {castFor(call, call.inputs[0]), vectors}) : vectors;
    }

    /// The mask that a call reads for one of its inputs, or null.
    Value maskFor(const Call& call, const char* port, const Source& input) {
        const size_t rank = flow_.signal(input).shape.size(), maskRank = flow_.maskRank(input);
        const std::vector<Source> wired = call.wired(port);
        if (call.is("Softmax")) {
            const int64_t axis = call.settings.integer("axis");
            const bool hides = call.isOn("use_mask") &&
                               maskRank > static_cast<size_t>(axis < 0 ? axis + static_cast<int64_t>(rank) : axis);
            const bool isWired = !wired.empty() && flow_.signal(wired[0]).tensor != flow_.signal(input).mask;
            if (!isWired && !hides) return {};
            Value mask = isWired ? flow_.tensor(wired[0]) : flow_.mask(input);
            for (size_t axes = isWired ? flow_.signal(wired[0]).shape.size() : maskRank; axes < rank; ++axes)
                mask = config_.callOperation({"ExpandDims", {{"axis", isWired ? 1 : -1}}}, {mask});
            return mask;
        }
        if (!wired.empty()) return flow_.tensor(wired[0]);
        const Config inner = innermost(call.layer).config;
        if (!call.wired(kStatePort).empty() && inner.contains(kMaskWithStates) &&
            inner.at(kMaskWithStates) == Value(false))
            return {};
        if (call.is("TimeDistributed") && maskRank == 2 && isRecurrent(innermost(call.layer).className)) return {};
        return flow_.mask(input, call.is("TimeDistributed") ? kMaxRank : rank - 1);
    }

    /// Fills in the masks among the named arguments, and returns the others.
    Value::List argumentsOf(const Call& call, Config& named) {
        const bool isHeads = call.is("MultiHeadAttention");
        std::vector<Source> inputs = call.inputs;
        if (isHeads && inputs.size() == 1) inputs.push_back(inputs[0]);
        const bool ignoresMask = call.is("Identity") || call.is("GlobalMaxPooling1D");
        std::vector<const char*> ports;
        if (call.takes(kMaskPort) && !ignoresMask) ports = {kMaskPort};
        if (call.takes("query_mask")) ports = {"query_mask", "value_mask", "key_mask"};
        Value::List tensors;
        for (size_t i = 0; i < inputs.size(); ++i) {
            const Value mask = i < ports.size() && call.takes(ports[i]) ? maskFor(call, ports[i], inputs[i]) : Value();
            if (!mask.isNull()) named[ports[i]] = mask;
            const bool findsMask = (i < ports.size() && call.wired(kStatePort).empty()) ||
                                   (call.spec.family == "Merging" && call.spec.hasField("use_mask"));
            const bool wantsMask = !mask.isNull() || (readsTravellingMasks(call) && flow_.maskRank(inputs[i]) > 0);
            tensors.push_back(findsMask && !wantsMask ? flow_.bare(inputs[i]) : flow_.tensor(inputs[i]));
        }
        if (isHeads && inputs.size() == 2 && !call.wired("key_mask").empty())
            named["key_mask"] = flow_.tensor(call.wired("key_mask")[0]);
        if (!isHeads && (named.contains("query_mask") || named.contains("value_mask")))
            named = {{kMaskPort, Value::List{named["query_mask"], named["value_mask"]}}};
        if (call.is("TimeDistributed") && inputs.size() > 1)
            refuse("Keras 3 applies no layer of several inputs to each step.");
        const bool takesList = call.spec.family == "Merging" || (call.takes("query_mask") && !isHeads);
        return takesList ? Value::List{Value(tensors)} : tensors;
    }

    void addOtherArguments(const Call& call, Config& named) {
        for (const Source& mask : call.wired("attention_mask")) named["attention_mask"] = flow_.tensor(mask);
        Value::List states;
        for (const Source& state : call.wired(kStatePort)) states.push_back(flow_.tensor(state));
        if (!states.empty()) named[kStatePort] = states;
        for (const char* flag : {"use_causal_mask", "return_attention_scores"}) {
            if (call.isOn(flag)) named[flag] = true;
        }
        const LayerSpec& inner = layerSpec(innermost(call.layer).className);
        if (!call.node.training || (!inner.hasField("seed") && inner.className != "BatchNormalization")) return;
        named["training"] = *call.node.training;
        note("A call's own mode holds from Keras 3.16 on. Earlier releases override it in fit and predict.",
             call.layer.name);
    }

    /// Keras's GlobalMaxPooling1D reads every step, so the hidden ones are made the lowest there are.
    Value withHiddenStepsLowered(const Call& call, const Value& x) {
        Value flags = maskFor(call, kMaskPort, call.inputs[0]);
        if (flags.isNull()) return x;
        const double half = policyOf(call).compute.largest() / 2;
        flags = config_.callOperation({"Cast", {{"dtype", policyOf(call).compute.name()}}}, {flags});
        flags = config_.callOperation({"Multiply"}, {config_.callOperation({"Subtract"}, {flags, 1.0}), half});
        note(
            "Keras's GlobalMaxPooling1D has no use_mask. Hidden steps are lowered before it, so a row of only those "
            "does not give 0.",
            call.layer.name);
        return config_.callOperation({"Add"}, {x, config_.callOperation({"ExpandDims", {{"axis", -1}}}, {flags})});
    }

    Value swapped(const Value& tensor, size_t rank) {
        return config_.callOperation({"Transpose", {{"axes", rank == 2 ? Value::List{1, 0} : Value::List{1, 0, 2}}}},
                                     {tensor});
    }

    /// At inference, Keras's RandomCrop does not crop.
    Value cropped(const Call& call, const Value& images) {
        Config settings = commonSettings(call);
        for (const char* key : {"height", "width"}) settings[key] = call.settings.integer(key);
        const bool resizes = call.settings.choice("at_inference") == "largest_window";
        if (resizes) settings["crop_to_aspect_ratio"] = true;
        return config_.callLayer(config_.reserveName(names_.at(call.layer.name) + kInferenceCropSuffix),
                                 {resizes ? "Resizing" : "CenterCrop", settings}, {images});
    }

    Value::List writeLayer(const Call& call) {
        Config named;
        Value::List arguments = argumentsOf(call, named);
        addOtherArguments(call, named);
        const bool isTimeMajor = call.recurs() && innermost(call.layer).isOn("time_major");
        if (isTimeMajor) arguments[0] = swapped(arguments[0], 3);
        if (isTimeMajor && named.contains(kMaskPort)) named[kMaskPort] = swapped(named[kMaskPort], 2);
        if (call.is("GlobalMaxPooling1D") && call.isOn("use_mask"))
            arguments[0] = withHiddenStepsLowered(call, arguments[0]);

        Configured layer{call.layer.className, call.layer.config};
        const std::string activation = takeUnnamedActivation(layer);
        const Value first =
            config_.callLayer(names_.at(call.layer.name), kerasLayerOf(layer, commonSettings(call)), arguments, named);
        Value::List results;
        for (size_t i = 0; i < flow_.outputCount(call.node); ++i) {
            const Value result = FunctionalConfig::outputOf(first, i, Value::List{nullptr}, "float32");
            results.push_back(isTimeMajor && flow_.signal({call.node.name, i}).shape.size() == 3 ? swapped(result, 3)
                                                                                                 : result);
        }
        Value& y = results[0];
        if (activation == "gelu_tanh") y = config_.callOperation({"Gelu", {{"approximate", true}}}, {y});
        if (activation == "hard_sigmoid_keras2")
            y = config_.callOperation({"HardSigmoid"}, {config_.callOperation({"Multiply"}, {y, 1.2})});
        if (call.is("RandomCrop") && flow_.signal(call.inputs[0]).shape != flow_.signal({call.node.name}).shape)
            y = cropped(call, y);
        return results;
    }

    /// Keras calls an output after its layer, and data goes by that name.
    Value named(const Output& output) {
        const std::string wanted = withoutSlashes(output.name), &own = names_.at(flow_.nodeAt(output.source).layer);
        if (config_.isTaken(wanted) || wanted.starts_with(own + ':')) return flow_.tensor(output.source);
        const TensorType type = flow_.type(output.source);
        const std::string dtype = type.isReal() ? nearestCommonPolicy({type.format, type.format}).name() : "float32";
        return config_.callLayer(config_.reserveName(wanted), {"Identity", {{"dtype", dtype}}},
                                 {flow_.tensor(output.source)});
    }

    std::vector<std::pair<const Variable*, std::string>> placeVariables(const Value::List& outputs) const {
        std::map<std::string, std::vector<const Variable*>> byLayer;
        for (const Variable& variable : model_.variables) byLayer[names_.at(variable.layer)].push_back(&variable);
        std::map<std::string, int> layerCounts, variableCounts;
        std::vector<std::pair<const Variable*, std::string>> placed;
        for (const auto& [name, className] : config_.layersOf(outputs)) {
            const int earlier = layerCounts[className]++;
            for (const Variable* variable : byLayer[name]) {
                std::string group =
                    "/layers/" + snakeCase(className) + (earlier == 0 ? "" : fmt::format("_{}", earlier));
                for (Configured layer{className, graph_.findLayer(variable->layer)->config};
                     layer.className == "TimeDistributed"; layer = Configured::from(layer.config["layer"]))
                    group += "/layer";
                group += variable->part;
                placed.emplace_back(variable, fmt::format("{}/vars/{}", group, variableCounts[group]++));
            }
        }
        return placed;
    }

    const Project& project_;
    const Graph& graph_;
    const Policies& policies_;
    const LoweredModel& model_;
    ExportNotes& notes_;
    std::map<std::string, std::string> names_ = exportedNames(graph_);
    FunctionalConfig config_;
    ExportFlow flow_{graph_, model_, config_};
    std::set<std::pair<std::string, size_t>> carriers_;  // The outputs on which Keras must find the mask by itself.
    std::set<std::pair<std::string, size_t>> attended_;  // Those that MultiHeadAttention takes the mask off.
    std::set<std::string> called_;
};

}  // namespace

std::map<std::string, std::string> exportedNames(const Graph& graph) {
    const auto lastPart = [](const std::string& name) { return name.substr(name.rfind('/') + 1); };
    std::map<std::string, int> counts;
    for (const Layer& layer : graph.layers) ++counts[lastPart(layer.name)];
    FunctionalConfig taken;
    std::map<std::string, std::string> names;
    // Those without a slash first, so that they keep their names.
    for (const bool isNested : {false, true}) {
        for (const Layer& layer : graph.layers) {
            const std::string last = lastPart(layer.name);
            if (isNested == (last != layer.name))
                names[layer.name] =
                    taken.reserveName(counts[last] == 1 && !last.empty() ? last : withoutSlashes(layer.name));
        }
    }
    return names;
}

ExportedGraph exportGraph(const Project& project, const Policies& policies, const LoweredModel& model,
                          ExportNotes& notes) {
    return GraphWriter(project, policies, model, notes).run();
}

}  // namespace mantissa
