#include "engine/model/aten/module_lowering.h"

#include <algorithm>

#include "engine/ops/instruction.h"

namespace mantissa {
namespace {

AtenTensor asAtenTensor(Program& program, const MaskedTensor& value) {
    const Expr stored(program, value.tensor);
    return value.order.empty() ? AtenTensor(stored) : AtenTensor(stored, value.order);
}

bool onlyViews(const std::string& operation) {
    return operation == "alias" || operation == "view" || operation == "permute" || operation == "slice" ||
           operation == "expand";
}

/// These operations do not round a number that their dtype cannot hold. They raise an error.
std::optional<std::string> findOverflowingFill(const ModuleOperation& operation, const AtenTensor& result) {
    static const std::set<std::string> fills{"masked_fill", "full", "pad", "scatter"};
    if (!fills.contains(operation.name) || !result.isReal() || result.count() == 1) return std::nullopt;
    const auto value = operation.arguments.find(operation.name == "full" ? "fill_value" : "value");
    const Format format = result.type().format;
    if (value == operation.arguments.end() || !value->second.isNumber() ||
        (format != kFloat16 && format != kBfloat16) || std::abs(value->second.number()) <= format.largest())
        return std::nullopt;
    return fmt::format(
        "PyTorch would raise an error here, as aten.{} cannot put {:g} into a tensor of {}. Write "
        "torch.finfo(x.dtype).min there, or give this module float32.",
        operation.name, value->second.number(), format.name());
}

}  // namespace

TensorId denseTensorOf(Program& program, const MaskedTensor& value) {
    return value.order.empty() ? value.tensor : asAtenTensor(program, value).dense().id();
}

ModuleLowering::ModuleLowering(const Graph& graph, const Policies& policies, const LoweringOptions& options,
                               LoweredModel& model)
    : policies_(policies), options_(options), model_(model), autocast_(rulesOf(policies.framework).casts.autocast) {
    if (autocast_ != nullptr) casts_.emplace(graph, policies);
}

void ModuleLowering::declareWeights(const Layer& layer, size_t firstNode) {
    using enum ModuleWeight::Kind;
    const Policy policy = policies_.of(layer.name);
    if (policy.infers) refuse("PyTorch has no policy _infer. Name a dtype.");
    model_.policies[layer.name] = policy;
    formatsUsed_[layer.name] = {};
    for (const ModuleWeight& weight : weightsOf(layer)) {
        if (elementCount(weight.shape) == 0) continue;
        const Format format = weight.kind == Constant ? accumulatorFor(policy.variable) : policy.variable;
        TensorType type = !weight.isReal()           ? TensorType::integers({})
                          : format == policy.compute ? typeUnder(policy, format)
                                                     : TensorType::withRounding({}, format, {accumulatorFor(format)});
        type.shape = weight.shape;
        const std::string name = layer.name + '/' + weight.name;
        if (!variables_.try_emplace(name, model_.variables.size(), weight.kind).second)
            refuse("two of its weights are called '{}'.", weight.name);
        model_.variables.push_back({.name = name,
                                    .layer = layer.name,
                                    .node = firstNode,
                                    .type = type,
                                    .readAs = type.format,
                                    .initializer = {},
                                    .trainable = weight.kind == Parameter && weight.isReal() && layer.trainable,
                                    .tensor = model_.program.add(type)});
    }
}

size_t ModuleLowering::indexOf(const std::string& variable) const {
    const auto found = variables_.find(variable);
    if (found == variables_.end()) refuse("it reads the weight '{}', which no layer has.", variable);
    return found->second.first;
}

AtenTensor ModuleLowering::readWeight(const std::string& name, const Policy& policy) {
    const Expr stored(model_.program, model_.variables[indexOf(name)].tensor);
    const ModuleWeight::Kind kind = variables_.at(name).second;
    const bool isParameter = kind == ModuleWeight::Kind::Parameter || kind == ModuleWeight::Kind::Frozen;
    const Format format = autocast_ != nullptr && isAutocast(policy) ? policy.variable : policy.compute;
    if (!stored.isReal() || stored.format() == format || (!isParameter && !format.holds(stored.format())))
        return stored;
    return stored.castLike(typeUnder(policy, format));
}

AtenTensor ModuleLowering::received(const Input& input, const Node* to) {
    AtenTensor x = asAtenTensor(model_.program, input.first);
    if (!x.isReal()) return x;
    const Policy policy = policies_.of((to == nullptr ? input.second : to)->layer);
    std::vector<Format> formats;
    if (casts_) formats = casts_->between(*input.second, to);
    if (!casts_ && to != nullptr && to->layer != input.second->layer) formats = {policy.compute};
    const TensorId firstNew = model_.program.tensors().size();
    for (const Format format : formats) x = x.castLike(typeUnder(policy, format));
    if (model_.program.labelOf(input.first.tensor).isMask) labelAsMasks(model_.program, firstNew);
    return x;
}

Shape ModuleLowering::shapeOfInput(const std::string& name) const {
    const auto input = std::ranges::find(model_.inputs, name, &NamedTensor::name);
    if (input == model_.inputs.end()) refuse("it needs a size of the input '{}', which the model lacks.", name);
    return model_.program.shape(input->tensor);
}

// Export assumes that a dynamic size is at least 2. For the batch, that makes no difference to any operation.
void ModuleLowering::checkRequirements(const ModuleCode& code) const {
    if (!model_.dynamicInputs.empty()) return;
    const auto shapeOf = [&](const std::string& name) {
        Shape shape = shapeOfInput(name);
        shape.front() = std::max<int64_t>(shape.front(), 2);
        return shape;
    };
    for (const auto& [test, text] : code.requirements) {
        // A requirement on an input that the graph no longer has, such as the labels, is skipped.
        bool holds = true;
        whyRefused([&, &expression = test] { holds = evaluateSize(expression, shapeOf) != 0; });
        if (holds) continue;
        std::vector<std::string> shapes;
        for (const auto& [name, tensor] : model_.inputs) {
            if (readsSizeOf(test, name))
                shapes.push_back(fmt::format("{} is {}", name, describe(model_.program.shape(tensor))));
        }
        refuse("the model was exported for {}, but {}. Give it such data, or export it again.", text,
               joined(shapes, " and "));
    }
}

std::optional<Format> ModuleLowering::autocastFormat(const ModuleOperation& operation, const Policy& policy) const {
    if (autocast_ == nullptr || !isAutocast(policy) || operation.turnsAutocastOff || operation.isInPlace)
        return std::nullopt;
    const auto rule = autocast_->operations.find(operation.name);
    return rule == autocast_->operations.end() ? std::nullopt : std::optional(formatUnder(rule->second, policy));
}

AtenTensors ModuleLowering::lowerOperation(const ModuleOperation& operation, AtenScope& scope, RandomKey key,
                                           const std::string& layer) const {
    if (!atenOperations().contains(operation.name)) refuse("Mantissa does not have this operation.");
    const TensorId firstNew = model_.program.tensors().size();
    AtenCall call(scope, operation.arguments, key);
    AtenTensors results;
    try {
        call.castsTo = autocastFormat(operation, scope.policy);
        if (!call.castsTo && atenOperations().at(operation.name).needsOneFormat && call.formats().size() > 1) {
            call.castsTo = scope.modelFormat;
            // Autocast promotes the operands of these two by itself.
            if (operation.name != "bilinear" && operation.name != "dot") model_.mixedOperands.insert(layer);
        }
        call.followsPolicy = !operation.turnsAutocastOff;
        results = atenOperations().at(operation.name).lower(call);
    } catch (const std::out_of_range&) {
        refuse("one of its arguments has too few axes or items.");
    }
    call.requireAllRead();
    if (results.size() != operation.results.size())
        refuse("it has {} results, and not {}.", results.size(), operation.results.size());
    if (operation.isInPlace) results.front() = results.front().castLike(call.uncastTensor("self").type());
    if (operation.isMask) labelAsMasks(model_.program, firstNew);
    if (const auto error = findOverflowingFill(operation, results.front()))
        model_.dtypeMismatches.push_back({layer, *error});
    return results;
}

std::vector<MaskedTensor> ModuleLowering::lower(const Node& node, const std::vector<Input>& inputs) {
    if (!node.code || node.code->inputs.size() != inputs.size())
        refuse("its inputs are not those that it was exported with.");
    const ModuleCode& code = *node.code;
    checkRequirements(code);
    const Policy policy = policies_.of(node.layer);
    std::map<std::string, Traced> values;
    for (size_t i = 0; i < inputs.size(); ++i)
        values.insert_or_assign(code.inputs[i], Traced{received(inputs[i], &node), false});

    const auto weightName = [&](const std::string& reference) {
        return (reference.find('/') == std::string::npos ? node.layer + '/' : "") +
               reference.substr(std::min<size_t>(reference.size(), 1));
    };
    const auto find = [&](const std::string& reference) -> const Traced& {
        if (const auto known = values.find(reference); known != values.end()) return known->second;
        if (!reference.starts_with('@')) refuse("it reads {}, which nothing has computed.", reference);
        return values.emplace(reference, Traced{readWeight(weightName(reference), policy), false}).first->second;
    };
    AtenScope scope{
        model_,
        policy,
        autocast_ != nullptr && isAutocast(policy) ? policy.variable : policy.compute,
        node.training.value_or(options_.training),
        options_.rows,
        [this](const std::string& name) { return shapeOfInput(name); },
        [&](const std::string& reference) { return find(reference).tensor; },
        [&](const std::string& reference) -> Variable& { return model_.variables[indexOf(weightName(reference))]; },
        attentionMasks_};

    const RandomKey key = RandomKey(options_.seed).with("calls").with(node.name);
    const size_t firstInstruction = model_.program.instructions.size();
    for (int64_t index = 0; const ModuleOperation& operation : code.operations) {
        const AtenTensors results = within(
            "aten." + operation.name, [&] { return lowerOperation(operation, scope, key.with(index++), node.layer); });
        const bool isComputed =
            !operation.isMask &&
            (!onlyViews(operation.name) || find(operation.arguments.at("self").as<std::string>()).isComputed);
        for (size_t i = 0; i < results.size(); ++i) {
            values.insert_or_assign(operation.results[i], Traced{results[i], isComputed});
            if (results[i].isReal()) formatsUsed_[node.layer].insert(results[i].type().format);
        }
    }
    for (const Instruction& instruction : std::span(model_.program.instructions).subspan(firstInstruction)) {
        const auto* const cast = std::get_if<Map>(&instruction.operation);
        if (cast == nullptr || !cast->function.isIdentity() || !model_.program.type(cast->y).isReal()) continue;
        formatsUsed_[node.layer].insert(model_.program.format(cast->y));
        // Variables are declared first, so their tensors are numbered in order.
        const TensorId source = model_.program.owner(cast->x);
        if (source < model_.variables.size() && model_.variables[source].tensor == source)
            model_.variables[source].readAs = model_.program.format(cast->y);
    }

    std::vector<MaskedTensor> results;
    for (const std::string& name : code.outputs) {
        const auto& [tensor, isComputed] = find(name);
        results.push_back({tensor.stored().id(), kNoTensor, tensor.shape(), tensor.order(), isComputed});
    }
    return results;
}

TensorId ModuleLowering::asOutput(const Input& result) {
    const AtenTensor x = received(result, nullptr);
    return (x.rank() == 0 ? x.expanded({options_.rows}) : x).dense().id();
}

void ModuleLowering::resolvePolicies() {
    for (auto& [layer, policy] : model_.policies) {
        if (autocast_ == nullptr || !isAutocast(policy) || !formatsUsed_.contains(layer)) continue;
        const std::set<Format>& used = formatsUsed_[layer];
        if (used.contains(policy.compute)) continue;
        // cuDNN's recurrent layers are in float16 under any autocast.
        if (used.contains(kFloat16)) {
            policy = {policy.variable, kFloat16};
        } else if (policy.variable == kFloat32) {
            policy = {.slots = policy.slots};
            model_.widenedByFramework.insert(layer);
        }
    }
}

}  // namespace mantissa
