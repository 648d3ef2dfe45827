// LSTM, GRU and SimpleRNN.

#include "engine/model/layers/layer_helpers.h"

namespace mantissa {
namespace {

using enum FieldKind;

/// Lowers one recurrent layer: a matmul projects the inputs of all steps at once, and one Rnn operation runs the steps.
class RecurrentLowering {
public:
    RecurrentLowering(LayerCall& call, CellKind kind)
        : call_(call), program_(call.program), settings_(call.settings), units_(settings_.integer("units")) {
        recurrence_.cell = {kind, elementFunction(settings_, "activation")};
        if (kind != CellKind::Simple) recurrence_.cell.gate = elementFunction(settings_, "recurrent_activation");
    }

    Tensors run() && {
        const TensorId x = prepareInput();
        rows_ = program_.shape(x)[0];
        steps_ = program_.shape(x)[1];
        addInputProjection(x);
        addStates();
        addRounding();
        if (call_.dropoutRate("recurrent_dropout") > 0)
            recurrence_.dropoutMask = scaledDropoutMask({rows_, units_}, "recurrent_dropout");
        recurrence_.repeatsOutput = !settings_.flag("zero_output_for_mask");

        const Format wide = call_.accumulatorFormat();
        op_.sequence = call_.result({rows_, steps_, units_});
        op_.kernelInputs = program_.add({{rows_, steps_, units_}, call_.computeFormat()});
        if (recurrence_.cell.hasCandidateKernel()) op_.candidateKernelInputs = program_.addLike(op_.kernelInputs);
        op_.savedDerivatives = program_.add({{rows_, steps_, recurrence_.cell.savedDerivatives() * units_}, wide});
        program_.emit(op_);
        call_.trace(op_.sequence);
        return outputs();
    }

private:
    /// Swaps the batch and time axes if the layer is time-major.
    TensorId swapIfTimeMajor(TensorId tensor) const {
        if (tensor == kNoTensor || !settings_.flag("time_major")) return tensor;
        return program_.transpose(
            tensor, program_.shape(tensor).size() == 2 ? std::vector<size_t>{1, 0} : std::vector<size_t>{1, 0, 2});
    }

    /// Returns a dropout mask, already scaled, that every time step shares.
    TensorId scaledDropoutMask(const Shape& shape, const char* rate) {
        return call_.dropout(program_.filled(call_.resultType(shape), true), rate, rate);
    }

    /// Returns the input as [batch, steps, features] in reading order, with 0 at masked steps so that their values
    /// reach no gradient.
    TensorId prepareInput() {
        TensorId x = swapIfTimeMajor(call_.sequenceInput());
        givenMask_ = timeStepMask(call_);
        const bool usesMask = settings_.flag(kMaskWithStates) || call_.rawInputs(kStatePort).empty() ||
                              !call_.rawInputs(kMaskPort).empty();
        recurrence_.mask = usesMask ? swapIfTimeMajor(givenMask_) : kNoTensor;
        recurrence_.maskIsFull = recurrence_.mask == kNoTensor;
        const Shape shape = program_.shape(x);
        x = applyMask(program_, recurrence_.mask, x);
        if (settings_.flag("go_backwards")) {
            x = program_.reversed(x, 1);
            if (!recurrence_.maskIsFull) recurrence_.mask = program_.reversed(recurrence_.mask, 1);
        }
        if (recurrence_.maskIsFull)
            recurrence_.mask = program_.filled(TensorType::integers({shape[0], shape[1]}), true);
        if (call_.dropoutRate("dropout") == 0) return x;
        const TensorId dropped = program_.addLike(x);
        program_.emit(
            Combine{Combine::Kind::Product, {x, scaledDropoutMask({shape[0], 1, shape[2]}, "dropout")}, dropped});
        return dropped;
    }

    /// Declares the weights, and projects the inputs of all steps.
    void addInputProjection(TensorId x) {
        const int64_t width = recurrence_.cell.gates() * units_;
        const TensorId kernel =
            call_.variable({.name = "kernel", .shape = {program_.shape(x)[2], width}, .sublayerPath = kCellPath});
        recurrence_.kernel = call_.variable({.name = "recurrent_kernel",
                                             .shape = {units_, width},
                                             .settingPrefix = "recurrent",
                                             .sublayerPath = kCellPath});
        if (recurrence_.cell.hasCandidateKernel()) {
            recurrence_.candidateKernel = program_.slice(recurrence_.kernel, 1, 2 * units_, units_);
            recurrence_.kernel = program_.slice(recurrence_.kernel, 1, 0, 2 * units_);
        }
        TensorId bias = kNoTensor;
        if (settings_.flag("use_bias") && recurrence_.cell.kind == CellKind::GruResetAfter) {
            const TensorId both = call_.variable({.name = "bias", .shape = {2, width}, .sublayerPath = kCellPath});
            bias = program_.slice(both, 0, 0, 1);
            op_.bias = program_.view(program_.slice(both, 0, 1, 1), {width});
        } else if (settings_.flag("use_bias")) {
            const bool hasUnitForgetBias =
                recurrence_.cell.kind == CellKind::Lstm && settings_.flag("unit_forget_bias");
            bias = call_.variable({.name = "bias",
                                   .shape = {width},
                                   .sublayerPath = kCellPath,
                                   .onesRange = {units_, hasUnitForgetBias ? 2 * units_ : units_}});
        }
        op_.projected = program_.view(linearProjection(call_, x, kernel, bias), {rows_, steps_, width});
    }

