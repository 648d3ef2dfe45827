#pragma once

// The API that a layer's lowering function is written against: the counterpart of Keras's build() and call().

#include <algorithm>

#include "engine/model/catalogue.h"
#include "engine/model/frameworks/framework_rules.h"
#include "engine/model/lowering.h"
#include "engine/model/tied_weights.h"
#include "engine/ops/instruction.h"
#include "engine/support/error.h"

namespace mantissa {

/// How a layer declares a variable. The settings NAME_initializer and NAME_regularizer apply to it.
struct VariableSpec {
    std::string name;
    Shape shape;
    bool trainable = true;
    /// Whether the layer reads the variable in the compute format (Keras's autocast), or else as stored.
    bool autocast = true;
    /// An integer variable, such as a counter, is neither trained nor cast.
    bool integer = false;
    /// Replaces NAME in NAME_initializer and NAME_regularizer, where several variables share those settings.
    std::string settingPrefix{};
    // The next three are copied to the Variable, where they are described.
    std::string sublayerPath{};
    Shape fanShape{};
    std::pair<int64_t, int64_t> onesRange{};
    /// A fixed initialiser, for a variable that has no NAME_initializer setting. Unless it has a settingPrefix, it has
    /// no regularizer either.
    Value initializer{};
    /// Whether the variable is at least float32 under every policy. Only mixed precision casts it.
    bool isFullPrecision = false;
};

/// A part of a layer that Keras has as a layer of its own, such as one projection of an attention layer.
struct Sublayer {
    std::string prefix{};  // Of its variables' names.
    std::string path{};    // As Variable::sublayerPath.
};

using PortInputs = std::map<std::string, std::vector<MaskedTensor>>;

/// Throws an InputError unless each port has a number of connections that `spec` allows. `ports` maps a port's name to
/// a list of any element type.
template <class Ports>
void checkPorts(const LayerSpec& spec, const Ports& ports) {
    for (const auto& [name, sources] : ports) {
        if (!sources.empty() && !spec.hasPort(name)) refuse("{} takes no '{}'.", spec.className, name);
    }
    for (const Port& port : spec.ports) {
        const size_t count = ports.contains(port.name) ? ports.at(port.name).size() : 0;
        if (count >= port.minConnections && count <= port.maxConnections) continue;
        if (count == 0 && port.name == kMainPort) refuse("nothing feeds it. Connect a layer to its input.");
        refuse("it has {} '{}' but needs {}{}.", count, port.name,
               port.minConnections == port.maxConnections ? ""
               : count < port.minConnections              ? "at least "
                                                          : "at most ",
               count < port.minConnections ? port.minConnections : port.maxConnections);
    }
}

/// The interface that LayerSpec::lower is given for one call of a layer: its inputs and settings, and the means to
/// declare variables and emit operations. Any method may throw InputError, which becomes the node's diagnostic.
class LayerCall {
public:
    /// What the lowering knows about the call.
    struct Context {
        const Layer& layer;
        size_t node;
        std::string nodeName;
        Policy policy;  // With _infer resolved.
        bool training;
        int64_t rows;             // The batch size.
        int64_t placeholderSize;  // Stands in for each dynamic size of an input.
        RandomKey key;
        PortInputs ports;
        /// Each of the layer's variables by name, as an index into LoweredModel::variables, or into its scalingState.
        /// All calls of the layer share the map.
        std::map<std::string, size_t>& variables;
        const FrameworkRules& rules;
        bool isInMixedModel;  // Whether the global policy computes in another format than its variables'.
        bool narrowCoordinates = false;
        /// "forward" or "backward" within a Bidirectional.
        std::string direction{};
        bool infersPolicy = false;  // Whether `policy` was resolved from _infer.
        std::vector<TiedRead>* tiedReads = nullptr;
        /// If set, the layer declares no variables and reads these in their place, as keras.ops.conv() reads a kernel.
        std::optional<Tensors> givenWeights{};
    };

    LayerCall(LoweredModel& model, const Settings& checked, Context context)
        : program(model.program), settings(checked), model_(model), context_(std::move(context)) {}

    Program& program;
    const Settings& settings;

    /// Calls spec.lower, and attaches masks and any activity regularizer to its outputs.
    std::vector<MaskedTensor> run(const LayerSpec& spec);
    /// Lowers a wrapped layer. It runs under the wrapper's policy, and its variables belong to the wrapper.
    std::vector<MaskedTensor> runInner(const ClassConfig& inner, PortInputs ports, const std::string& direction = "");

