#include "engine/backends/cpu/profiler.h"

#include <algorithm>
#include <cstdio>
#include <cstdlib>

#include "engine/ops/operations.h"
#include "engine/support/text.h"

namespace mantissa::cpu {
namespace {

std::string labelOf(std::span<const Operation> operations, const std::vector<TensorType>& tensors) {
    std::vector<std::string> names, shapes;
    for (const Operation& operation : operations) names.emplace_back(nameOf(operation));
    for (const TensorId id : readsOf(operations.front())) {
        if (tensors[id].isReal() && shapes.size() < 2) shapes.push_back(describe(tensors[id].shape));
    }
    return fmt::format("{}: {} to {}", joined(names), joined(shapes),
                       describe(tensors[writesOf(operations.back())[0]].shape));
}

}  // namespace

Profiler::Profiler() : enabled_(std::getenv("MANTISSA_PROFILE") != nullptr) {}  // NOLINT(concurrency-mt-unsafe)

Profiler::~Profiler() {
    std::multimap<double, const decltype(totals_)::value_type*, std::greater<>> byTime;
    double totalMilliseconds = 0;
    for (const auto& entry : totals_) {
        totalMilliseconds +=
            byTime.emplace(entry.second.milliseconds.value() * static_cast<double>(entry.second.calls), &entry)->first;
    }
    for (const auto& [milliseconds, entry] : byTime) {
        const auto calls = static_cast<double>(entry->second.calls);
        if (calls > 0)
            (void)std::fprintf(stderr, "%5.1f%% %9.3f ms x %-6.0f %s\n", 100 * milliseconds / totalMilliseconds,
                               milliseconds / calls, calls, entry->first.c_str());
    }
}

Executable Profiler::timed(Executable kernel, std::span<const Operation> operations,
                           const std::vector<TensorType>& tensors) {
    if (!enabled_) return kernel;
    return [kernel = std::move(kernel), &total = totals_[labelOf(operations, tensors)]](Addresses at) {
        const double start = nowInMilliseconds();
        kernel(at);
        total.milliseconds.add(nowInMilliseconds() - start);
        ++total.calls;
    };
}

}  // namespace mantissa::cpu
