#include "engine/model/layer_call.h"

#include <algorithm>

namespace mantissa {

Tensors LayerCall::inputs() {
    Tensors tensors;
    for (const Signal& signal : context_.ports.at(kMainPort)) tensors.push_back(program.cast(signal.tensor, compute()));
    return tensors;
}

TensorId LayerCall::movedInput() {
    const TensorId given = context_.ports.at(kMainPort).front().tensor;
    return program.type(given).isReal() ? input() : given;
}

TensorId LayerCall::imageInput() {
    const TensorId x = input();
    if (program.shape(x).size() == 4) return x;
    refuse("expected [batch, height, width, channels] but got ", describeBatched(program.shape(x)),
           ". Reshape the input, or move this layer before Flatten.");
}

TensorId LayerCall::declareInput(TensorType type) {
    if (std::ranges::count(model_.inputs, context_.layer.name, &NamedTensor::name) > 0) {
        refuse("an input cannot be called twice.");
    }
    model_.inputs.push_back({context_.layer.name, program.add(std::move(type))});
    return model_.inputs.back().tensor;
}

TensorId LayerCall::variable(const std::string& name, const Shape& shape, bool learnt) {
    const auto [place, isNew] = context_.variables.try_emplace(name, model_.variables.size());
    if (!isNew) {
        const Variable& shared = model_.variables[place->second];
        if (shared.shape == shape) return shared.tensor;
        refuse("one call needs a ", name, " of ", describe(shared.shape), " and another of ", describe(shape),
               ". Give its calls inputs of one width.");
    }
    const Format format = context_.policy.variable;
    model_.variables.push_back({context_.layer.name + "/" + name, context_.layer.name, shape, format,
                                settings.value(name + "_initializer"), learnt && trainable(),
                                program.add({shape, format})});
    return model_.variables.back().tensor;
}

void LayerCall::moveTowards(const std::string& name, TensorId value, double share) {
    Variable& moving = model_.variables[context_.variables.at(name)];
    const TensorId moved = program.addLike(moving.tensor);
    // A shared layer's later call starts where the one before it ended.
    const TensorId from = moving.pending == kNoTensor ? moving.tensor : moving.pending;
    program.emit(Combine{Combine::Kind::Sum, {from, value}, moved, {1 - share, share}});
    moving.pending = moved;
}

size_t LayerCall::axis(const std::string& key, const Shape& shape) const {
    const int64_t given = settings.integer(key), index = given < 0 ? given + std::ssize(shape) : given;
    if (index >= 1 && index < std::ssize(shape)) return index;
    refuse(key, " is ", given, ", but must name an axis of ", describeBatched(shape), " other than the batch.");
}

}  // namespace mantissa