    /// The class that is being lowered, which within a wrapper is not that of the layer.
    const std::string& className() const { return spec_->className; }
    /// If the layer's policy is _infer, this makes it stand for `format`.
    void inferFormat(Format format);
    Format computeFormat() const { return context_.policy.compute; }
    Format variableFormat() const { return context_.policy.variable; }
    /// The format in which the layer accumulates sums.
    Format accumulatorFormat() const { return accumulatorFor(computeFormat()); }
    /// The format in which the layer computes the coordinates at which it samples an image.
    Format coordinateFormat() const { return context_.narrowCoordinates ? computeFormat() : accumulatorFormat(); }
    /// The format of the layer's constants and intermediate values. See CastRules::narrowsIntermediates.
    Format intermediateFormat() const { return narrowsIntermediates() ? computeFormat() : accumulatorFormat(); }
    bool narrowsIntermediates() const { return context_.rules.casts.narrowsIntermediates; }
    const Formulas& formulas() const { return context_.rules.formulas; }
    /// Whether autocast computes the activation in float32, even after a narrow product.
    bool widensActivation(const std::string& name) const {
        const AutocastRules* const autocast = context_.rules.casts.autocast;
        return autocast != nullptr && !computeFormat().holds(variableFormat()) &&
               autocast->float32Activations.contains(name);
    }
    bool tiesShareGradient() const { return context_.rules.gradients.tiesShareGradient; }
    bool sumsDotProductsInDouble() const { return formulas().sumsDotProductsInDouble && !context_.policy.recipe; }
    bool training() const { return context_.training; }
    bool trainable() const { return context_.layer.trainable; }
    int64_t rows() const { return context_.rows; }
    /// A random key that is unique to the run's seed and this node.
    RandomKey key() const { return context_.key; }

    /// Returns a port's inputs before any cast. The list is empty for an unconnected port.
    std::vector<MaskedTensor> rawInputs(const std::string& port = kMainPort) const;
    const PortInputs& ports() const { return context_.ports; }
    TensorId cast(TensorId tensor) { return program.cast(tensor, computeFormat(), roundingSpec()); }
    Expr expr(TensorId tensor) const { return {program, tensor}; }
    /// Returns a port's tensors in the compute format. Where the framework spares this class the cast, only integers
    /// are converted.
    Tensors inputs(const std::string& port = kMainPort);
    TensorId input() { return inputs().front(); }
    /// Returns the first input, cast only if it is floating point. This suits a layer that only moves values.
    TensorId inputKeepingIntegers();
    /// Returns input(), or integers as they are if the framework's arithmetic keeps them.
    TensorId arithmeticInput() {
        return context_.rules.casts.arithmeticKeepsIntegers ? inputKeepingIntegers() : input();
    }
    /// Returns input(), and refuses it unless it is [batch, height, width, channels].
    TensorId imageInput();
    /// Returns input(), and refuses it unless it is [batch, steps, features].
    TensorId sequenceInput();

    /// Returns the mask connected to `port`, or else the one that came with main input number `input`, or kNoTensor.
    TensorId mask(const std::string& port = kMaskPort, size_t input = 0);
    void setMask(TensorId mask, size_t output = 0) { masks_[output] = mask; }
    TensorId outputMask(size_t output = 0) const { return masks_.contains(output) ? masks_.at(output) : kNoTensor; }

    /// Emits dropout at the rate in the setting `rateSetting`, or nothing outside training. `purpose` gives each
    /// dropout within one call its own random stream.
    TensorId dropout(TensorId x, const std::string& rateSetting, std::string_view purpose = {});
    /// Emits dropout with one draw for each element of `noise` (Keras's noise_shape), whose sizes are those of x or 1.
    TensorId dropout(TensorId x, double rate, RandomKey key, const Shape& noise);
    /// Returns random numbers, [samples, count]. The caller sets only the kind and the parameters of `how`.
    TensorId draw(Draw how, int64_t samples, int64_t count);
    /// Records random draws, so that the preview can describe them.
    void recordDraws(TensorId draws, decltype(AugmentationDraws::describe) describe) {
        model_.draws.push_back({context_.nodeName, draws, describe});
    }
    /// Returns key(), mixed with the setting "seed" if that is given.
    RandomKey seededKey() const;
    /// Returns the rate in `setting`, or 0 outside training. A rate of 1 is refused.
    double dropoutRate(const std::string& setting) const;

