#include "engine/diagnostics/advisor/cost_model.h"

#include <algorithm>
#include <cmath>
#include <thread>

#include "engine/ops/backend.h"
#include "engine/ops/products.h"

namespace mantissa {
double estimateSeconds(const Plan& plan, const Backend& backend) {
    constexpr double kMultiplicationsPerSecond = 15e9, kElementsPerSecond = 1.5e9, kSecondsPerOperation = 1e-6;
    constexpr double kCoresOfAGpu = 100, kSecondsPerLaunch = 5e-6, kScaling = 0.8;
    double multiplications = 0, elements = 0;
    for (const auto& [operation, origin] : plan.program.instructions) {
        if (origin.pass == Pass::Forward) multiplications += multiplicationsOf(plan.program, operation);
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