    /// Sets the initial and final states. Initial states are cast like any other input, whether they are connected or
    /// kept from the last batch.
    void addStates() {
        const bool hasCellState = recurrence_.cell.kind == CellKind::Lstm;
        op_.lastH = call_.result({rows_, units_});
        if (hasCellState) op_.lastC = call_.result({rows_, units_});
        Tensors first = call_.inputs(kStatePort);
        if (first.empty() && settings_.flag("stateful")) {
            first.push_back(call_.cast(call_.declareCarriedState("h", op_.lastH)));
            if (hasCellState) first.push_back(call_.cast(call_.declareCarriedState("c", op_.lastC)));
        }
        if (first.empty()) return;
        if (hasCellState && first.size() == 1) refuse("it has one initial state but needs two, h and then c.");
        for (const TensorId state : first) {
            if (program_.shape(state) == Shape{rows_, units_}) continue;
            refuse("an initial state is {}, but it has {}, so each must be [batch, {}].",
                   describeBatched(program_.shape(state)), counted(units_, "unit"), units_);
        }
        op_.firstH = first.front();
        if (hasCellState) op_.firstC = first.back();
    }

    void addRounding() {
        recurrence_.stateFormat = call_.computeFormat();
        recurrence_.rule = call_.resultType({}).roundingSpec.rounding;
        if (recurrence_.rule.mode == RoundingMode::Stochastic)
            std::tie(recurrence_.key, recurrence_.scalars) =
                std::pair(call_.key().with("rounding"), program_.scalars());
    }

    Tensors outputs() {
        Tensors all{op_.lastH};
        if (settings_.flag("return_sequences")) {
            all = {swapIfTimeMajor(op_.sequence)};
            call_.setMask(givenMask_);
        } else if (!recurrence_.maskIsFull && (op_.firstH != kNoTensor || !recurrence_.repeatsOutput)) {
            // Only in this case can the last output differ from the last state.
            all = {program_.view(program_.slice(op_.sequence, 1, steps_ - 1, 1), {rows_, units_})};
        }
        if (!settings_.flag("return_state")) return all;
        all.push_back(op_.lastH);
        if (op_.lastC != kNoTensor) all.push_back(op_.lastC);
        return all;
    }

    static constexpr const char* kCellPath = "/cell";

    LayerCall& call_;
    Program& program_;
    const Settings& settings_;
    int64_t units_, rows_ = 0, steps_ = 0;
    TensorId givenMask_ = kNoTensor;
    Rnn op_{};
    Recurrence& recurrence_ = op_.params;
};

template <CellKind Kind>
Tensors lowerRecurrent(LayerCall& call) {
    return RecurrentLowering(call, Kind).run();
}

Tensors lowerGru(LayerCall& call) {
    return RecurrentLowering(call,
                             call.settings.flag("reset_after") ? CellKind::GruResetAfter : CellKind::GruResetBefore)
        .run();
}

Field gateField() {
    return elementFunctionField("recurrent_activation", "sigmoid", "The function that opens the gates.");
}

}  // namespace

Fields recurrentFields(const Fields& cellFields) {
    return Fields{required({"units", Integer, 16, "The size of the state.", 1}),
                  {"return_sequences", Flag, false, "Whether the output has every step, or only the last."},
                  {"return_state", Flag, false, "Whether the last states are further outputs."},
                  elementFunctionField("activation", "tanh", "The function that makes the new state.")} +
           cellFields +
           Fields{{"dropout", Real, 0.0, "The share of the features that is dropped, alike at every step.", 0, 1},
                  {"recurrent_dropout", Real, 0.0, "The same for the state, on its way into each step.", 0, 1},
                  {"go_backwards", Flag, false, "Whether it reads from the end. Its output stays in that order."},
                  {"stateful", Flag, false, "Whether each row starts where that row of the batch before ended."},
                  {"time_major", Flag, false, "Whether its input and its output are [steps, batch, features]."},
                  {"zero_output_for_mask", Flag, false, "Whether a masked step gives 0, or the output before it."},
                  {kMaskWithStates, Flag, true, "Whether it passes over masked steps even when it has initial states."},
                  keepMaskField(),
                  {"use_bias", Flag, true, "Whether a learnt offset is added to each sum."},
                  seedField(),
                  {"unroll", Ignored},
                  {"use_cudnn", Ignored},
                  {"implementation", Ignored}} +
           variableFields("kernel", "glorot_uniform") + variableFields("recurrent", "orthogonal") +
           variableFields("bias", "zeros");
}

Fields lstmCellFields() {
    return {gateField(), {"unit_forget_bias", Flag, true, "Whether the forget gate's bias starts at 1."}};
}

std::vector<LayerSpec> recurrentLayers() {
    using enum LayerTrait;
    const std::vector<Shape> sequence{{4, 3}};
    const auto ports = [](size_t states) { return std::vector<Port>{{}, {kStatePort, 0, states}, {kMaskPort, 0, 1}}; };
    return {
        {.className = "LSTM",
         .summary = "Reads a sequence step by step, with a memory that gates protect.",
         .fields = recurrentFields(lstmCellFields()),
         .lower = lowerRecurrent<CellKind::Lstm>,
         .exampleInputs = sequence,
         .ports = ports(2),
         .traits = {Recurrent}},
        {.className = "GRU",
         .summary = "Reads a sequence step by step, with one state and two gates.",
         .fields = recurrentFields(
             {gateField(), {"reset_after", Flag, true, "Whether the reset gate acts after the recurrent product."}}),
         .lower = lowerGru,
         .exampleInputs = sequence,
         .ports = ports(1),
         .traits = {Recurrent}},
        {.className = "SimpleRNN",
         .summary = "Reads a sequence step by step, feeding each output back.",
         .fields = recurrentFields({}),
         .lower = lowerRecurrent<CellKind::Simple>,
         .exampleInputs = sequence,
         .ports = ports(1),
         .traits = {Recurrent}},
    };
}

}  // namespace mantissa
