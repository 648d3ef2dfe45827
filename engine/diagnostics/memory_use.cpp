#include "engine/diagnostics/memory_use.h"

#include <algorithm>

#include "engine/ops/instruction.h"
#include "engine/plan/optimizer_slots.h"

namespace mantissa {
namespace {

double bytesOf(const TensorType& type, Format format) {
    return static_cast<double>(type.size()) * (type.isReal() ? format.bits() : 32) / 8;
}

}  // namespace

MemoryUse memoryUse(const LoweredModel& model, const OptimizerRule& optimizer, UpdateMode update, int64_t batchSize) {
    const Program& program = model.program;
    MemoryUse use;
    for (const Variable& variable : model.variables) {
        const double bytes = bytesOf(variable.type, variable.type.format);
        use.variables += bytes;
        if (update == UpdateMode::Kahan && !variable.type.format.holds(kFloat32)) use.slots += bytes;
        if (!variable.trainable) continue;
        use.gradients += bytesOf(variable.type, variable.type.gradientType().format);
        for (const SlotSpec& slot : namedSlotsOf(variable, optimizer, {}))
            use.slots += bytesOf({slot.shape}, model.policies.at(variable.layer).slotFormat());
        if (optimizer.batchesPerUpdate > 1) use.slots += bytesOf(variable.type, accumulatorFor(variable.type.format));
    }

    std::vector<bool> batched(program.tensors().size());
    const int64_t loweredRows = model.inputs.empty() ? 1 : program.shape(model.inputs.front().tensor).front();
    const double factor = static_cast<double>(batchSize) / static_cast<double>(loweredRows);
    const auto add = [&](TensorId id, bool hasRows) {
        batched[program.owner(id)] = hasRows;
        use.activations += bytesOf(program.tensors()[id], program.format(id)) * (hasRows ? factor : 1);
    };
    for (const NamedTensor& input : model.inputs) add(input.tensor, true);
    for (const Instruction& instruction : program.instructions) {
        const bool hasRows = std::holds_alternative<Draw>(instruction.operation) ||
                             (!std::holds_alternative<Moments>(instruction.operation) &&
                              std::ranges::any_of(readsOf(instruction.operation),
                                                  [&](TensorId id) -> bool { return batched[program.owner(id)]; }));
        for (const TensorId id : writesOf(instruction.operation)) add(id, hasRows);
    }
    return use;
}

}  // namespace mantissa
