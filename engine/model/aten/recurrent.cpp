// torch.nn.LSTM, GRU and RNN, and their cells.

#include "engine/model/aten/aten_call.h"
#include "engine/ops/indexing.h"
#include "engine/ops/operations.h"
#include "engine/support/error.h"

namespace mantissa {
namespace {

/// The weights of one direction of one layer: weight_ih and weight_hh, and then any bias_ih and bias_hh.
using CellWeights = std::span<const AtenTensor>;

/// One direction's output at each step, and its last states.
struct RnnResult {
    Expr sequence;
    std::vector<Expr> states;
};

/// Returns a weight or a bias with its gates in the Rnn operation's order, where a GRU's update gate comes first.
Expr inGateOrder(const Cell& cell, const AtenTensor& weight, const Shape& shape) {
    if (weight.shape() != shape || !weight.isReal())
        refuse("one of its weights is {}, but must be {}. proj_size is not supported.", describe(weight.shape()),
               describe(shape));
    if (cell.kind != CellKind::GruResetAfter) return weight.dense();
    const int64_t units = shape[0] / 3;
    return concatenated(
               {weight.sliced(0, units, units), weight.sliced(0, 0, units), weight.sliced(0, 2 * units, units)}, 0)
        .dense();
}

/// x is [batch, steps, features], and each state is [batch, units].
RnnResult runCell(const Cell& cell, const Expr& x, CellWeights weights, const std::vector<Expr>& states) {
    Program& program = x.program();
    const int64_t rows = x.shape()[0], steps = x.shape()[1], units = states.front().shape().at(1),
                  width = cell.gates() * units;
    for (const Expr& state : states) {
        if (state.shape() != Shape{rows, units} || !state.isReal())
            refuse("a state is {}, but must be [{}, {}]. proj_size is not supported.", describe(state.shape()), rows,
                   units);
    }
    const auto result = [&](Shape shape) { return program.add(x.resultType(std::move(shape))); };
    Rnn op{.params = {.cell = cell,
                      .mask = program.filled(TensorType::integers({rows, steps}), true),
                      .kernel = transpose(inGateOrder(cell, weights[1], {width, units}), {1, 0}).id(),
                      .maskIsFull = true,
                      .stateFormat = x.format()},
           .projected = result({rows, steps, width}),
           .firstH = states.front().id(),
           .sequence = result({rows, steps, units}),
           .lastH = result({rows, units})};
    MatMul projection{.a = x.view({rows * steps, x.shape()[2]}).id(),
                      .b = inGateOrder(cell, weights[0], {width, x.shape()[2]}).id(),
                      .y = program.view(op.projected, {rows * steps, width}),
                      .transposeB = true};
    if (weights.size() > 2) {
        const Expr ofInput = inGateOrder(cell, weights[2], {width}), ofState = inGateOrder(cell, weights[3], {width});
        if (cell.kind == CellKind::GruResetAfter) op.bias = ofState.id();
        projection.bias = (op.bias == kNoTensor ? ofInput.widened() + ofState : ofInput).id();
    }
    if (cell.kind == CellKind::Lstm)
        std::tie(op.firstC, op.lastC) = std::pair(states.back().id(), result({rows, units}));
    op.kernelInputs = program.add({{rows, steps, units}, x.format()});
    op.savedDerivatives = program.add({{rows, steps, cell.savedDerivatives() * units}, accumulatorFor(x.format())});
    program.emit(projection);
    program.emit(op);
    RnnResult outputs{{program, op.sequence}, {{program, op.lastH}}};
    if (op.lastC != kNoTensor) outputs.states.emplace_back(program, op.lastC);
    return outputs;
}

AtenTensors initialStates(const AtenCall& call, const Cell& cell) {
    AtenTensors states = call.tensors("hx");
    if (states.size() != (cell.kind == CellKind::Lstm ? 2U : 1U)) refuse("it has {} initial states.", states.size());
    return states;
}

Expr reversedInTime(const Expr& x) {
    return slice(x, 1, x.shape()[1] - 1, x.shape()[1], -1);
}

AtenTensors stackedRnn(const AtenCall& call, const Cell& cell) {
    const AxisList batchFirst = call.flag("batch_first") ? AxisList{0, 1, 2} : AxisList{1, 0, 2};
    const AtenTensors first = initialStates(call, cell), weights = call.tensors("params");
    const int64_t layers = call.integer("num_layers"), directions = call.flag("bidirectional") ? 2 : 1,
                  each = call.flag("has_biases") ? 4 : 2;
    const double rate = call.real("dropout"), dropout = call.flag("train") && call.scope.training ? rate : 0;
    Expr x = call.tensor("input").storedAs(batchFirst);
    if (std::ssize(weights) != layers * directions * each || !x.isReal())
        refuse("it has {} weights for {}. proj_size is not supported.", weights.size(), counted(layers, "layer"));

    std::vector<AtenTensors> last(first.size());
    for (int64_t layer = 0; layer < layers; ++layer) {
        if (layer > 0) x = dropoutOf(call, x, dropout, call.key.with(layer));
        std::vector<Expr> sequences;
        for (int64_t index = layer * directions; index < (layer + 1) * directions; ++index) {
            const bool isBackward = !sequences.empty();
            std::vector<Expr> states;
            for (const AtenTensor& all : first)
                states.push_back(all.sliced(0, index, 1).reshaped(withoutBatch(all.shape())).dense());
            const RnnResult result = runCell(cell, isBackward ? reversedInTime(x) : x,
                                             std::span(weights).subspan(index * each, each), states);
            sequences.push_back(isBackward ? reversedInTime(result.sequence) : result.sequence);
            for (size_t i = 0; i < last.size(); ++i) last[i].push_back(AtenTensor(result.states[i]).withRank(3));
        }
        x = concat(sequences, 2);
    }
    AtenTensors results{AtenTensor::inLayout(x, batchFirst)};
    for (const AtenTensors& states : last) results.push_back(concatenated(states, 0));
    return results;
}

AtenTensors singleStep(const AtenCall& call, const Cell& cell) {
    AtenTensors weights{call.tensor("w_ih"), call.tensor("w_hh")};
    if (call.has("b_ih")) weights.insert(weights.end(), {call.tensor("b_ih"), call.tensor("b_hh")});
    std::vector<Expr> states;
    for (const AtenTensor& state : initialStates(call, cell)) states.push_back(state.dense());
    const AtenTensor x = call.tensor("input");
    if (!x.isReal()) refuse("its input must be floats.");
    const std::vector<Expr> next = runCell(cell, x.reshaped({x.size(0), 1, x.size(1)}).dense(), weights, states).states;
    return {next.begin(), next.end()};
}

}  // namespace

AtenOperations atenRecurrent() {
    const std::map<std::string, Cell> cells{{"lstm", {CellKind::Lstm}},
                                            {"gru", {CellKind::GruResetAfter}},
                                            {"rnn_tanh", {CellKind::Simple}},
                                            {"rnn_relu", {CellKind::Simple, {Function::Relu}}}};
    AtenOperations all;
    for (const auto& entry : cells) {
        all[entry.first] = {[cell = entry.second](AtenCall& call) { return stackedRnn(call, cell); }, true};
        all[entry.first + "_cell"] = {[cell = entry.second](AtenCall& call) { return singleStep(call, cell); }, true};
    }
    return all;
}

}  // namespace mantissa
