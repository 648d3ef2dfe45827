#include "engine/model/lowering.h"

#include <algorithm>
#include <memory>
#include <set>

#include "engine/model/aten/module_lowering.h"
#include "engine/model/initializers.h"
#include "engine/model/layer_call.h"
#include "engine/model/layers/lora.h"
#include "engine/model/recipe_products.h"
#include "engine/model/regularizers.h"
#include "engine/model/scaling_state.h"
#include "engine/model/traced_lowering.h"
#include "engine/ops/backend.h"

namespace mantissa {
namespace {

constexpr const char* kIntegerDtype = "integer";

/// Lowers a graph node by node, with `placeholderSize` in place of every dynamic size.
class Lowerer {
public:
    Lowerer(const Graph& graph, const Policies& policies, const LoweringOptions& options, int64_t placeholderSize)
        : graph_(graph),
          policies_(policies),
          options_(options),
          rules_(rulesOf(policies.framework)),
          placeholderSize_(placeholderSize) {
        options_.rows = fixedBatchSizeOf(graph).value_or(options.rows);
    }

    LoweredModel run() && {
        model_.results.resize(graph_.nodes.size());
        if (runOrDiagnose("", [&] { indexNames(); })) {
            findIdCarriers();
            declareModuleWeights();
            for (const size_t node : sortNodes()) runOrDiagnose(graph_.nodes[node].layer, [&] { lowerNode(node); });
            resolveTiedReads();
            runOrDiagnose("", [&] { addOutputs(); });
            if (modules_) modules_->resolvePolicies();
            if (model_.diagnostics.empty()) findProducts(graph_, model_);
        }
        model_.program.origin = {};
        model_.scalesByDefault = scalesByDefault(policies_, model_.policies);
        return std::move(model_);
    }

private:
    /// Runs `work`, and records an InputError as a diagnostic on `layer`. Returns whether there was none.
    template <class Work>
    bool runOrDiagnose(const std::string& layer, const Work& work) {
        try {
            work();
            return true;
        } catch (const InputError& error) {
            model_.diagnostics.push_back({layer, error.what()});
            return false;
        }
    }

    void indexNames() {
        if (std::max(graph_.nodes.size(), graph_.layers.size()) > kMaxNodes) {
            refuse("the model is past the limit of {} layers and calls.", kMaxNodes);
        }
        for (const Layer& layer : graph_.layers) {
            if (layer.name.empty()) refuse("a {} layer has no name.", layer.className);
            if (!layers_.emplace(layer.name, &layer).second) refuse("two layers are called '{}'.", layer.name);
        }
        for (size_t i = 0; i < graph_.nodes.size(); ++i) {
            if (!nodes_.emplace(graph_.nodes[i].name, i).second)
                refuse("two calls are named '{}'.", graph_.nodes[i].name);
        }
    }

    /// Returns the nodes in topological order, and diagnoses a cycle.
    std::vector<size_t> sortNodes() {
        std::vector<size_t> sorted = graph_.topologicalOrder();
        const std::set<size_t> reached(sorted.begin(), sorted.end());
        for (size_t node = 0; node < graph_.nodes.size(); ++node) {
            if (reached.contains(node)) continue;
            model_.diagnostics.push_back(
                {graph_.nodes[node].layer, "its inputs go round in a loop. Remove a connection that leads back."});
            break;
        }
        return sorted;
    }

    void declareModuleWeights() {
        if (!hasModules(graph_)) return;
        modules_ = std::make_unique<ModuleLowering>(graph_, policies_, options_, model_);
        std::set<std::string_view> declared;
        for (size_t node = 0; node < graph_.nodes.size(); ++node) {
            const auto layer = layers_.find(graph_.nodes[node].layer);
            if (layer != layers_.end() && layer->second->className == kModuleClass &&
                declared.insert(layer->first).second)
                runOrDiagnose(layer->first, [&] { modules_->declareWeights(*layer->second, node); });
        }
    }

    /// Finds the weightless layers that ids pass through on their way to an embedding. In a narrow format they
    /// would round the ids.
    void findIdCarriers() {
        std::vector<const Node*> stack;
        for (const Node& node : graph_.nodes) {
            const auto layer = layers_.find(node.layer);
            if (layer != layers_.end() && looksUpIds(*layer->second, node)) stack.push_back(&node);
        }
        for (std::set<size_t> seen; !stack.empty();) {
            const std::vector<Source> sources = stack.back()->sources();
            stack.pop_back();
            for (const Source& source : sources) {
                const auto index = nodes_.find(source.node);
                if (index == nodes_.end() || !seen.insert(index->second).second) continue;
                const Node& node = graph_.nodes[index->second];
                if (!layers_.contains(node.layer) || hasWeights(*layers_[node.layer])) continue;
                idCarriers_.insert(node.layer);
                stack.push_back(&node);
            }
        }
    }

