#include "engine/backends/gpu/launcher.h"

namespace mantissa::gpu {
namespace {

std::array<TensorId, UpdatedVariable::kStates> statesOf(const Update& op) {
    return {op.variable, op.slots[0], op.slots[1], op.slots[2], op.compensation};
}

/// Whether two updates differ only in what an UpdatedVariable holds.
bool shareKernel(const Update& a, const Update& b, const std::vector<TensorType>& tensors) {
    const auto isAlike = [&](TensorId x, TensorId y) {
        if (x == kNoTensor || y == kNoTensor) return x == y;
        return tensors[x].format == tensors[y].format && tensors[x].storage == tensors[y].storage;
    };
    return a.rule == b.rule && a.scalars == b.scalars && a.accumulated == b.accumulated &&
           a.storageRounding == b.storageRounding && a.arithmetic == b.arithmetic && isAlike(a.tally, b.tally) &&
           std::ranges::equal(statesOf(a), statesOf(b), isAlike);
}

}  // namespace

void Launcher::operator()(const Accumulate& op) {
    dispatchComputeType([&]<class T>(T) {
        forEachPack(size(op.y), AccumulateGradientKernel<T>{at<StepScalars>(op.scalars), in(op.gradient),
                                                            in(op.accumulator), out(op.y), op.round});
    });
}

void Launcher::operator()(const std::vector<Update>& ops) {
    std::vector<std::vector<Update>> groups;
    for (const Update& op : ops) {
        const auto group =
            std::ranges::find_if(groups, [&](const auto& others) { return shareKernel(others.front(), op, tensors_); });
        (group == groups.end() ? groups.emplace_back() : *group).push_back(op);
    }
    const auto describe = [&](const Update& op) {
        UpdatedVariable variable{in(op.gradient), {}, op.key, at<double>(op.sumOfSquares), at<UpdateTally>(op.tally)};
        std::ranges::transform(statesOf(op), variable.states.begin(), [&](TensorId id) { return address(id); });
        return std::pair(variable, size(op.variable));
    };
    for (const std::vector<Update>& group : groups) {
        const Update& op = group.front();
        const auto launchAs = [&]<class Body>(std::type_identity<Body>) {
            Body body{op, at<StepScalars>(op.scalars), {}, {}};
            for (Index s = 0; s < UpdatedVariable::kStates; ++s) {
                const Out state =
                    out(statesOf(op).at(s),
                        s == UpdatedVariable::kCompensation ? op.compensationRounding() : op.storageRounding);
                std::tie(body.storages.at(s), body.rounders.at(s)) = std::pair(state.storage, state.rounded);
            }
            forEachTensor(body, group, describe, op.tally != kNoTensor);
        };
        if (inDouble_) {
            launchAs(std::type_identity<OptimizerUpdateKernel<double, true>>());
        } else if (op.arithmetic.round.rounds()) {
            launchAs(std::type_identity<OptimizerUpdateKernel<float, true>>());
        } else {
            launchAs(std::type_identity<OptimizerUpdateKernel<float, false>>());
        }
    }
}

}  // namespace mantissa::gpu
