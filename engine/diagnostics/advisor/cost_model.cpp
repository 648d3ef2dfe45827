#include "engine/diagnostics/advisor/cost_model.h"

#include <algorithm>
#include <cmath>
#include <thread>

#include "engine/ops/backend.h"
#include "engine/ops/instruction.h"

namespace mantissa {
namespace {

/// Counts the multiplications of a forward pass's products. The backward pass has twice as many.
double forwardMultiplications(const Program& program, const Operation& operation) {
    const auto sizeOf = [&](TensorId id) { return static_cast<double>(program.type(id).size()); };
    const auto axisOf = [&](TensorId id, int axis) { return static_cast<double>(program.shape(id).end()[axis]); };
    if (const auto* op = std::get_if<MatMul>(&operation))
        return sizeOf(op->y) * axisOf(op->a, op->transposeA ? -2 : -1);
    if (const auto* op = std::get_if<Conv>(&operation))
        return sizeOf(op->features) * sizeOf(op->kernel) / axisOf(op->features, -1);
    if (const auto* op = std::get_if<Sdpa>(&operation))
        return 2 * sizeOf(op->params.queries) * axisOf(op->params.keys, -3);
    if (const auto* op = std::get_if<Rnn>(&operation))
        return sizeOf(readsOf(operation).front()) * axisOf(op->params.kernel, -2);
    return 0;
}

}  // namespace

double estimateSeconds(const Plan& plan, const Backend& backend) {
    constexpr double kMultiplicationsPerSecond = 15e9, kElementsPerSecond = 1.5e9, kSecondsPerOperation = 1e-6;
    constexpr double kCoresOfAGpu = 100, kSecondsPerLaunch = 5e-6, kScaling = 0.8;
    double multiplications = 0, elements = 0;
    for (const auto& [operation, origin] : plan.program.instructions) {
        if (origin.pass == Pass::Forward) multiplications += forwardMultiplications(plan.program, operation);
        for (const auto& tensors : {readsOf(operation), writesOf(operation)}) {
            for (const TensorId id : tensors) elements += static_cast<double>(plan.program.type(id).size());
        }
    }
    if (!plan.gradients.empty()) multiplications *= 3;
    const bool isGpu = backend.info().asynchronous;
    const double cores = isGpu ? kCoresOfAGpu : std::pow(std::max(1U, std::thread::hardware_concurrency()), kScaling);
    return (multiplications / kMultiplicationsPerSecond + elements / kElementsPerSecond) / cores +
           static_cast<double>(plan.program.instructions.size()) * (isGpu ? kSecondsPerLaunch : kSecondsPerOperation);
}

}  // namespace mantissa
