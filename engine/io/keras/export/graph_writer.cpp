#include "engine/io/keras/export/graph_writer.h"

#include <algorithm>

#include "engine/io/keras/config_json.h"
#include "engine/io/keras/export/call_arguments.h"
#include "engine/io/keras/export/float8_policy.h"
#include "engine/io/keras/export/layer_config.h"
#include "engine/io/keras/export/layer_names.h"
#include "engine/io/keras/export/mask_plan.h"
#include "engine/io/keras/export/operations.h"
#include "engine/io/keras/export/resolved_policies.h"
#include "engine/io/keras/name_suffixes.h"
#include "engine/model/channels_first.h"
#include "engine/model/frameworks/framework_rules.h"
#include "engine/model/primitives/primitive.h"
#include "engine/model/tied_weights.h"
#include "engine/model/traced_layers.h"

namespace mantissa {
namespace {

/// Writes each node as a Keras layer call, or as a few calls where Keras has no layer that does the same.
class GraphWriter {
public:
    GraphWriter(const Project& project, const Policies& policies, const LoweredModel& model, ConversionNotes& notes)
        : project_(project), graph_(project.graph), policies_(policies), model_(model), notes_(notes) {}

    ExportedGraph run() {
        for (const auto& entry : names_) config_.reserveName(entry.second);
        const std::vector<ExportedCall> calls = usedCalls();
        const MaskPlan masks(project_, calls, tensors_);
        for (const Node& node : graph_.nodes) {
            if (graph_.findLayer(node.layer)->className == kInputClass)
                writeInput(ExportedCall(node, graph_, policies_, model_, tensors_));
        }
        for (const ExportedCall& call : calls) {
            if (!call.is(kInputClass)) within(fmt::format("layer '{}'", call.node.layer), [&] { write(call, masks); });
        }
        noteResolvedPolicies(graph_, policies_, model_, "Keras", notes_);
        Value::List outputs;
        for (const Output& output : graph_.outputs) outputs.push_back(namedOutput(output));
        return {config_.finish(withoutSlashes(graph_.name.empty() ? "model" : graph_.name), outputs),
                weightPaths(graph_, model_, names_, config_.layersOf(outputs)),
                idfWeightDatasets(graph_, names_, config_.layersOf(outputs))};
    }

private:
    /// Returns the calls that the outputs depend on, in topological order, and adds a note about the others.
    std::vector<ExportedCall> usedCalls() {
        std::set<std::string> used;
        for (const Output& output : graph_.outputs) used.insert(output.source.node);
        used = graph_.withAncestors(std::move(used));
        std::vector<ExportedCall> calls;
        for (const size_t index : graph_.topologicalOrder()) {
            const Node& node = graph_.nodes[index];
            if (used.contains(node.name)) {
                calls.emplace_back(node, graph_, policies_, model_, tensors_);
            } else {
                note("A layer that no output depends on is left out.", node.layer);
            }
        }
        return calls;
    }

    void note(const std::string& message, const std::string& layer) {
        std::vector<std::string>& layers = notes_[message];
        if (layers.empty() || layers.back() != layer) layers.push_back(layer);
    }

    /// Returns the layer's policy as Keras can have it, with a note if that is not the same.
    Policy kerasPolicy(const ExportedCall& call) {
        const Policy& own = model_.policies.at(call.layer.name);
        const Policy nearest = nearestKerasPolicy(own);
        if (nearest != own && !policies_.of(call.layer.name).infers)
            note(fmt::format("Keras has no policy like {}, so {} stands in for it.", own.name(), nearest.name()),
                 call.layer.name);
        return nearest;
    }

    /// Returns the settings that every Keras layer has: dtype and trainable.
    Config commonSettings(const ExportedCall& call) {
        const Policy policy = kerasPolicy(call);
        const Value dtype = policy.recipe
                                ? float8Dtype(policy, call.settings, call.spec.has(LayerTrait::ProjectedAttention))
                                : Value(policy.name());
        return {{"dtype", dtype}, {"trainable", call.layer.trainable}};
    }

