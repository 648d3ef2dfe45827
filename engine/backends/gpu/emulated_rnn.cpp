#include "engine/backends/gpu/emulated_rnn.h"

#include <cmath>
#include <utility>

#include "engine/backends/gpu/kernels/tensor_access.h"

namespace mantissa::gpu {
namespace {

double sigmoid(double x) {
    return 1 / (1 + std::exp(-x));
}

/// What the reserve space holds for each unit of each row and step.
struct SavedUnit {
    std::array<double, 4> gates;
    double previous;  // The previous step's c in an LSTM, or its h in a GRU.
    double other;     // An LSTM's new c, or the recurrent part of a GRU's candidate.
};

/// The forward and backward passes over one sequence of the batch.
class EmulatedRow {
public:
    EmulatedRow(const RnnCall& call, const RnnCall::Tensors& tensors, int64_t row)
        : call_(call),
          tensors_(tensors),
          layout_(emulatedRnnLayout(call, 0)),
          row_(row),
          units_(call.units),
          width_(call.gates() * units_) {}

    void forward() const {
        std::vector<double> h = load(tensors_.hx, 0, units_), c = load(tensors_.cx, 0, units_);
        for (int64_t step = 0; step < call_.steps; ++step) {
            const std::vector<double> x = load(tensors_.x, step, width_), hPrev = h;
            for (int64_t unit = 0; unit < units_; ++unit) {
                const SavedUnit saved = cell(unit, x, hPrev, h[unit], c[unit]);
                if (call_.isTraining) savedAt(step, unit) = saved;
            }
            store(tensors_.y, step, h);
        }
        store(tensors_.cy, 0, c);
    }

    void backward() const {
        std::vector<double> dh(units_), dc = load(tensors_.dcy, 0, units_);
        for (int64_t step = call_.steps; step-- > 0;) {
            const std::vector<double> dy = load(tensors_.dy, step, units_);
            std::vector<double> dx(width_), dhPrev(units_);
            for (int64_t unit = 0; unit < units_; ++unit) {
                const SavedUnit& saved = savedAt(step, unit);
                const std::array dsums = cellBackward(saved, dh[unit] + dy[unit], dc[unit], dhPrev[unit]);
                for (int64_t gate = 0; gate < call_.gates(); ++gate) {
                    const double drecurrent = dsums[gate] * (!call_.isLstm && gate == 2 ? saved.gates[0] : 1);
                    for (int64_t i = 0; i < width_; ++i)
                        dx[i] += dsums[gate] * weight(layout_.inputWeights[gate] + unit * width_ + i);
                    for (int64_t i = 0; i < units_; ++i)
                        dhPrev[i] += drecurrent * weight(layout_.recurrentWeights[gate] + unit * units_ + i);
                }
            }
            store(tensors_.dx, step, dx);
            for (int64_t unit = 0; unit < units_; ++unit) dh[unit] = rounded(dhPrev[unit]);
        }
        store(tensors_.dhx, 0, dh);
        store(tensors_.dcx, 0, dc);
    }

private:
    double rounded(double value) const { return roundTo(value, formatOf(call_.storage)); }
    double weight(int64_t index) const {
        return In{tensors_.weights, call_.storage}.get<double>(static_cast<Index>(index));
    }
    SavedUnit& savedAt(int64_t step, int64_t unit) const {
        return static_cast<SavedUnit*>(tensors_.reserve)[(step * call_.rows + row_) * units_ + unit];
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

    SavedUnit cell(int64_t unit, const std::vector<double>& x, const std::vector<double>& hPrev, double& h,
                   double& c) const {
        std::array<double, 4> inputPart{}, recurrentPart{};
        for (int64_t gate = 0; gate < call_.gates(); ++gate) {
            recurrentPart[gate] = weight(layout_.recurrentBias[gate] + unit);
            for (int64_t i = 0; i < width_; ++i)
                inputPart[gate] += weight(layout_.inputWeights[gate] + unit * width_ + i) * x[i];
            for (int64_t i = 0; i < units_; ++i)
                recurrentPart[gate] += weight(layout_.recurrentWeights[gate] + unit * units_ + i) * hPrev[i];
        }
        SavedUnit saved{{}, call_.isLstm ? c : h, recurrentPart[2]};
        std::array<double, 4>& gates = saved.gates;
        for (const int gate : {0, 1, 3}) gates[gate] = sigmoid(inputPart[gate] + recurrentPart[gate]);
        gates[2] = std::tanh(inputPart[2] + recurrentPart[2] * (call_.isLstm ? 1 : gates[0]));
        if (call_.isLstm) saved.other = c = rounded(gates[1] * c + gates[0] * gates[2]);
        h = rounded(call_.isLstm ? gates[3] * std::tanh(c) : (1 - gates[1]) * gates[2] + gates[1] * h);
        return saved;
    }

    /// Returns the gradients of the gates' pre-activations. Adds to `dhPrev` the gradient that reaches the previous h
    /// directly, and not through the recurrent weights.
    std::array<double, 4> cellBackward(const SavedUnit& saved, double dh, double& dc, double& dhPrev) const {
        const auto [first, second, candidate, output] = saved.gates;
        if (!call_.isLstm) {
            const double dcandidate = dh * (1 - second) * (1 - candidate * candidate);
            dhPrev += dh * second;
            return {dcandidate * saved.other * first * (1 - first),
                    dh * (saved.previous - candidate) * second * (1 - second), dcandidate, 0};
        }
        const double tanhC = std::tanh(saved.other), dcNew = dc + dh * output * (1 - tanhC * tanhC);
        dc = rounded(dcNew * second);
        return {dcNew * candidate * first * (1 - first), dcNew * saved.previous * second * (1 - second),
                dcNew * first * (1 - candidate * candidate), dh * tanhC * output * (1 - output)};
    }

    const RnnCall& call_;
    const RnnCall::Tensors& tensors_;
    RnnCall::MemoryLayout layout_;
    int64_t row_, units_, width_;
};

}  // namespace

RnnCall::MemoryLayout emulatedRnnLayout(const RnnCall& call, size_t workspace) {
    RnnCall::MemoryLayout memoryLayout{
        0, workspace, call.isTraining ? call.steps * call.rows * call.units * sizeof(SavedUnit) : 0, {}, {}, {}};
    int64_t end = 0;
    for (int64_t gate = call.gates(); gate-- > 0;) {
        memoryLayout.recurrentBias[gate] = std::exchange(end, end + call.units);
        memoryLayout.recurrentWeights[gate] = std::exchange(end, end + call.units * call.units);
        memoryLayout.inputWeights[gate] = std::exchange(end, end + call.gates() * call.units * call.units);
    }
    memoryLayout.weights = end * bytesPerElement(call.storage);
    return memoryLayout;
}

void emulateRnn(const RnnCall& call, const RnnCall::Tensors& tensors) {
    for (int64_t row = 0; row < call.rows; ++row) {
        if (tensors.lengths[row] != call.steps) throw std::logic_error("the lengths on the device are not the host's");
        const EmulatedRow emulated(call, tensors, row);
        tensors.dy == nullptr ? emulated.forward() : emulated.backward();
    }
}

}  // namespace mantissa::gpu
