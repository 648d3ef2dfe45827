#include "engine/plan/operand_quantization.h"

#include <algorithm>
#include <set>
#include <tuple>
#include <utility>

#include "engine/ops/instruction.h"

namespace mantissa {
namespace {

class OperandQuantizer {
public:
    explicit OperandQuantizer(Program& program) : program_(program) {}

    void noteWrites(const Instruction& instruction) {
        if (instruction.origin.pass != Pass::Backward) return;
        for (const TensorId id : writesOf(instruction.operation)) gradients_.insert(program_.owner(id));
    }

    void quantize(MatMul& op, OperandFormat format) {
        if (!op.isQuantizable) return;
        const auto summedAlong = [&](TensorId id, bool alongRows) {
            const Shape shape = program_.shape(id);
            return quantized(id, format, shape.end()[alongRows ? -2 : -1], alongRows ? shape.back() : 1);
        };
        op.a = summedAlong(op.a, op.transposeA);
        op.b = summedAlong(op.b, !op.transposeB);
    }

    /// Blocks run along the channels of one group, or along the pixels for the kernel's gradient, which sums over them.
    void quantize(Conv& op, OperandFormat format) {
        const int64_t channels = program_.shape(op.image)[3], filters = program_.shape(op.features)[3];
        if (op.pass == Conv::Pass::Forward) {
            op.image = quantized(op.image, format, channels / op.groups, 1);
            op.kernel = quantized(op.kernel, format, channels / op.groups, filters);
        } else if (op.pass == Conv::Pass::ImageGradient) {
            op.features = quantized(op.features, format, filters / op.groups, 1);
            op.kernel = quantized(op.kernel, format, filters / op.groups, 1);
        } else {
            op.features = quantized(op.features, format, program_.type(op.features).size() / filters, filters);
            op.image = quantized(op.image, format, program_.type(op.image).size() / channels, channels);
        }
    }

    /// Only the kernels are quantized here. The operation itself quantizes the states, or their gradients, at each
    /// step.
    template <class Op>
        requires(std::same_as<Op, Rnn> || std::same_as<Op, RnnGrad>)
    void quantize(Op& op, OperandFormat format) {
        constexpr bool kBackward = std::same_as<Op, RnnGrad>;
        op.params.operands = quantizationOf(format, kBackward);
        for (TensorId* kernel : {&op.params.kernel, &op.params.candidateKernel}) {
            if (*kernel == kNoTensor) continue;
            const Shape shape = program_.shape(*kernel);
            *kernel = quantized(*kernel, format, shape[kBackward ? 1 : 0], kBackward ? 1 : shape[1]);
        }
    }

private:
    TensorId quantized(TensorId x, OperandFormat format, int64_t length, int64_t inner) {
        const Quantization quantization = quantizationOf(format, gradients_.contains(program_.owner(x)));
        const int64_t size = program_.type(x).size();
        const Shape lines = quantization.block == 0 ? Shape{1, size, 1} : Shape{size / length / inner, length, inner};
        const auto [known, isNew] = quantized_.try_emplace({program_.owner(x), format, lines}, kNoTensor);
        if (isNew && quantization.scaling == Quantization::Scaling::None) {
            known->second = program_.cast(x, quantization.element);
        } else if (isNew) {
            known->second = program_.add({lines});
            program_.emit(Quantize{quantization, program_.view(x, lines), known->second});
        }
        return program_.view(known->second, program_.shape(x));
    }

    Program& program_;
    std::set<TensorId> gradients_;  // The tensors that the backward pass writes, by owner.
    std::map<std::tuple<TensorId, OperandFormat, Shape>, TensorId> quantized_;
};

}  // namespace

void quantizeOperands(Program& program, const Graph& graph, const LayerPolicies& policies) {
    if (std::ranges::none_of(policies, [](const auto& entry) { return entry.second.operands.has_value(); })) return;
    OperandQuantizer quantizer(program);
    for (Instruction& instruction : std::exchange(program.instructions, {})) {
        program.origin = instruction.origin;
        std::visit(
            [&](auto& op) {
                if constexpr (requires { quantizer.quantize(op, OperandFormat{}); }) {
                    const std::optional<OperandFormat> format =
                        policies.at(graph.nodes[program.origin.node].layer).operands;
                    if (format) quantizer.quantize(op, *format);
                }
            },
            instruction.operation);
        quantizer.noteWrites(instruction);
        program.emit(std::move(instruction.operation));
    }
}

}  // namespace mantissa
