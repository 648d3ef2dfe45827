#include "engine/backends/cpu/parallel.h"

#include <atomic>
#include <vector>

#include "engine/backends/cpu/cpu_backend.h"

namespace mantissa {
namespace {

thread_local const std::atomic<int>* jobsOnTheCores = nullptr;

}  // namespace

void shareCpuCores(const std::atomic<int>& jobs) {
    jobsOnTheCores = &jobs;
}

}  // namespace mantissa

namespace mantissa::cpu {

void runParts(int64_t parts, void (*run)(const void* work, int64_t part), const void* work) {
    if (parts == 1) return run(work, 0);
    const int team = omp_get_max_threads() / (jobsOnTheCores == nullptr ? 1 : std::max(1, jobsOnTheCores->load()));
    if (team <= 1) {
        for (int64_t part = 0; part < parts; ++part) run(work, part);
        return;
    }
    // A thread claims a part by writing this call's number to the part's flag, so the flags never need clearing.
    thread_local std::vector<CacheLinePadded<uint64_t>> claimFlags;
    thread_local uint64_t calls = 0;
    if (std::ssize(claimFlags) < parts) claimFlags.resize(parts);
    const auto claim = [flags = claimFlags.data(), call = ++calls](int64_t part) {
        return std::atomic_ref(flags[part].value).exchange(call, std::memory_order_relaxed) != call;
    };
#pragma omp parallel num_threads(team)
    {
        const int64_t threads = std::min<int64_t>(omp_get_num_threads(), parts), self = omp_get_thread_num();
        const auto startOf = [&](int64_t thread) { return parts * thread / threads; };
        if (self < threads) {
            for (int64_t part = startOf(self); part < startOf(self + 1); ++part) {
                if (claim(part)) run(work, part);
            }
        }
        for (int64_t offset = 1; self < threads && offset < threads && parts > threads; ++offset) {
            const int64_t victim = (self + offset) % threads;
            for (int64_t part = startOf(victim + 1) - 1; part > startOf(victim) && claim(part); --part) run(work, part);
        }
    }
}

}  // namespace mantissa::cpu
