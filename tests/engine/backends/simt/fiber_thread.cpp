#include "tests/engine/backends/simt/fiber_thread.h"

#include <ucontext.h>

#include <algorithm>
#include <map>
#include <stdexcept>

namespace mantissa::testing {
namespace {

using gpu::Index;
using gpu::kThreadsPerBlock;
using gpu::kWarpSize;
using Words = std::array<uint32_t, 6>;

struct Fiber {
    enum class State { Runnable, WaitsForLanes, WaitsForBlock, Ended };

    ucontext_t context{};
    std::vector<std::byte> stack = std::vector<std::byte>(size_t{1} << 16U);
    State state = State::Ended;
    unsigned lanes = 0;
    Words offered{}, exchanged{};  // The second is what the others read, once all have offered theirs.
};

struct Scheduler {
    std::array<Fiber, kThreadsPerBlock> fibers;
    ucontext_t context{};
    Index current = 0;
    const std::function<void()>* work = nullptr;

    std::span<Fiber> warpOf(Index thread) {
        return std::span(fibers).subspan(thread / kWarpSize * kWarpSize, kWarpSize);
    }

    void wait(Fiber::State state, unsigned lanes, const Words& offered) {
        Fiber& fiber = fibers.at(current);
        std::tie(fiber.state, fiber.lanes, fiber.offered) = std::tuple(state, lanes, offered);
        swapcontext(&fiber.context, &context);
    }

    static void release(Fiber& fiber) {
        std::tie(fiber.state, fiber.exchanged) = std::pair(Fiber::State::Runnable, fiber.offered);
    }

    /// Runs a warp until each of its threads has ended, or waits for something that the warp cannot give.
    void runWarp(Index first) {
        const std::span<Fiber> warp = warpOf(first);
        while (std::ranges::count(warp, Fiber::State::Runnable, &Fiber::state) > 0) {
            for (current = first + kWarpSize; current-- > first;) {
                if (fibers.at(current).state == Fiber::State::Runnable)
                    swapcontext(&context, &fibers.at(current).context);
            }
            std::map<unsigned, unsigned> arrived;  // By the lanes that are waited for.
            for (Index lane = 0; lane < kWarpSize; ++lane) {
                if (warp[lane].state == Fiber::State::WaitsForLanes) arrived[warp[lane].lanes] |= 1U << lane;
            }
            for (Fiber& fiber : warp) {
                if (fiber.state == Fiber::State::WaitsForLanes && arrived[fiber.lanes] == fiber.lanes) release(fiber);
            }
        }
    }
};

Scheduler& scheduler() {
    static Scheduler one;
    return one;
}

/// Returns the thread's warp, when these lanes of it have all offered their words.
std::span<const Fiber> exchange(unsigned lanes, const Words& offered) {
    scheduler().wait(Fiber::State::WaitsForLanes, lanes, offered);
    return scheduler().warpOf(scheduler().current);
}

}  // namespace

void FiberThread::runBlock(const std::function<void()>& work) {
    Scheduler& all = scheduler();
    all.work = &work;
    for (Fiber& fiber : all.fibers) {
        getcontext(&fiber.context);
        fiber.context.uc_stack = {fiber.stack.data(), 0, fiber.stack.size()};
        fiber.context.uc_link = &all.context;
        fiber.state = Fiber::State::Runnable;
        const auto entry = [] {
            (*scheduler().work)();
            scheduler().fibers.at(scheduler().current).state = Fiber::State::Ended;
        };
        makecontext(&fiber.context, entry, 0);
    }
    const auto allAre = [&](Fiber::State state) {
        return std::ranges::count(all.fibers, state, &Fiber::state) == kThreadsPerBlock;
    };
    while (true) {
        for (Index warp = gpu::kWarpsPerBlock; warp-- > 0;) all.runWarp(warp * kWarpSize);
        if (allAre(Fiber::State::Ended)) return;
        if (!allAre(Fiber::State::WaitsForBlock)) throw std::logic_error("some threads miss a barrier or a shuffle");
        std::ranges::for_each(all.fibers, Scheduler::release);
    }
}

Index FiberThread::index() {
    return scheduler().current;
}

uint32_t FiberThread::shuffleXor(unsigned lanes, uint32_t word, Index bits) {
    const Index source = index() % kWarpSize ^ bits;
    const uint32_t received = exchange(lanes, {word})[source].exchanged[0];
    return (lanes >> source & 1U) != 0 ? received : ~0U;
}

bool FiberThread::synchronize(bool flag) {
    scheduler().wait(Fiber::State::WaitsForBlock, 0, {flag ? 1U : 0U});
    return std::ranges::any_of(scheduler().fibers, [](const Fiber& fiber) { return fiber.exchanged[0] != 0; });
}

// In an 8 × 8 matrix, lane 4 × row + column / 2 holds each element, with an odd column in the high half of its word.

uint32_t FiberThread::transposed(uint32_t pair) {
    const std::span<const Fiber> warp = exchange(~0U, {pair});
    const auto at = [&](Index row, Index column) {
        return warp[4 * row + column / 2].exchanged[0] >> 16 * (column % 2) & 0xFFFFU;
    };
    const Index row = index() % kWarpSize / 4, column = index() % 4 * 2;
    return at(column, row) | at(column + 1, row) << 16U;
}

// A's four registers are its quarters, down and then across. B's two are its halves along k, each transposed.
void FiberThread::multiplyAdd(Storage storage, const std::array<uint32_t, 4>& a, uint32_t b0, uint32_t b1, float* upper,
                              float* lower) {
    const std::span<const Fiber> warp = exchange(~0U, {a[0], a[1], a[2], a[3], b0, b1});
    const auto at = [&](Index word, Index row, Index column) -> double {
        return gpu::widenHalf(storage, warp[4 * row + column / 2].exchanged.at(word), column % 2 == 1);
    };
    for (Index i = 0; i < 4; ++i) {
        const Index row = index() % kWarpSize / 4 + 8 * (i / 2), column = index() % 4 * 2 + i % 2;
        float& result = (i < 2 ? upper : lower)[i % 2];
        double sum = result;
        for (Index k = 0; k < 16; ++k) sum += at(row / 8 + 2 * (k / 8), row % 8, k % 8) * at(4 + k / 8, column, k % 8);
        result = static_cast<float>(sum);
    }
}

}  // namespace mantissa::testing