    /// Declares a state that a stateful layer keeps from batch to batch, and returns it uncast. The state takes the
    /// value of `next` when the step is committed.
    TensorId declareCarriedState(const std::string& name, TensorId next);
    /// Adds a sequence to LoweredModel::traces, unless a wrapper has folded time steps into its batch axis.
    void trace(TensorId sequence);

    /// Adds a tensor in the compute format.
    TensorId result(Shape shape) { return program.add(resultType(std::move(shape))); }
    TensorType resultType(Shape shape) const {
        return TensorType::withRounding(std::move(shape), computeFormat(), roundingSpec());
    }
    /// Returns a type in intermediateFormat(). Its gradient is rounded to the compute format in any case.
    TensorType intermediateType(Shape shape) const {
        if (narrowsIntermediates()) return resultType(std::move(shape));
        return TensorType::withRounding(std::move(shape), accumulatorFormat(),
                                        {context_.policy.gradient.value_or(computeFormat())});
    }
    /// Returns the tensor as an operand. If it is in the compute format, its results are of intermediateType().
    Expr asIntermediate(TensorId x) const {
        return program.format(x) == computeFormat() ? expr(x).computedIn(intermediateType({})) : expr(x);
    }

    /// Whether the layer's products are in float8 with delayed scaling.
    bool delaysScaling() const {
        return context_.policy.hasRecipe(RecipeName::Float8) && !context_.rules.casts.delayedFloat8Layers.empty();
    }
    /// Declares the scaling state of one such product, and returns the operands to multiply.
    Float8Product declareFloat8Product(TensorId x, TensorId kernel, const Sublayer& sublayer);
    /// Applies the activity regularizer to a sublayer's output, if the framework does.
    void regularizeSublayer(TensorId output) {
        if (context_.rules.losses.regularizesSublayers) regularizeActivity(output);
    }

    /// Makes a tensor that the model's caller fills. Its shape may have dynamic sizes.
    TensorId declareInput(TensorType type);

    /// Declares a variable, or finds the one that an earlier call declared, and returns it as the layer reads it.
    TensorId variable(const VariableSpec& spec);
    /// Updates an exponential moving average when the step is committed: variable = (1 - fraction) × variable +
    /// fraction × value.
    void updateMovingAverage(const std::string& name, TensorId value, double fraction);

    /// Returns the axis that the setting `key` names, as a non-negative index. The batch axis is refused.
    size_t axis(const std::string& key, const Shape& shape) const { return axes(key, shape).front(); }
    /// As axis(), for a list of axes. The result is in ascending order.
    std::vector<size_t> axes(const std::string& key, const Shape& shape) const;

    /// Applies `work` with the given axis moved to the end, and moves it back.
    template <class Work>
    TensorId alongAxis(TensorId x, size_t axis, const Work& work) {
        std::vector<size_t> order(program.shape(x).size());
        if (axis + 1 == order.size()) return work(x);
        for (size_t i = 0; i < order.size(); ++i) order[i] = i;
        std::swap(order[axis], order.back());
        return program.transpose(work(program.transpose(x, order)), order);
    }

private:
    /// Calls spec.lower between transposes. See channels_first.h.
    Tensors lowerChannelsFirst(const LayerSpec& spec);
    RoundingSpec roundingSpec() const { return {context_.policy.gradient, context_.policy.rounding}; }
    /// Returns how many batch rows lie behind a leading axis of size `samples`, into which TimeDistributed may have
    /// folded the time steps.
    int64_t batchRowsIn(int64_t samples) const { return samples % rows() == 0 ? rows() : 1; }
    /// Whether the variable is read in the compute format, or else as it is stored.
    bool casts(const VariableSpec& spec) const {
        if (spec.isFullPrecision && variableFormat() == computeFormat() && !context_.isInMixedModel) return false;
        return spec.autocast && !spec.integer && (rule_.castsVariablesInMixedModel || !context_.isInMixedModel);
    }
    const Variable& declare(const VariableSpec& spec);
    TensorId readTied(const VariableSpec& spec);
    void regularizeActivity(TensorId output);
    std::string qualifiedName(const std::string& name) const {
        return context_.direction.empty() ? name : context_.direction + '_' + name;
    }

    LoweredModel& model_;
    Context context_;
    const LayerSpec* spec_ = nullptr;
    LayerRule rule_;
    bool tiesNextVariable_ = false;
    std::map<size_t, TensorId> masks_;  // By output.
};

}  // namespace mantissa