    static bool looksUpIds(const Layer& layer, const Node& node) {
        return hasTrait(innermost(layer).className, LayerTrait::LooksUpIds) &&
               !ClassConfig{"", node.configOf(layer)}.isOn("reverse");
    }

    static bool hasWeights(const Layer& layer) {
        const LayerSpec* const spec = findLayerSpec(innermost(layer).className);
        return spec == nullptr || layer.className == kTracedClass ||
               std::ranges::count(spec->fields, FieldKind::Initializer, &Field::kind) > 0;
    }

    /// Returns nothing if the source failed to lower, and so has a diagnostic of its own.
    std::optional<MaskedTensor> resolveSource(const Source& source) const {
        const auto node = nodes_.find(source.node);
        if (node == nodes_.end()) refuse("it takes its input from '{}', which is not in the model.", source.node);
        const std::vector<MaskedTensor>& results = model_.results[node->second];
        if (results.empty()) return std::nullopt;
        if (source.output >= results.size()) refuse("'{}' has no output number {}.", source.node, source.output);
        return results[source.output];
    }

    /// Returns the format that _infer stands for. Integers alone give float32.
    Format inferredFormat(const std::vector<MaskedTensor>& inputs) const {
        std::optional<Format> format;
        for (const MaskedTensor& input :
             std::span(inputs).first(rules_.casts.promotesInputs || inputs.empty() ? inputs.size() : 1)) {
            const TensorType given = model_.program.type(input.tensor);
            if (given.isReal()) format = promoted(format.value_or(given.format), given.format);
        }
        return format.value_or(kFloat32);
    }

    /// Whether the node passes ids on without rounding them. No framework casts integers, so that is so at least if all
    /// its inputs are integers, or come from such nodes.
    bool keepsIdsExact(const Node& node, const std::vector<MaskedTensor>& inputs) {
        if (!idCarriers_.contains(node.layer)) return false;
        const bool convertsIntegers = hasTrait(layers_.at(node.layer)->className, LayerTrait::RescalesValues);
        if (convertsIntegers && !rules_.casts.keepsFloatIdsExact) return false;
        for (size_t i = 0; i < inputs.size() && !rules_.casts.keepsFloatIdsExact; ++i) {
            const bool isReal = model_.program.type(inputs[i].tensor).isReal();
            if (isReal && !exactIds_.contains(node.ports.at(kMainPort)[i].node)) return false;
        }
        exactIds_.insert(node.name);
        return true;
    }

    /// Delayed scaling does not combine with LoRA.
    bool hasFloat8(const Layer& layer) const {
        const std::set<std::string>& delayed = rules_.casts.delayedFloat8Layers;
        return delayed.empty() || (delayed.contains(layerSpec(layer.className).className) && !loraScale(layer));
    }

    /// Returns the policy that autocast amounts to for a layer that is not a PyTorch module.
    Policy underAutocast(const Layer& layer, const Policy& policy, const std::vector<MaskedTensor>& inputs) {
        const AutocastRules& autocast = *rules_.casts.autocast;
        ClassConfig inner = innermost(layer);
        const Value& activation = inner.config["activation"];
        Format format = inferredFormat(inputs);
        if (const auto rule = autocast.layers.find(inner.className); rule != autocast.layers.end()) {
            format = formatUnder(rule->second, policy);
        } else if (activation.is<std::string>() && autocast.float32Activations.contains(activation.as<std::string>())) {
            format = formatUnder(Autocast::Float32, policy);
        }
        if (format == policy.compute) return policy;
        if (format.holds(policy.variable)) model_.widenedByFramework.insert(layer.name);
        return {.variable = policy.variable, .compute = format, .slots = policy.slots};
    }

    /// Returns the layer's policy, with _infer resolved. A shared layer keeps what its first call inferred.
    Policy resolvePolicy(const Layer& layer, const Node& node, const std::vector<MaskedTensor>& inputs) {
        Policy policy = policies_.of(layer.name);
        if (policy.infers) policy = {inferredFormat(inputs), inferredFormat(inputs)};
        if (rules_.casts.autocast != nullptr && isAutocast(policy) && !node.code)
            policy = underAutocast(layer, policy, inputs);
        if (keepsIdsExact(node, inputs) && !policy.compute.holds(kFloat32)) policy = {};
        if (policy.hasRecipe(RecipeName::Float8) && !hasFloat8(layer)) policy.recipe.reset();
        return model_.policies.try_emplace(layer.name, policy).first->second;
    }

