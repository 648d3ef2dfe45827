#include "engine/plan/operand_samples.h"

#include <algorithm>
#include <utility>

#include "engine/ops/products.h"

namespace mantissa {
namespace {

constexpr int64_t kGroupRows = 32, kUsualElements = 1 << 14, kFewestGroups = 2;

/// Emits the operations. `widest` decides how many rows are taken.
std::pair<TensorId, TensorId> sampleRows(Program& program, TensorId x, int64_t columns, int64_t widest) {
    const int64_t rows = program.type(x).size() / columns,
                  groups = std::max(kUsualElements / kGroupRows / widest, kFewestGroups);
    const bool takesAll = rows <= groups * kGroupRows;
    const int64_t stride = takesAll ? kGroupRows : (rows / kGroupRows - 1) / (groups - 1) * kGroupRows;
    const StridedSample op{stride * columns, x, program.add({{takesAll ? rows : groups * kGroupRows, columns}}),
                           kGroupRows * columns};
    const TensorId amax = program.add(TensorType::hostScalars(1));
    program.emit(op);
    program.emit(Amax{x, amax});
    return {op.y, amax};
}

}  // namespace

std::vector<OperandSample> addOperandSamples(Program& program, const LoweredModel& model) {
    std::vector<OperandSample> samples;
    std::map<TensorId, TensorId> copied;  // Keras's float8 will quantize these copies, so their sources are sampled.
    for (const Float8Product& product : model.float8Products)
        copied[product.input] = copied[product.kernel] = kNoTensor;
    std::map<std::pair<TensorId, int64_t>, std::pair<TensorId, TensorId>> taken;  // By owner and columns.
    for (auto& [operation, origin] : std::exchange(program.instructions, {})) {
        program.origin = origin;
        if (const auto* const copy = std::get_if<Map>(&operation); copy != nullptr && copied.contains(copy->y))
            copied[copy->y] = copy->x;
        const std::optional<ProductParts> parts = partsOfProduct(operation);
        for (size_t i = 0; parts && parts->label->product != ProductLabel::kNone && i < parts->operands.size(); ++i) {
            const Product& product = model.products[parts->label->product];
            const OperandRole role = parts->label->roles.at(i);
            const Shape lines = reductionShapesOf(program, operation).at(i);
            const int64_t columns = lines[2] == 1 ? lines[1] : lines[2];
            const TensorId owner = program.owner(*parts->operands.at(i)),
                           x = copied.contains(owner) ? copied[owner] : owner;
            const auto [known, isNew] = taken.try_emplace({x, columns});
            // A linear layer's input and gradient get the same rows.
            const bool isPaired = tensorOf(role) != OperandTensor::Weight && product.kind != Product::Kind::Other;
            if (isNew)
                known->second = sampleRows(program, x, columns,
                                           isPaired ? std::max({columns, product.depth, product.outputs}) : columns);
            samples.push_back({static_cast<size_t>(parts->label->product), role, elementCount(lines) / columns,
                               lines[2] == 1, known->second.first, known->second.second});
        }
        program.emit(std::move(operation));
    }
    return samples;
}

}  // namespace mantissa
