#include "engine/model/traced_lowering.h"

#include <ranges>

#include "engine/model/aten/aten_call.h"
#include "engine/model/layers/layer_helpers.h"
#include "engine/model/primitives/primitive.h"

namespace mantissa {
namespace {

/// The tensors "inputs" are two, of which the result is the first `when` the model is "training", or the layer computes
/// in the format of that name. It stands for an `if` in the layer's call().
constexpr const char* kChoose = "Choose";
/// The value of another layer's "weight", whose "shape" is given.
constexpr const char* kTiedWeight = "TiedWeight";
/// The port for a convolution's kernel, which is no variable of its own here.
constexpr const char* kKernelPort = "kernel";

Tensors lowerRandomDraw(LayerCall& call) {
    const Shape sample = call.settings.sizes("shape");
    const bool isPerRow = call.settings.flag("per_row");
    const Shape shape = withBatch(isPerRow ? call.rows() : 1, sample);
    requireWithinLimits(shape);
    const Draw::Kind kind = call.settings.choice("distribution") == "normal" ? Draw::Kind::Normal : Draw::Kind::Uniform;
    return {call.program.view(call.draw({kind, {0, 1}, {0, 1}, !isPerRow}, shape[0], elementCount(sample)), shape)};
}

Tensors lowerWithMask(LayerCall& call) {
    call.setMask(call.mask());
    return {call.rawInputs().front().tensor};
}

const LayerSpec& specOfTracedOperation(const std::string& name) {
    static const std::vector<LayerSpec> own{
        {.className = "RandomDraw",
         .summary = "Standard normal or uniform numbers, [batch or 1, shape...].",
         .fields = {choiceField("distribution", "normal", "", {"normal", "uniform"}),
                    required({"shape", FieldKind::Sizes, 1, "", 1}),
                    {"per_row", FieldKind::Flag, true},
                    seedField()},
         .lower = lowerRandomDraw,
         .ports = {}},
        {.className = "WithMask",
         .summary = "Attaches the mask that the loss will heed.",
         .fields = {{kActivityRegularizer, FieldKind::Unsupported}},
         .lower = lowerWithMask,
         .ports = {{}, {kMaskPort}}},
        {.className = "AddLoss",
         .summary = "Adds a scalar to the loss.",
         .fields = {{kActivityRegularizer, FieldKind::Unsupported}},
         .lower = [](LayerCall& call) { return Tensors{call.input()}; },
         .traits = {LayerTrait::KerasOperationOnly}}};
    if (const auto found = std::ranges::find(own, name, &LayerSpec::className); found != own.end()) return *found;
    const LayerSpec& spec = layerSpec(name);
    if (spec.lower == nullptr || (spec.ports.empty() && name != kConstantClass)) refuse("this is not an operation.");
    return spec;
}

/// A label keeps only a pointer to its phrase.
const char* phraseForResultOf(const std::string& className) {
    static const std::map<std::string, std::string> phrases = [] {
        std::map<std::string, std::string> all;
        for (const LayerSpec& spec : layerCatalogue()) {
            const bool isPrefixed = spec.className.starts_with(kBroadcastPrefix) && spec.className != "BroadcastTo";
            all[spec.className] =
                "the result of its " + spec.className.substr(isPrefixed ? kBroadcastPrefix.size() : 0);
        }
        return all;
    }();
    const auto found = phrases.find(className);
    return found == phrases.end() ? nullptr : found->second.c_str();
}

class TracedLowering {
public:
    TracedLowering(LoweredModel& model, const Policies& policies, const LayerCall::Context& context)
        : model_(model), program_(model.program), policies_(policies), context_(context), layer_(context.layer) {}

    std::vector<MaskedTensor> run(const ModuleCode& code) && {
        checkFormat();
        if (context_.variables.empty()) {
            for (const Value& weight : listIn(layer_.config, "weights")) declare(weight);
        }
        const std::vector<MaskedTensor>& inputs = context_.ports.at(kMainPort);
        if (inputs.size() != code.inputs.size()) refuse("its inputs are not those that it was traced with.");
        for (size_t i = 0; i < inputs.size(); ++i)
            values_[code.inputs[i]] = {inputs[i].tensor, kNoTensor, inputs[i].shape, {}, false};
        const std::set<const ModuleOperation*> taken = operationsTaken(code);
        for (int64_t index = 0; const ModuleOperation& operation : code.operations) {
            const RandomKey key = context_.key.with(index++);
            if (taken.contains(&operation)) within("its " + operation.name, [&] { lowerOperation(operation, key); });
        }
        std::vector<MaskedTensor> results;
        results.reserve(code.outputs.size());
        for (const std::string& name : code.outputs) results.push_back(valueOf(name));
        return results;
    }

private:
    template <class T>
    static const T& checked(const Value& value) {
        if (!value.is<T>()) refuse("its trace is damaged at {}. Export the model again.", value.describe());
        return value.as<T>();
    }

