#pragma once

#include "engine/model/catalogue.h"
#include "engine/model/lowering.h"
#include "engine/support/error.h"

namespace mantissa {

/// What a layer's lower() works with. Anything here may throw InputError, which becomes the node's diagnostic.
class LayerCall {
public:
    struct Context {
        const Layer& layer;
        Policy policy;
        bool training;
        int64_t rows;
        RandomKey key;
        std::map<std::string, std::vector<Signal>> ports;
        /// Where the layer's variables stand among the model's, by name. All its calls share this.
        std::map<std::string, size_t>& variables;
    };

    LayerCall(LoweredModel& model, const Settings& checked, Context context)
        : program(model.program), settings(checked), model_(model), context_(std::move(context)) {}

    Program& program;
    const Settings& settings;

    Format compute() const { return context_.policy.compute; }
    bool training() const { return context_.training; }
    bool trainable() const { return context_.layer.trainable; }
    int64_t rows() const { return context_.rows; }
    /// Particular to the seed and this call.
    RandomKey key() const { return context_.key; }

    /// The main port's tensors in the compute format.
    Tensors inputs();
    TensorId input() { return inputs().front(); }
    /// The same for a layer that only moves values, which leaves integers as they are.
    TensorId movedInput();
    /// An input of rank 4.
    TensorId imageInput();

    /// A new tensor in the compute format.
    TensorId result(Shape shape) { return program.add({std::move(shape), compute()}); }
    /// Makes a tensor that the model's caller fills.
    TensorId declareInput(TensorType type);

    /// The layer's variable `name`, in the variable format. Its initialiser is the setting NAME_initializer.
    TensorId variable(const std::string& name, const Shape& shape, bool learnt = true);
    /// A variable, cast to the compute format.
    TensorId weight(const std::string& name, const Shape& shape) {
        return program.cast(variable(name, shape), compute());
    }
    /// Moves a variable a share of the way to `value` when the step is committed.
    void moveTowards(const std::string& name, TensorId value, double share);

    /// The axis that the setting `key` names, counted from the front. Never the batch's.
    size_t axis(const std::string& key, const Shape& shape) const;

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
    LoweredModel& model_;
    Context context_;
};

}  // namespace mantissa