    /// Adds a note for each setting that Keras lacks.
    void noteLostSettings(const ExportedCall& call) {
        const auto noteIf = [&](bool holds, const char* message) {
            if (holds) note(message, call.layer.name);
        };
        // A file does not hold the model's own policy, on which this layer's casts depend.
        if (!rulesOf(policies_.framework).ruleFor(innermost(call.layer).className).castsVariablesInMixedModel &&
            policies_.global.compute != policies_.global.variable &&
            kerasPolicy(call).compute != kerasPolicy(call).variable)
            note(fmt::format("Call keras.config.set_dtype_policy('{}') before loading, or Keras sums an embedding's "
                             "gradients in 16 bits.",
                             nearestCommonPolicy(policies_.global).name()),
                 call.layer.name);
        noteIf(!call.layer.inputDtype.empty(), "Keras has no input_dtype, so it checks none.");
        noteIf(call.flag("for_each_image"), "Keras has no for_each_image: it crops a whole batch at one place.");
        noteIf(call.is("RMSNormalization") && call.settings.has("scale_regularizer"),
               "Keras has no scale_regularizer.");
        noteIf((call.isOperation || call.is("PositionEmbedding")) && !call.is(kConstantClass) &&
                   call.settings.has(kActivityRegularizer),
               "An operation of Keras's has no activity_regularizer.");
    }

    void writeInput(const ExportedCall& call) {
        Config settings = typedSettings(call.spec.fields, call.layer.config);
        Value::List shape = settings["batch_shape"].is<Value::List>() ? settings["batch_shape"].as<Value::List>()
                                                                      : Value::List{nullptr};
        // A stateful layer keeps a state for each sample, so Keras needs a fixed batch size.
        if (!model_.carried.empty()) shape[0] = project_.training.batchSize;
        settings["batch_shape"] = shape;
        settings["dtype"] = call.settings.value("dtype");
        tensors_.record({call.node.name}, config_.input(names_.at(call.layer.name), settings), false);
    }

    void write(const ExportedCall& call, const MaskPlan& masks) {
        if (call.is(kTracedClass))
            refuse("a Keras file cannot hold a traced layer, whose code is your own. Save the model as a project.");
        if (call.spec.has(LayerTrait::KerasLacks))
            refuse("Keras has nothing that does what a {} does. Save the model as a project.", call.spec.className);
        if (tieOf(call.layer))
            refuse("a Keras file cannot tie one layer to another's weight. Save the model as a project, or remove {}.",
                   kTiedTo);
        noteLostSettings(call);
        const bool isLayer = !call.isOperation && !call.is("PositionEmbedding");
        Value::List results;
        if (isLayer) {
            results = writeLayer(call);
        } else {
            results.push_back(call.isOperation ? writeAsOperation(call) : writePositionEmbedding(call));
            for (size_t i = 1; i < tensors_.outputCount(call.node); ++i)
                results.push_back(FunctionalConfig::outputOf(results.front(), i, Value::List{nullptr}, "float32"));
        }
        const bool kerasPassesMask = call.takesStates()
                                         ? innermost(call.layer).isOn("return_sequences")
                                         : call.spec.has(LayerTrait::KeepsMask) ||
                                               call.spec.has(LayerTrait::OnlyKerasKeepsMask) ||
                                               call.spec.hasField(kKeepMask) || call.spec.hasPort("query_mask");
        const bool receivesMask =
            !call.wired(kMaskPort).empty() || std::ranges::any_of(call.inputs, [&](const Source& input) {
                return tensors_.mayHaveMask(input) || tensors_.maskRank(input) > 0;
            });
        for (size_t i = 0; i < results.size(); ++i) {
            const Source source{call.node.name, i};
            tensors_.record(source, results[i],
                            isLayer && (tensors_.maskRank(source) > 0 || (i == 0 && kerasPassesMask && receivesMask)));
            if (masks.mustReattach(call, i)) attachMask(source, call);
        }
    }

    /// Attaches Mantissa's mask to a tensor by calling a nested Sequential of one Identity. Keras puts the mask that a
    /// nested model is called with on its output, and this one has no weights to disturb the order of the others.
    void attachMask(const Source& source, const ExportedCall& call) {
        const std::string dtype =
            nearestCommonPolicy({tensors_.type(source).format, tensors_.type(source).format}).name();
        const Value::List layers{kerasObject("keras.layers", {"Identity", {{"name", "identity"}, {"dtype", dtype}}})};
        const std::string name = config_.reserveName(names_.at(call.layer.name) + std::string(kKeepsMaskSuffix));
        tensors_.record(source,
                        config_.callLayer(name, {"Sequential", {{"layers", layers}, {"dtype", dtype}}},
                                          {tensors_.tensor(source)}, {{kMaskPort, tensors_.mask(source)}}),
                        true);
    }