    static Value::List listIn(const Config& config, const char* key) {
        return config.contains(key) ? checked<Value::List>(config.at(key)) : Value::List{};
    }

    static std::string textIn(const Config& config, const char* key) {
        return config.contains(key) ? checked<std::string>(config.at(key)) : "";
    }

    void checkFormat() const {
        if (!layer_.config.contains("errors")) return;
        const std::string format = context_.policy.compute.name(),
                          error = textIn(checked<Config>(layer_.config.at("errors")), format.c_str());
        if (!error.empty()) refuse("the model could not be traced in {}. {}", format, error);
    }

    void declare(const Value& weight) {
        using enum FieldKind;
        static const Fields fields{required({"name", Text, ""}),
                                   required({"shape", Sizes, 1, "", 1}),
                                   {"trainable", Flag, true},
                                   {"dtype", Text, nullptr, "If it is not the policy's: a format, or int32."},
                                   {"regularizer", RegularizerConfig},
                                   {"constraint", UnsupportedInTraining}};
        const Settings settings(fields, checked<Config>(weight), context_.training);
        const std::string& name = settings.choice("name");
        if (!context_.variables.try_emplace(name, model_.variables.size()).second)
            refuse("two of its weights are called '{}'.", name);
        TensorType type = TensorType::integers({});
        if (settings.value("dtype") != Value("int32")) {
            const Policy& policy = context_.policy;
            const Format format = settings.has("dtype") ? Format::parse(settings.choice("dtype")) : policy.variable;
            type = TensorType::withRounding({}, format,
                                            format == policy.compute ? RoundingSpec{policy.gradient, policy.rounding}
                                                                     : RoundingSpec{accumulatorFor(format)});
        }
        type.shape = settings.sizes("shape");
        requireWithinLimits(type.shape);
        const Variable& variable = model_.variables.emplace_back(
            Variable{.name = layer_.name + '/' + name,
                     .layer = layer_.name,
                     .node = context_.node,
                     .type = type,
                     .readAs = type.format,
                     .initializer = {},
                     .trainable = settings.flag("trainable") && type.isReal() && layer_.trainable,
                     .tensor = program_.add(type)});
        if (variable.trainable && settings.has("regularizer"))
            model_.penalties.push_back({settings.value("regularizer"), "regularizer", variable.tensor, context_.node});
    }

    std::string chosenBy(const ModuleOperation& operation) const {
        const Value::List choices = listIn(operation.arguments, kMainPort);
        if (choices.size() != 2) refuse("a {} needs two inputs.", kChoose);
        const std::string when = textIn(operation.arguments, "when");
        const bool holds = when == "training" ? context_.training : when == context_.policy.compute.name();
        return checked<std::string>(choices[holds ? 0 : 1]);
    }

    /// Returns the operations on the branches that are taken. The others must not be probed.
    std::set<const ModuleOperation*> operationsTaken(const ModuleCode& code) const {
        std::set<std::string> needed(code.outputs.begin(), code.outputs.end());
        std::set<const ModuleOperation*> taken;
        for (const ModuleOperation& operation : code.operations | std::views::reverse) {
            if (std::ranges::none_of(operation.results, [&](const auto& name) { return needed.contains(name); }))
                continue;
            taken.insert(&operation);
            const std::vector<std::string> reads =
                operation.name == kChoose ? std::vector{chosenBy(operation)} : tensorReferencesIn(operation.arguments);
            needed.insert(reads.begin(), reads.end());
        }
        return taken;
    }

    Variable* ownWeight(const std::string& reference) const {
        const auto found = context_.variables.find(reference.starts_with('@') ? reference.substr(1) : "");
        return found == context_.variables.end() ? nullptr : &model_.variables[found->second];
    }

    MaskedTensor valueOf(const std::string& reference) const {
        if (const Variable* const weight = ownWeight(reference))
            return {weight->tensor, kNoTensor, weight->type.shape, {}, false};
        const auto found = values_.find(reference);
        if (found == values_.end()) refuse("it reads {}, which nothing has computed.", reference);
        return found->second;
    }

    MaskedTensor readTiedWeight(const Config& arguments) {
        static const Fields fields{required({"weight", FieldKind::Text, ""}),
                                   required({"shape", FieldKind::Sizes, 1, "", 1})};
        const Settings settings(fields, arguments);
        const Tie tie = Tie::parse(settings.choice("weight"));
        const TensorType type{settings.sizes("shape"), policies_.of(tie.layer).variable};
        requireWithinLimits(type.shape);
        const TensorId placeholder = program_.add(type), read = program_.add(type);
        context_.tiedReads->push_back({layer_.name, tie, program_.instructions.size()});
        program_.emit(Map{{}, placeholder, read});
        return {read, kNoTensor, type.shape, {}, false};
    }

