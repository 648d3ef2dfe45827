#pragma once

#include <algorithm>

#include "engine/model/catalogue.h"
#include "engine/model/lowering.h"
#include "engine/ops/instruction.h"
#include "engine/support/error.h"

namespace mantissa {

/// One of a layer's variables. Its initialiser is the setting NAME_initializer, and its regularizer NAME_regularizer.
struct VariableSpec {
    std::string name;
    Shape shape;
    bool learnt = true;
    /// Whether it is read in the compute format, and not as it is stored.
    bool autocast = true;
    /// A counter is neither learnt nor cast.
    bool integer = false;
    /// In place of NAME in those settings, where several variables share them.
    std::string role{};
    // See Variable.
    std::string part{};
    Shape drawnAs{};
    std::pair<int64_t, int64_t> ones{};
    /// For a variable whose initialiser is no setting.
    Value initializer{};
};

using PortSignals = std::map<std::string, std::vector<Signal>>;

/// `ports` has a list of anything for each port's name. Throws InputError.
template <class Ports>
void checkPorts(const LayerSpec& spec, const Ports& ports) {
    for (const auto& [name, sources] : ports) {
        if (!sources.empty() && !spec.hasPort(name)) refuse("{} takes no '{}'.", spec.className, name);
    }
    for (const Port& port : spec.ports) {
        const size_t count = ports.contains(port.name) ? ports.at(port.name).size() : 0;
        if (count >= port.fewest && count <= port.most) continue;
        if (count == 0 && port.name == kMainPort) refuse("nothing feeds it. Connect a layer to its input.");
        refuse("it has {} '{}' but needs {}{}.", count, port.name,
               port.fewest == port.most ? ""
               : count < port.fewest    ? "at least "
                                        : "at most ",
               count < port.fewest ? port.fewest : port.most);
    }
}

/// What a layer's lower() works with. Anything here may throw InputError, which becomes the node's diagnostic.
class LayerCall {
public:
    struct Context {
        const Layer& layer;
        size_t node;
        std::string nodeName;
        Policy policy;  // Never _infer.
        bool training;
        int64_t rows;
        int64_t openSize;  // Stands in for a size that an input leaves open.
        RandomKey key;
        PortSignals ports;
        /// Where the layer's variables stand among the model's, by name. All its calls share this.
        std::map<std::string, size_t>& variables;
        bool narrowCoordinates = false;
        /// "forward" or "backward" within a Bidirectional.
        std::string direction{};
    };

    LayerCall(LoweredModel& model, const Settings& checked, Context context)
        : program(model.program), settings(checked), model_(model), context_(std::move(context)) {}

    Program& program;
    const Settings& settings;

    /// Lowers the layer.
    std::vector<Signal> run(const LayerSpec& spec);
    /// Lowers a layer that this one wraps, under its policy and with variables that are its own.
    std::vector<Signal> runInner(const Configured& inner, PortSignals ports, const std::string& direction = "");

    Format compute() const { return context_.policy.compute; }
    /// The format of sums within the layer.
    Format wide() const { return accumulatorFor(compute()); }
    /// The format in which the layer works out where to sample a picture.
    Format coordinates() const { return context_.narrowCoordinates ? compute() : wide(); }
    bool training() const { return context_.training; }
    bool trainable() const { return context_.layer.trainable; }
    int64_t rows() const { return context_.rows; }
    /// Particular to the seed and this call.
    RandomKey key() const { return context_.key; }

    /// As they arrive. Empty for a port that nothing feeds.
    std::vector<Signal> given(const std::string& port = kMainPort) const;
    const PortSignals& ports() const { return context_.ports; }
    TensorId cast(TensorId tensor) { return program.cast(tensor, compute(), roundingSpec()); }
    /// A port's tensors in the compute format.
    Tensors inputs(const std::string& port = kMainPort);
    TensorId input() { return inputs().front(); }
    /// The same for a layer that only moves values, which leaves integers as they are.
    TensorId movedInput();
    /// An input of rank 4.
    TensorId imageInput();
    /// An input of rank 3.
    TensorId sequenceInput();

    /// What is wired to `port`, or else the mask that came with one of the inputs, or else kNoTensor.
    TensorId mask(const std::string& port = kMaskPort, size_t input = 0);
    void setMask(TensorId mask, size_t output = 0) { masks_[output] = mask; }
    TensorId outputMask(size_t output = 0) const { return masks_.contains(output) ? masks_.at(output) : kNoTensor; }

    /// Zeroes a share of x in training, and otherwise returns it. `purpose` tells apart the draws of one call.
    TensorId dropout(TensorId x, const std::string& rateSetting, std::string_view purpose = {});
    /// The same with one draw for each element of `noise`, whose sizes are those of x or 1.
    TensorId dropout(TensorId x, double rate, RandomKey key, const Shape& noise);
    /// Random numbers [samples, count]. `how` has only its kind and its parameters.
    TensorId draw(Draw how, int64_t samples, int64_t count);
    /// Has the preview show what was drawn.
    void show(TensorId draws, decltype(Drawn::describe) describe) {
        model_.draws.push_back({context_.nodeName, draws, describe});
    }
    /// With the setting "seed", if it has one.
    RandomKey seededKey() const;
    /// Refuses a rate of 1. It is 0 outside training.
    double dropoutRate(const std::string& setting) const;

    /// A state that lasts from batch to batch, as it is stored. It becomes `next` when the step is committed.
    TensorId carried(const std::string& name, TensorId next);
    void trace(TensorId sequence);

    /// A new tensor in the compute format.
    TensorId result(Shape shape) { return program.add(resultType(std::move(shape))); }
    TensorType resultType(Shape shape) const {
        return TensorType::withRounding(std::move(shape), compute(), roundingSpec());
    }
    /// For a value within the layer that no framework would store. Only its gradient is in the compute format.
    TensorType unroundedType(Shape shape) const {
        return TensorType::withRounding(std::move(shape), wide(), {context_.policy.gradient.value_or(compute())});
    }
    /// Makes a tensor that the model's caller fills. Its shape may have open sizes.
    TensorId declareInput(TensorType type);

    /// Declares a variable, or finds the one that an earlier call declared, and returns it as the layer reads it.
    TensorId variable(const VariableSpec& spec);
    /// Moves a variable a share of the way to `value` when the step is committed.
    void moveTowards(const std::string& name, TensorId value, double share);

    /// The axis that the setting `key` names, counted from the front. Never the batch's.
    size_t axis(const std::string& key, const Shape& shape) const { return axes(key, shape).front(); }
    /// The same for a list of them, in ascending order.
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
    RoundingSpec roundingSpec() const { return {context_.policy.gradient, context_.policy.rounding}; }
    /// How many of the batch's own rows an axis holds, since a wrapper may have joined them to the time steps.
    int64_t rowsIn(int64_t samples) const { return samples % rows() == 0 ? rows() : 1; }
    const Variable& declare(const VariableSpec& spec);
    std::string ownName(const std::string& name) const {
        return context_.direction.empty() ? name : context_.direction + '_' + name;
    }

    LoweredModel& model_;
    Context context_;
    std::map<size_t, TensorId> masks_;  // By output.
};

}  // namespace mantissa
