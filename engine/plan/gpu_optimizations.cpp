#include "engine/plan/gpu_optimizations.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "engine/ops/products.h"
#include "engine/plan/graph_optimizations.h"

namespace mantissa {
namespace {

/// Whether bfloat16 holds each quantized value exactly, once any float32 scale of the whole tensor is left out.
bool fitsBfloat16(const Quantize& op) {
    const Quantization& quantization = op.quantization;
    if (quantization.hadamard && op.undoesHadamard) return false;
    const int elementBits = quantization.element.mantissaBits;
    switch (quantization.scaleFormat) {
        case Quantization::ScaleFormat::Float32:
            return quantization.hasTensorScale() && elementBits <= kBfloat16.mantissaBits;
        case Quantization::ScaleFormat::E8m0: return elementBits <= kBfloat16.mantissaBits;
        case Quantization::ScaleFormat::E4m3: break;
    }
    return elementBits + kFloat8E4m3.mantissaBits < kBfloat16.mantissaBits;
}

/// Emits the product into float32 sums, and then multiplies those by the scales and adds the bias.
void emitScaledProduct(Program& program, Operation& product, const ProductParts& parts,
                       std::span<const TensorId> scales) {
    const TensorId y = *parts.result, bias = std::exchange(*parts.bias, kNoTensor);
    const Shape shape = program.shape(y);
    TensorId value = *parts.result = program.add({shape});
    program.emit(product);
    const auto apply = [&](PointwiseFunction function, TensorId operand) {
        Shape broadcast(shape.size(), 1);
        broadcast.back() = program.type(operand).size();
        const Pointwise op{function, {value, program.view(operand, broadcast), kNoTensor}, program.add({shape})};
        program.emit(op);
        value = op.y;
    };
    for (const TensorId scale : scales) apply(PointwiseFunction::Multiply, scale);
    if (bias != kNoTensor) apply(PointwiseFunction::Add, bias);
    program.emit(Map{{}, value, y});
}

}  // namespace

void hoistCasts(Program& program, std::span<const TensorId> given) {
    const std::set<TensorId> isGiven(given.begin(), given.end());
    std::ranges::stable_partition(program.instructions, [&](const Instruction& instruction) {
        const auto* const op = std::get_if<Map>(&instruction.operation);
        return op != nullptr && op->function.isIdentity() && instruction.origin.pass == Pass::Forward &&
               isGiven.contains(program.owner(op->x));
    });
}

void storeScaledOperandsInBfloat16(Program& program, std::span<const TensorId> results) {
    if (std::ranges::none_of(program.instructions, isOneOf<Quantize>, &Instruction::operation)) return;
    std::vector<int> otherReaders = countReaders(program, results);
    for (Instruction& instruction : program.instructions) {
        const std::optional<ProductParts> parts = partsOfProduct(instruction.operation);
        if (!parts || needsDouble(instruction.operation, program.tensors())) continue;
        for (const TensorId* operand : parts->operands) --otherReaders[program.owner(*operand)];
    }

    std::map<TensorId, Quantize> rewritten;  // By the tensor that each wrote before.
    for (auto& [operation, origin] : std::exchange(program.instructions, {})) {
        program.origin = origin;
        if (auto* op = std::get_if<Quantize>(&operation);
            op != nullptr && otherReaders[op->y] == 0 && fitsBfloat16(*op)) {
            const TensorId wide = std::exchange(op->y, program.add({program.shape(op->y), kBfloat16}));
            if (op->quantization.hasTensorScale()) op->tensorScale = program.add({{1}});
            rewritten.emplace(wide, *op);
        }
        const std::optional<ProductParts> parts = partsOfProduct(operation);
        std::vector<TensorId> scales;
        for (TensorId* operand : parts ? std::span(parts->operands) : std::span<TensorId* const>()) {
            const auto found = rewritten.find(program.owner(*operand));
            if (found == rewritten.end()) continue;
            *operand = program.view(found->second.y, program.shape(*operand));
            if (found->second.tensorScale != kNoTensor) scales.push_back(found->second.tensorScale);
        }
        parts && !scales.empty() ? emitScaledProduct(program, operation, *parts, scales) : program.emit(operation);
    }
}

}  // namespace mantissa