    void checkDtypes(const Layer& layer, const std::vector<MaskedTensor>& inputs) {
        if (layer.inputDtype.empty()) return;
        const std::string expected = layer.inputDtype == kIntegerDtype ? layer.inputDtype : within("input_dtype", [&] {
            return Format::parse(layer.inputDtype).name();
        });
        for (const MaskedTensor& input : inputs) {
            const std::string found = dtypeOf(model_.program.type(input.tensor));
            if (found == expected) continue;
            model_.dtypeMismatches.push_back(
                {layer.name, fmt::format("it expects input of dtype {}, but found {}. Change its input_dtype, or the "
                                         "policy of the layer before it.",
                                         expected, found)});
            return;
        }
    }

    void lowerModule(size_t index) {
        const Node& node = graph_.nodes[index];
        std::vector<ModuleLowering::Input> inputs;
        for (const Source& source : node.sources()) {
            const std::optional<MaskedTensor> input = resolveSource(source);
            if (!input) return;
            inputs.emplace_back(*input, &graph_.nodes[nodes_.at(source.node)]);
        }
        model_.results[index] = modules_->lower(node, inputs);
    }

    void lowerNode(size_t index) {
        const Node& node = graph_.nodes[index];
        if (!layers_.contains(node.layer)) refuse("it is called, but is not in the model.");
        const Layer& layer = *layers_[node.layer];
        model_.program.origin = {index, Pass::Forward};
        if (layer.className == kModuleClass) return lowerModule(index);
        const bool isTraced = layer.className == kTracedClass;
        if (isTraced != static_cast<bool>(node.code))
            refuse("only a Module or a Traced layer has code, and each must.");
        const LayerSpec& spec = layerSpec(layer.className);
        for (const auto& entry : node.flags) {
            if (std::ranges::count(kCallFlags, entry.first) == 0) refuse("a call cannot set '{}'.", entry.first);
        }
        const Config config = node.configOf(layer);
        const Settings settings(spec.fields, config, options_.training);
        checkPorts(spec, node.ports);

        LayerCall::Context context{layer,
                                   index,
                                   node.name,
                                   {},
                                   node.training.value_or(options_.training),
                                   options_.rows,
                                   placeholderSize_,
                                   RandomKey(options_.seed).with("calls").with(node.name),
                                   {},
                                   variables_[layer.name],
                                   rules_,
                                   policies_.global.compute != policies_.global.variable,
                                   options_.narrowCoordinates};
        for (const auto& [port, sources] : node.ports) {
            for (const Source& source : sources) {
                const std::optional<MaskedTensor> input = resolveSource(source);
                if (!input) return;
                if (input->shape.empty() && !isTraced && !spec.has(LayerTrait::KerasOperationOnly))
                    refuse("'{}' is a scalar, which only a primitive can take. Turn on keepdims.", source.node);
                context.ports[port].push_back({denseTensorOf(model_.program, *input), input->mask, input->shape});
            }
        }
        if (layer.className != kInputClass) {
            const std::vector<MaskedTensor>& inputs = context.ports[kMainPort];
            context.infersPolicy = !isTraced && policies_.of(layer.name).infers;
            context.tiedReads = &tiedReads_;
            context.policy = resolvePolicy(layer, node, inputs);
            checkDtypes(layer, inputs);
        } else if (!layer.inputDtype.empty()) {
            refuse("an input has no input_dtype. Set its dtype instead.");
        }
        const size_t earlierPenalties = model_.penalties.size();
        model_.results[index] = isTraced ? lowerTraced(model_, policies_, *node.code, context)
                                         : LayerCall(model_, settings, std::move(context)).run(spec);
        // A regularizer that Mantissa lacks does not stop inference.
        for (size_t i = earlierPenalties; i < model_.penalties.size() && options_.training; ++i)
            model_.penalties[i].resolved();
    }

    /// A tie to a layer that failed to lower needs no diagnostic of its own.
    void resolveTiedReads() {
        for (const TiedRead& read : tiedReads_) {
            const auto owner = nodes_.find(read.tie.layer);
            if (owner == nodes_.end() || !model_.results[owner->second].empty())
                runOrDiagnose(read.reader, [&] { resolveTiedRead(read, model_); });
        }
    }

