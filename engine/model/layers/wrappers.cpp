// Bidirectional and TimeDistributed. The wrapped layer runs under the wrapper's policy, and its variables belong to the
// wrapper.

#include "engine/model/layers/layer_helpers.h"

namespace mantissa {
namespace {

using enum FieldKind;

ClassConfig wrappedRecurrentLayer(const Settings& settings, const char* key) {
    ClassConfig layer = within(key, [&] { return ClassConfig::from(settings.value(key)); });
    if (!isRecurrent(layer.className))
        refuse("{} is {}, but must be LSTM, GRU, SimpleRNN or a ConvLSTM.", key, layer.className);
    layer.config["zero_output_for_mask"] = layer.isOn("return_sequences");
    return layer;
}

Tensors mergeDirections(LayerCall& call, TensorId forward, TensorId backward) {
    Program& program = call.program;
    const std::string mode = call.settings.choice("merge_mode");
    if (mode == "none") return {forward, backward};
    Shape shape = program.shape(forward);
    if (mode == "concat") {
        shape.back() += program.shape(backward).back();
        const TensorId y = call.result(shape);
        program.emit(Concat{shape.size() - 1, {forward, backward}, y});
        return {y};
    }
    if (shape != program.shape(backward))
        refuse("merge_mode '{}' needs the same number of units in both directions.", mode);
    const TensorId y = call.result(shape);
    program.emit(Combine{mode == "mul" ? Combine::Kind::Product : Combine::Kind::Sum,
                         {forward, backward},
                         y,
                         std::vector(mode == "ave" ? 2 : 0, 0.5)});
    return {y};
}

Tensors lowerBidirectional(LayerCall& call) {
    const ClassConfig forwardLayer = wrappedRecurrentLayer(call.settings, "layer");
    ClassConfig backwardLayer = forwardLayer;
    backwardLayer.config["go_backwards"] = !forwardLayer.isOn("go_backwards");
    if (call.settings.has("backward_layer")) backwardLayer = wrappedRecurrentLayer(call.settings, "backward_layer");
    if (forwardLayer.isOn("go_backwards") == backwardLayer.isOn("go_backwards"))
        refuse("its two layers must differ in go_backwards.");
    for (const char* const flag : {"return_sequences", "return_state", "time_major"}) {
        if (forwardLayer.isOn(flag) != backwardLayer.isOn(flag)) refuse("its two layers must agree in {}.", flag);
    }

    const std::vector<MaskedTensor> states = call.rawInputs(kStatePort);
    if (states.size() % 2 != 0)
        refuse("it has {}, but needs the forward layer's and then as many for the backward one.",
               counted(std::ssize(states), "initial state"));
    const auto middle = states.begin() + std::ssize(states) / 2;
    PortInputs ports = call.ports();
    ports[kMainPort].front().tensor = call.input();
    ports[kStatePort] = {states.begin(), middle};
    const std::vector<MaskedTensor> forward = call.runInner(forwardLayer, ports, "forward");
    ports[kStatePort] = {middle, states.end()};
    const std::vector<MaskedTensor> backward = call.runInner(backwardLayer, ports, "backward");

    const bool flips = forwardLayer.isOn("return_sequences");
    Tensors outputs =
        mergeDirections(call, forward[0].tensor,
                        flips ? call.program.reversed(backward[0].tensor, forwardLayer.isOn("time_major") ? 0 : 1)
                              : backward[0].tensor);
    for (size_t output = 0; output < outputs.size(); ++output) call.setMask(forward[0].mask, output);
    for (const std::vector<MaskedTensor>* results : {&forward, &backward}) {
        for (size_t state = 1; state < results->size(); ++state) outputs.push_back((*results)[state].tensor);
    }
    return outputs;
}

/// Folds the time steps into the batch axis, runs the inner layer, and unfolds its outputs.
Tensors lowerTimeDistributed(LayerCall& call) {
    Program& program = call.program;
    const ClassConfig inner = within("layer", [&] { return ClassConfig::from(call.settings.value("layer")); });
    if (inner.isOn("stateful")) refuse("a stateful layer cannot be applied to each step.");
    const Shape first = program.shape(call.rawInputs().front().tensor);
    const auto foldTime = [&](TensorId tensor) {
        Shape shape = withoutBatch(program.shape(tensor));
        shape[0] *= first[0];
        return program.view(tensor, shape);
    };
    const auto unfoldTime = [&](TensorId tensor) {
        return program.view(tensor, withBatch(first[0], withBatch(first[1], withoutBatch(program.shape(tensor)))));
    };

    PortInputs ports;
    for (size_t i = 0; const MaskedTensor& input : call.rawInputs()) {
        const Shape shape = program.shape(input.tensor);
        if (shape.size() < 3 || shape[0] != first[0] || shape[1] != first[1])
            refuse("expected [batch, steps, features], with the same steps in every input, but got {}.",
                   describeBatched(input.shape));
        const TensorId mask = i++ == 0 ? call.mask() : input.mask, tensor = foldTime(input.tensor);
        ports[kMainPort].push_back({tensor,
                                    mask == kNoTensor || program.shape(mask).size() < 2 ? kNoTensor : foldTime(mask),
                                    program.shape(tensor)});
    }
    // A [batch, steps] mask is passed on by this layer, and reaches the inner one only for batch statistics. A mask of
    // higher rank goes to the inner layer.
    const TensorId mask = call.mask();
    const bool isStepMask = mask != kNoTensor && program.shape(mask).size() == 2;
    if (isStepMask && !layerSpec(inner.className).has(LayerTrait::UsesBatchStatistics)) {
        for (MaskedTensor& input : ports[kMainPort]) input.mask = kNoTensor;
    }
    Tensors outputs;
    for (const MaskedTensor& result : call.runInner(inner, ports)) {
        call.setMask(isStepMask                 ? mask
                     : result.mask == kNoTensor ? kNoTensor
                                                : unfoldTime(result.mask),
                     outputs.size());
        requireWithinLimits(program.shape(outputs.emplace_back(unfoldTime(result.tensor))));
    }
    return outputs;
}

}  // namespace

std::vector<LayerSpec> wrapperLayers() {
    using enum LayerTrait;
    std::vector<std::string> recurrent = classNames(recurrentLayers());
    std::ranges::copy(classNames(convLstmLayers()), std::back_inserter(recurrent));
    const auto inner = [](const char* key, Value initial, const char* help, std::vector<std::string> classes) {
        return Field{.key = key,
                     .kind = FieldKind::WrappedLayer,
                     .initial = std::move(initial),
                     .help = help,
                     .choices = std::move(classes)};
    };
    const auto withSixteenUnits = [](const char* className) {
        return ClassConfig{className, {{"units", 16}}}.asValue();
    };
    return {
        {.className = "Bidirectional",
         .summary = "Reads a sequence forwards and backwards, and merges the two.",
         .fields = {choiceField("merge_mode", "concat", "How the two outputs become one. 'none' keeps both.",
                                {"concat", "sum", "ave", "mul", "none"}),
                    required(
                        inner("layer", withSixteenUnits("LSTM"), "The layer that reads in each direction.", recurrent)),
                    inner("backward_layer", nullptr, "The one that reads backwards, where it is another.", recurrent),
                    keepMaskField()},
         .lower = lowerBidirectional,
         .exampleInputs = {{4, 3}},
         .ports = {{}, {kStatePort, 0, 4}, {kMaskPort, 0, 1}},
         .traits = {ReadsBothDirections}},
        {.className = "TimeDistributed",
         .summary = "Applies one layer to each step of a sequence.",
         .fields = {required(inner("layer", withSixteenUnits("Dense"), "The layer that each step goes through.", {})),
                    keepMaskField()},
         .lower = lowerTimeDistributed,
         .exampleInputs = {{4, 3}},
         .ports = {{kMainPort, 1, kMaxNodes}, {kMaskPort, 0, 1}},
         .traits = {PerTimeStep, KerasMayDropMask}},
    };
}

}  // namespace mantissa