    /// `format` is a format's name, a tensor that has it, or "compute:LAYER" or "variable:LAYER" for one of that
    /// layer's policy. Without one, the operands are promoted.
    Policy policyFor(const std::string& format, const PortInputs& ports) const {
        const Policy& own = context_.policy;
        std::optional<Format> chosen;
        if (const size_t colon = format.find(':'); colon != std::string::npos) {
            const std::string layer = format.substr(colon + 1);
            const Policy named = layer == layer_.name ? own : policies_.of(layer);
            chosen = format.starts_with("compute") ? named.compute : named.variable;
        } else if (isTensorReference(format)) {
            chosen = program_.format(valueOf(format).tensor);
        } else if (!format.empty()) {
            chosen = Format::parse(format);
        } else if (ports.contains(kMainPort)) {
            for (const MaskedTensor& input : ports.at(kMainPort)) {
                const TensorType type = program_.type(input.tensor);
                if (type.isReal()) chosen = promoted(chosen.value_or(type.format), type.format);
            }
        }
        const Format compute = chosen.value_or(kFloat32);
        return compute == own.compute ? own : Policy{compute, compute};
    }

    std::vector<MaskedTensor> callCatalogue(const ModuleOperation& operation, RandomKey key) {
        const LayerSpec& spec = specOfTracedOperation(operation.name);
        Config config = operation.arguments;
        config.erase("format");
        LayerCall::Context call = context_;
        call.ports.clear();
        for (const Port& port : spec.ports) {
            for (const Value& reference : listIn(config, port.name.c_str())) {
                const MaskedTensor& input =
                    call.ports[port.name].emplace_back(valueOf(checked<std::string>(reference)));
                if (input.shape.empty() && !spec.has(LayerTrait::KerasOperationOnly)) refuse("its input is a scalar.");
            }
            config.erase(port.name);
        }
        checkPorts(spec, call.ports);
        call.givenWeights.emplace();
        for (const Value& kernel : listIn(config, kKernelPort))
            call.givenWeights->push_back(valueOf(checked<std::string>(kernel)).tensor);
        config.erase(kKernelPort);
        call.policy = policyFor(textIn(operation.arguments, "format"), call.ports);
        call.key = key;
        call.training = true;  // As keras.random.dropout() does. It was the layer that chose to call it.
        const Settings settings(spec.fields, config);
        return LayerCall(model_, settings, std::move(call)).run(spec);
    }

    void lowerOperation(const ModuleOperation& operation, RandomKey key) {
        const TensorId firstNew = program_.tensors().size();
        std::vector<MaskedTensor> results;
        if (operation.name == kChoose) {
            results = {valueOf(chosenBy(operation))};
        } else if (operation.name == kTiedWeight) {
            results = {readTiedWeight(operation.arguments)};
        } else {
            results = callCatalogue(operation, key);
            describeResults(operation, results, firstNew);
        }
        if (results.size() != operation.results.size())
            refuse("it has {} results, and not {}.", results.size(), operation.results.size());
        if (operation.name == "AddLoss") {
            if (!results.front().shape.empty()) refuse("its input is not a scalar.");
            model_.penalties.push_back({{}, kAddedLoss, results.front().tensor, context_.node});
        }
        for (size_t i = 0; i < results.size(); ++i) values_[operation.results[i]] = results[i];
    }

    /// Records what probes, findings and `mantissa check` need to know about them.
    void describeResults(const ModuleOperation& operation, std::vector<MaskedTensor>& results, TensorId firstNew) {
        const Value::List inputs = listIn(operation.arguments, kMainPort);
        const std::string first = inputs.empty() ? "" : inputs.front().as<std::string>();
        const bool isCast = operation.name == "Cast";
        for (MaskedTensor& result : results) {
            const bool isNew = program_.owner(result.tensor) >= firstNew;
            result.isComputed =
                !operation.isMask && !first.empty() && ((isNew && !isCast) || valueOf(first).isComputed);
            if (isNew && !isCast && program_.labelOf(result.tensor).phrase == nullptr)
                program_.setLabel(result.tensor, {phraseForResultOf(operation.name)});
        }
        if (operation.isMask) labelAsMasks(program_, firstNew);
        if (Variable* const weight = ownWeight(first); weight != nullptr && isCast)
            weight->readAs = program_.format(results.front().tensor);
    }

    LoweredModel& model_;
    Program& program_;
    const Policies& policies_;
    const LayerCall::Context& context_;
    const Layer& layer_;
    std::map<std::string, MaskedTensor> values_;
};

}  // namespace

const LayerSpec& tracedLayerSpec() {
    static const LayerSpec spec{
        .className = kTracedClass,
        .summary = "A Keras layer of your own, with the operations that it ran when it was traced.",
        .fields = {{"type", FieldKind::Ignored}, {"weights", FieldKind::Ignored}, {"errors", FieldKind::Ignored}},
        .ports = {{kMainPort, 0, kMaxNodes}},
        .traits = {LayerTrait::KerasLacks}};
    return spec;
}

std::vector<MaskedTensor> lowerTraced(LoweredModel& model, const Policies& policies, const ModuleCode& code,
                                      const LayerCall::Context& context) {
    return TracedLowering(model, policies, context).run(code);
}

}  // namespace mantissa
