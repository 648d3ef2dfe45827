#include "engine/plan/plan_part.h"

#include <algorithm>

namespace mantissa {

PlanPart partNeededFor(const Plan& plan, std::span<const TensorId> wanted) {
    const Program& program = plan.program;
    std::vector<Operation> all = plan.operations(Pass::Forward, Pass::Backward);
    std::vector<bool> isUsed(program.tensors().size()), isNeeded(all.size());
    for (const TensorId id : wanted) isUsed[program.owner(id)] = true;
    for (size_t i = all.size(); i-- > 0;) {
        isNeeded[i] =
            std::ranges::any_of(writesOf(all[i]), [&](TensorId id) -> bool { return isUsed[program.owner(id)]; });
        if (!isNeeded[i]) continue;
        for (const TensorId id : readsOf(all[i])) isUsed[program.owner(id)] = true;
    }
    PlanPart part{{}, std::vector<bool>(isUsed.size())};
    for (size_t i = 0; i < all.size(); ++i) {
        const auto* const amax = std::get_if<Amax>(&all[i]);
        if (isNeeded[i] || (amax != nullptr && !part.isLeftOut[program.owner(amax->x)])) {
            part.operations.push_back(std::move(all[i]));
        } else {
            for (const TensorId id : writesOf(all[i])) part.isLeftOut[program.owner(id)] = true;
        }
    }
    return part;
}

}  // namespace mantissa
