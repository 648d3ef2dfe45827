#include "engine/backends/cpu/parallel.h"

#include <atomic>
#include <vector>

namespace mantissa::cpu {

void runParts(int64_t parts, void (*run)(const void* work, int64_t part), const void* work) {
    if (parts == 1) return run(work, 0);
    // Each call marks the parts that it has taken with a new number, so the marks never need clearing.
    thread_local std::vector<OwnLine<uint64_t>> marksOfCaller;
    thread_local uint64_t calls = 0;
    if (std::ssize(marksOfCaller) < parts) marksOfCaller.resize(parts);
    const auto takes = [marks = marksOfCaller.data(), call = ++calls](int64_t part) {
        return std::atomic_ref(marks[part].value).exchange(call, std::memory_order_relaxed) != call;
    };
#pragma omp parallel
    {
        const int64_t threads = std::min<int64_t>(omp_get_num_threads(), parts), self = omp_get_thread_num();
        const auto startOf = [&](int64_t thread) { return parts * thread / threads; };
        if (self < threads) {
            for (int64_t part = startOf(self); part < startOf(self + 1); ++part) {
                if (takes(part)) run(work, part);
            }
        }
        for (int64_t offset = 1; self < threads && offset < threads && parts > threads; ++offset) {
            const int64_t other = (self + offset) % threads;
            for (int64_t part = startOf(other + 1) - 1; part > startOf(other) && takes(part); --part) run(work, part);
        }
    }
}

}  // namespace mantissa::cpu