    /// Returns the input in the call's compute format. An operation needs this cast, since only layers cast their
    /// inputs.
    Value castInput(const ExportedCall& call, const Source& input) {
        const TensorType given = tensors_.type(input);
        const bool keepsIntegers = !tensors_.type({call.node.name}).isReal();
        const bool casts =
            given.isReal() ? given.format != model_.policies.at(call.layer.name).compute : !keepsIntegers;
        if (!casts || call.spec.computesMask()) return tensors_.tensor(input);
        return config_.cast(tensors_.tensor(input), kerasPolicy(call).compute.name());
    }

    /// As castInput(), except that under _infer Keras promotes a primitive's operands just as Mantissa does.
    Value operandInput(const ExportedCall& call, size_t index) {
        const Source& input = call.inputs[index];
        const Primitive* const primitive = findPrimitive(call.spec.className);
        if (primitive == nullptr) return castInput(call, input);
        const std::string operand = primitive->operandOfInput(index, call.settings);
        if (operand == "indices" && tensors_.type(input).isReal()) return config_.cast(tensors_.tensor(input), "int32");
        return isSelector(operand) || policies_.of(call.layer.name).infers ? tensors_.tensor(input)
                                                                           : castInput(call, input);
    }

    /// Returns the layer's name for its first call and a new name for each later one, since operations are not shared.
    std::string operationName(const ExportedCall& call) {
        const std::string& name = names_.at(call.layer.name);
        return called_.insert(name).second ? name : config_.reserveName(name);
    }

    Value writeAsOperation(const ExportedCall& call) {
        Value::List inputs;
        for (size_t i = 0; i < call.inputs.size(); ++i) inputs.push_back(operandInput(call, i));
        std::map<std::string, Value> ports;
        for (const auto& [port, sources] : call.node.ports) {
            if (port != kMainPort && !sources.empty()) ports[port] = tensors_.tensor(sources.front());
        }
        return writeOperation(
            config_, {operationName(call), call.spec, call.settings, inputs, kerasPolicy(call).compute.name(), ports});
    }

    /// Writes a PositionEmbedding as an Embedding of the step numbers. See restorePositionEmbeddings().
    Value writePositionEmbedding(const ExportedCall& call) {
        Value steps =
            config_.callOperation({"Any", {{"axis", -1}, {"keepdims", false}}}, {tensors_.tensor(call.inputs[0])});
        steps = config_.callOperation({"OnesLike", {{"dtype", "int32"}}}, {steps});
        steps = config_.callOperation({"Subtract"}, {config_.callOperation({"Cumsum", {{"axis", 1}}}, {steps}), 1});
        Config settings = call.layer.config;
        settings.erase(kActivityRegularizer);
        settings["input_dim"] = settings["sequence_length"];
        settings["output_dim"] = tensors_.signal(call.inputs[0]).shape.back();
        const Value vectors = config_.callLayer(names_.at(call.layer.name),
                                                toKerasLayer({"Embedding", settings}, commonSettings(call)), {steps});
        return call.flag("add") ? config_.callOperation({"Add"}, {castInput(call, call.inputs[0]), vectors}) : vectors;
    }

    /// Keras's GlobalMaxPooling1D reads every step, so this first subtracts a huge number from the masked ones.
    Value suppressMaskedSteps(const ExportedCall& call, const Value& x) {
        Value flags = maskArgument(call, kMaskPort, call.inputs[0], tensors_, config_);
        if (flags.isNull()) return x;
        const double half = kerasPolicy(call).compute.largest() / 2;
        flags = config_.callOperation({"Cast", {{"dtype", kerasPolicy(call).compute.name()}}}, {flags});
        flags = config_.callOperation({"Multiply"}, {config_.callOperation({"Subtract"}, {flags, 1.0}), half});
        note(
            "Keras's GlobalMaxPooling1D has no use_mask. Hidden steps are lowered before it, so a row of only those "
            "does not give 0.",
            call.layer.name);
        return config_.callOperation({"Add"}, {x, config_.callOperation({"ExpandDims", {{"axis", -1}}}, {flags})});
    }

    /// Swaps the batch and time axes. Keras 3 has no time_major setting.
    Value swapBatchAndTime(const Value& tensor, size_t rank) {
        return config_.callOperation({"Transpose", {{"axes", rank == 2 ? Value::List{1, 0} : Value::List{1, 0, 2}}}},
                                     {tensor});
    }