    void addOutputs() {
        if (graph_.outputs.empty()) refuse("the model has no outputs.");
        std::set<std::string> names;
        for (const Output& output : graph_.outputs) {
            if (!names.insert(output.name).second) refuse("two outputs are called '{}'.", output.name);
            const auto result =
                within(fmt::format("output '{}'", output.name), [&] { return resolveSource(output.source); });
            if (!result) continue;
            TensorId tensor = result->tensor;
            if (const size_t node = nodes_.at(output.source.node); graph_.nodes[node].code && modules_) {
                model_.program.origin = {node, Pass::Forward};
                tensor = modules_->asOutput({*result, &graph_.nodes[node]});
            }
            if (const Shape shape = model_.program.shape(tensor);
                output.hasBatchAxis && (shape.empty() || shape[0] != options_.rows))
                refuse("output '{}' does not have the batch for its first axis. Transpose it back.", output.name);
            model_.outputs.push_back({output.name, tensor});
        }
    }

    const Graph& graph_;
    const Policies& policies_;
    LoweringOptions options_;
    const FrameworkRules& rules_;
    int64_t placeholderSize_;
    std::set<std::string> idCarriers_;  // Layers.
    std::set<std::string> exactIds_;    // Nodes.
    std::map<std::string, const Layer*> layers_;
    std::map<std::string, size_t> nodes_;
    std::map<std::string, std::map<std::string, size_t>> variables_;  // By layer.
    std::vector<TiedRead> tiedReads_;
    LoweredModel model_;
    std::unique_ptr<ModuleLowering> modules_;
};

/// Diagnoses a variable whose shape differs between two lowerings of one graph at different dynamic sizes.
std::optional<Diagnostic> findDynamicallySizedVariable(const LoweredModel& model, const LoweredModel& other) {
    for (size_t i = 0; i < std::min(model.variables.size(), other.variables.size()); ++i) {
        const Variable &own = model.variables[i], &theirs = other.variables[i];
        if (own.name != theirs.name || own.type.shape == theirs.type.shape) continue;
        return Diagnostic{own.layer,
                          "the size of its weights depends on a size that an input leaves open. Give that size in the "
                          "input's batch_shape."};
    }
    return std::nullopt;
}

/// Marks as dynamic each size that differs between two lowerings at different placeholder sizes.
void markDynamicSizes(LoweredModel& model, const LoweredModel& other) {
    for (size_t node = 0; node < model.results.size(); ++node) {
        for (size_t i = 0; i < std::min(model.results[node].size(), other.results[node].size()); ++i) {
            Shape& shape = model.results[node][i].shape;
            std::ranges::transform(shape, other.results[node][i].shape, shape.begin(),
                                   [](int64_t own, int64_t theirs) { return own == theirs ? own : kDynamicSize; });
        }
    }
    if (const auto diagnostic = findDynamicallySizedVariable(model, other)) model.diagnostics.push_back(*diagnostic);
}

}  // namespace

void Variable::requireFits(const Array& saved) const {
    if (saved.shape == type.shape) return;
    refuse(Remedy::ReinitializeWeights,
           "it was saved as {}, but the layer needs {}. Load weights that fit, or reinitialize them.",
           describe(saved.shape), describe(type.shape));
}

Regularizer RegularizationTerm::resolved() const {
    const Regularizer parsed = within(setting, [&] { return parseRegularizer(regularizer); });
    return {parsed.l1 * weight, parsed.l2 * weight};
}

std::string dtypeOf(const TensorType& type) {
    return type.isReal() ? type.format.name() : kIntegerDtype;
}

std::string Diagnostic::describe() const {
    return layer.empty() ? message : fmt::format("layer '{}': {}", layer, message);
}

Shape LoweredModel::declaredSampleShape(const NamedTensor& input) const {
    const auto open = dynamicInputs.find(input.name);
    return open == dynamicInputs.end() ? withoutBatch(program.shape(input.tensor)) : open->second;
}

std::optional<int64_t> LoweredModel::vocabularySizeOf(TensorId input) const {
    std::optional<int64_t> smallest;
    for (const Instruction& instruction : program.instructions) {
        const auto* const gather = std::get_if<Gather>(&instruction.operation);
        if (gather != nullptr && program.owner(gather->ids) == input)
            smallest = std::min(smallest.value_or(kMaxElements), program.shape(gather->table)[0]);
    }
    return smallest;
}

void LoweredModel::requireValid() const {
    // Report every error at once, and each message only once, however many layers or calls have it.
    std::vector<std::string> messages;
    std::map<std::string, std::vector<std::string>> layers;
    for (const auto& [layer, message] : diagnostics) {
        if (layer.empty() && !messages.empty()) continue;  // A whole-model error follows from the others.
        if (!layers.contains(message)) messages.push_back(message);
        std::vector<std::string>& named = layers[message];
        if (!layer.empty() && (named.empty() || named.back() != layer)) named.push_back(layer);
    }
    for (std::string& message : messages) {
        const std::vector<std::string>& named = layers[message];
        if (!named.empty())
            message =
                fmt::format("{} '{}': {}", named.size() == 1 ? "layer" : "layers", joined(named, "', '"), message);
    }
    if (!messages.empty()) throw InputError(joined(messages, " Also, "));
}

void LoweredModel::requireDeclaredDtypes() const {
    if (!dtypeMismatches.empty()) throw InputError(dtypeMismatches.front().describe());
}

LoweredModel lower(const Graph& graph, const Policies& policies, const LoweringOptions& options) {
    const auto at = [&](int64_t placeholderSize) { return Lowerer(graph, policies, options, placeholderSize).run(); };
    // No one placeholder suits every model: a convolution may need a long input, and a position embedding a short one.
    int64_t size = 32;
    LoweredModel model = at(size);
    if (model.dynamicInputs.empty()) return model;
    for (const int64_t next : {2, 256, 2048}) {
        if (model.diagnostics.empty()) break;
        if (LoweredModel other = at(next); other.diagnostics.size() < model.diagnostics.size())
            std::tie(model, size) = std::pair(std::move(other), next);
    }
    const LoweredModel longer = at(2 * size);
    markDynamicSizes(model, longer.diagnostics.size() <= model.diagnostics.size() ? longer : at(size / 2));
    return model;
}

LoweredModel lowerChecked(const Graph& graph, const Policies& policies, const LoweringOptions& options) {
    LoweredModel model = lower(graph, policies, options);
    model.requireValid();
    return model;
}

LoweredModel lowerChecked(const Graph& graph, const InputShapes& sizes, const Policies& policies,
                          const LoweringOptions& options) {
    if (sizes.empty()) return lowerChecked(graph, policies, options);
    LoweredModel model = lowerChecked(withInputShapes(graph, sizes), policies, options);
    if (const auto diagnostic = findDynamicallySizedVariable(model, lower(graph, policies)))
        throw InputError(diagnostic->describe());
    return model;
}

Value batchShapeOf(const Shape& sample) {
    Value::List shape(sample.size() + 1);
    for (size_t axis = 0; axis < sample.size(); ++axis) {
        if (sample[axis] != kDynamicSize) shape[axis + 1] = sample[axis];
    }
    return shape;
}

Graph withInputShapes(Graph graph, const InputShapes& sizes) {
    for (const auto& [name, sample] : sizes) graph.findLayer(name)->config["batch_shape"] = batchShapeOf(sample);
    return graph;
}

Weights initialWeights(const std::vector<Variable>& variables, const Weights& given, uint64_t seed) {
    double drawnBytes = 0;
    for (const Variable& variable : variables)
        drawnBytes += given.contains(variable.name) ? 0 : 4 * static_cast<double>(variable.type.size());
    if (const auto free = static_cast<double>(freeBytesOnHost()); drawnBytes > free)
        refuse("the weights alone need {} of memory, and {} is free. That would hold {:.0f} million parameters.",
               describeBytes(drawnBytes), describeBytes(free), free / 4e6);
    Weights weights;
    for (const auto& entry : given) {
        if (isScalingState(entry.first)) weights.insert(entry);
    }
    for (const Variable& variable : variables) {
        within(fmt::format("the weight '{}'", variable.name), [&] {
            const auto found = given.find(variable.name);
            if (found == given.end()) {
                if (variable.initializer.isNull())
                    refuse(
                        "it is not among the weights, and a model that was exported or traced does not say how to draw "
                        "it.");
                const RandomKey key = RandomKey(seed).with("weights").with(variable.name);
                Array& drawn = weights[variable.name] = initialValues(
                    variable.initializer, variable.fanShape.empty() ? variable.type.shape : variable.fanShape, key);
                drawn.shape = variable.type.shape;
                const auto values = std::get<std::vector<float>>(drawn.values).begin();
                std::fill(values + variable.onesRange.first, values + variable.onesRange.second, 1);
            } else {
                variable.requireFits(found->second);
                weights.insert(*found);
            }
        });
    }
    return weights;
}

}  // namespace mantissa
