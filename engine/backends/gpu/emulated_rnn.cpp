#include "engine/backends/gpu/emulated_rnn.h"

#include <cmath>

#include "engine/backends/gpu/kernels/tensor_access.h"

namespace mantissa::gpu {
namespace {

double sigmoid(double x) {
    return 1 / (1 + std::exp(-x));
}

/// What the reserve holds for each unit of each row and step.
struct Kept {
    std::array<double, 4> gates;
    double before;  // An LSTM's c, or a GRU's h.
    double other;   // An LSTM's new c, or the recurrent part of a GRU's candidate.
};

/// One row.
class EmulatedRow {
public:
    EmulatedRow(const RnnCall& call, const RnnCall::Tensors& tensors, int64_t row)
        : call_(call),
          tensors_(tensors),
          needs_(emulatedNeeds(call, 0)),
          row_(row),
          units_(call.units),
          width_(call.gates() * units_) {}

    void forward() const {
        std::vector<double> h = load(tensors_.hx, 0, units_), c = load(tensors_.cx, 0, units_);
        for (int64_t step = 0; step < call_.steps; ++step) {
            const std::vector<double> x = load(tensors_.x, step, width_), fed = h;
            for (int64_t unit = 0; unit < units_; ++unit) {
                const Kept kept = cell(unit, x, fed, h[unit], c[unit]);
                if (call_.trains) keptAt(step, unit) = kept;
            }
            store(tensors_.y, step, h);
        }
        store(tensors_.cy, 0, c);
    }

    void backward() const {
        std::vector<double> dh(units_), dc = load(tensors_.dcy, 0, units_);
        for (int64_t step = call_.steps; step-- > 0;) {
            const std::vector<double> dy = load(tensors_.dy, step, units_);
            std::vector<double> dx(width_), dfed(units_);
            for (int64_t unit = 0; unit < units_; ++unit) {
                const Kept& kept = keptAt(step, unit);
                const std::array dsums = cellBack(kept, dh[unit] + dy[unit], dc[unit], dfed[unit]);
                for (int64_t gate = 0; gate < call_.gates(); ++gate) {
                    const double dproduct = dsums[gate] * (!call_.isLstm && gate == 2 ? kept.gates[0] : 1);
                    for (int64_t i = 0; i < width_; ++i)
                        dx[i] += dsums[gate] * weight(needs_.inputMatrix[gate] + unit * width_ + i);
                    for (int64_t i = 0; i < units_; ++i)
                        dfed[i] += dproduct * weight(needs_.stateMatrix[gate] + unit * units_ + i);
                }
            }
            store(tensors_.dx, step, dx);
            for (int64_t unit = 0; unit < units_; ++unit) dh[unit] = rounded(dfed[unit]);
        }
        store(tensors_.dhx, 0, dh);
        store(tensors_.dcx, 0, dc);
    }

private:
    double rounded(double value) const { return roundTo(value, formatOf(call_.storage)); }
    double weight(int64_t index) const {
        return In{tensors_.weights, call_.storage}.get<double>(static_cast<Index>(index));
    }
    Kept& keptAt(int64_t step, int64_t unit) const {
        return static_cast<Kept*>(tensors_.reserve)[(step * call_.rows + row_) * units_ + unit];
    }

    std::vector<double> load(const void* tensor, int64_t step, int64_t width) const {
        std::vector<double> values(width);
        for (int64_t i = 0; i < width; ++i)
            values[i] =
                In{tensor, call_.storage}.getOr(static_cast<Index>((step * call_.rows + row_) * width + i), 0.0);
        return values;
    }

    void store(void* tensor, int64_t step, const std::vector<double>& values) const {
        const Out out(tensor, call_.storage, formatOf(call_.storage));
        for (int64_t i = 0; tensor != nullptr && i < std::ssize(values); ++i)
            out.set(static_cast<Index>((step * call_.rows + row_) * std::ssize(values) + i), values[i]);
    }

    Kept cell(int64_t unit, const std::vector<double>& x, const std::vector<double>& fed, double& h, double& c) const {
        std::array<double, 4> ofInput{}, ofState{};
        for (int64_t gate = 0; gate < call_.gates(); ++gate) {
            ofState[gate] = weight(needs_.stateBias[gate] + unit);
            for (int64_t i = 0; i < width_; ++i)
                ofInput[gate] += weight(needs_.inputMatrix[gate] + unit * width_ + i) * x[i];
            for (int64_t i = 0; i < units_; ++i)
                ofState[gate] += weight(needs_.stateMatrix[gate] + unit * units_ + i) * fed[i];
        }
        Kept kept{{}, call_.isLstm ? c : h, ofState[2]};
        std::array<double, 4>& gates = kept.gates;
        for (const int gate : {0, 1, 3}) gates[gate] = sigmoid(ofInput[gate] + ofState[gate]);
        gates[2] = std::tanh(ofInput[2] + ofState[2] * (call_.isLstm ? 1 : gates[0]));
        if (call_.isLstm) kept.other = c = rounded(gates[1] * c + gates[0] * gates[2]);
        h = rounded(call_.isLstm ? gates[3] * std::tanh(c) : (1 - gates[1]) * gates[2] + gates[1] * h);
        return kept;
    }

    /// The gradients of the gates' sums. Adds to `dfed` what reaches the h before without a product.
    std::array<double, 4> cellBack(const Kept& kept, double dh, double& dc, double& dfed) const {
        const auto [first, second, candidate, output] = kept.gates;
        if (!call_.isLstm) {
            const double dcandidate = dh * (1 - second) * (1 - candidate * candidate);
            dfed += dh * second;
            return {dcandidate * kept.other * first * (1 - first),
                    dh * (kept.before - candidate) * second * (1 - second), dcandidate, 0};
        }
        const double squashed = std::tanh(kept.other), dnew = dc + dh * output * (1 - squashed * squashed);
        dc = rounded(dnew * second);
        return {dnew * candidate * first * (1 - first), dnew * kept.before * second * (1 - second),
                dnew * first * (1 - candidate * candidate), dh * squashed * output * (1 - output)};
    }

    const RnnCall& call_;
    const RnnCall::Tensors& tensors_;
    RnnCall::Needs needs_;
    int64_t row_, units_, width_;
};

}  // namespace

RnnCall::Needs emulatedNeeds(const RnnCall& call, size_t workspace) {
    RnnCall::Needs needs{0,  workspace, call.trains ? call.steps * call.rows * call.units * sizeof(Kept) : 0,
                         {}, {},        {}};
    int64_t end = 0;
    for (int64_t gate = call.gates(); gate-- > 0;) {
        needs.stateBias[gate] = std::exchange(end, end + call.units);
        needs.stateMatrix[gate] = std::exchange(end, end + call.units * call.units);
        needs.inputMatrix[gate] = std::exchange(end, end + call.gates() * call.units * call.units);
    }
    needs.weights = end * bytesPerElement(call.storage);
    return needs;
}

void emulateRnn(const RnnCall& call, const RnnCall::Tensors& tensors) {
    for (int64_t row = 0; row < call.rows; ++row) {
        if (tensors.lengths[row] != call.steps) throw std::logic_error("the lengths on the device are not the host's");
        const EmulatedRow emulated(call, tensors, row);
        tensors.dy == nullptr ? emulated.forward() : emulated.backward();
    }
}

}  // namespace mantissa::gpu