    /// Adds the layer that crops at inference, which Keras's RandomCrop does not do.
    Value addInferenceCrop(const ExportedCall& call, const Value& images) {
        Config settings = commonSettings(call);
        for (const char* key : {"height", "width"}) settings[key] = call.settings.integer(key);
        settings[kDataFormat] = call.settings.value(kDataFormat);
        const bool resizes = call.settings.choice("at_inference") == "largest_window";
        if (resizes) settings["crop_to_aspect_ratio"] = true;
        return config_.callLayer(config_.reserveName(names_.at(call.layer.name) + kInferenceCropSuffix),
                                 {resizes ? "Resizing" : "CenterCrop", settings}, {images});
    }

    /// Passes the call's own training= argument on, to a layer that behaves differently in training.
    void addTrainingArgument(const ExportedCall& call, Config& keywords) {
        const LayerSpec& inner = layerSpec(innermost(call.layer).className);
        if (!call.node.training || (!inner.hasField("seed") && !inner.has(LayerTrait::UsesBatchStatistics))) return;
        keywords["training"] = *call.node.training;
        note("A call's own mode holds from Keras 3.16 on. Earlier releases override it in fit and predict.",
             call.layer.name);
    }

    /// Writes a call of a Keras layer with any operations that must go around it, and returns its outputs.
    Value::List writeLayer(const ExportedCall& call) {
        auto [arguments, keywords] = callArguments(call, tensors_, config_);
        addTrainingArgument(call, keywords);
        const bool isTimeMajor = call.takesStates() && innermost(call.layer).isOn("time_major");
        if (isTimeMajor) arguments[0] = swapBatchAndTime(arguments[0], 3);
        if (isTimeMajor && keywords.contains(kMaskPort)) keywords[kMaskPort] = swapBatchAndTime(keywords[kMaskPort], 2);
        if (call.is("GlobalMaxPooling1D") && call.flag("use_mask"))
            arguments[0] = suppressMaskedSteps(call, arguments[0]);

        ClassConfig layer{call.layer.className, call.layer.config};
        const std::string activation = takeUnnamedActivation(layer);
        const Value first = config_.callLayer(names_.at(call.layer.name), toKerasLayer(layer, commonSettings(call)),
                                              arguments, keywords);
        Value::List results;
        for (size_t i = 0; i < tensors_.outputCount(call.node); ++i) {
            const Value result = FunctionalConfig::outputOf(first, i, Value::List{nullptr}, "float32");
            results.push_back(isTimeMajor && tensors_.signal({call.node.name, i}).shape.size() == 3
                                  ? swapBatchAndTime(result, 3)
                                  : result);
        }
        Value& y = results[0];
        if (activation == "gelu_tanh") y = config_.callOperation({"Gelu", {{"approximate", true}}}, {y});
        if (activation == "hard_sigmoid_keras2")
            y = config_.callOperation({"HardSigmoid"},
                                      {config_.callOperation({"Multiply"}, {y, kKeras2HardSigmoidScale})});
        if (call.is("RandomCrop") && tensors_.signal(call.inputs[0]).shape != tensors_.signal({call.node.name}).shape)
            y = addInferenceCrop(call, y);
        return results;
    }

    /// Keras names an output after its layer, and matches data to it by that name. So an output with another name gets
    /// an Identity layer of that name.
    Value namedOutput(const Output& output) {
        if (isKerasArray(tensors_.tensor(output.source))) refuse("output '{}' is a constant.", output.name);
        const std::string wanted = withoutSlashes(output.name), &own = names_.at(tensors_.nodeAt(output.source).layer);
        if (config_.isTaken(wanted) || wanted.starts_with(own + ':')) return tensors_.tensor(output.source);
        const TensorType type = tensors_.type(output.source);
        const std::string dtype = type.isReal() ? nearestCommonPolicy({type.format, type.format}).name() : "float32";
        return config_.callLayer(config_.reserveName(wanted), {"Identity", {{"dtype", dtype}}},
                                 {tensors_.tensor(output.source)});
    }

    const Project& project_;
    const Graph& graph_;
    const Policies& policies_;
    const LoweredModel& model_;
    ConversionNotes& notes_;
    std::map<std::string, std::string> names_ = exportedNames(graph_);
    FunctionalConfig config_;
    TensorMap tensors_{graph_, model_, config_};
    std::set<std::string> called_;  // The operations that have been written at least once.
};

}  // namespace

ExportedGraph exportGraph(const Project& project, const Policies& policies, const LoweredModel& model,
                          ConversionNotes& notes) {
    return GraphWriter(project, policies, model, notes).run();
}

}  // namespace mantissa
