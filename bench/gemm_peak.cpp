// Measures the peak GFLOP/s of a large GEMM, by oneDNN or by our own kernels, whichever is faster.
// Usage: gemm_peak FORMAT

#include <iostream>

#include "engine/backends/cpu/cpu_backend.h"
#include "engine/ops/operations.h"
#include "engine/support/error.h"
#include "engine/support/timing.h"

namespace {

using namespace mantissa;

/// The median rate over a third of a second of runs.
double gigaflopsOf(Backend& backend, Format format) {
    constexpr int64_t kRows = 1536, kDepth = 768, kColumns = 768;
    const std::vector tensors{backend.stored({{kRows, kDepth}, format}), backend.stored({{kDepth, kColumns}, format}),
                              backend.stored({{kRows, kColumns}})};
    std::vector<std::unique_ptr<Buffer>> buffers;
    std::vector<std::byte*> addresses;
    for (const TensorType& type : tensors) {
        const Elements elements(
            type, addresses.emplace_back(buffers.emplace_back(backend.allocate(type.bytes()))->address()));
        for (uint32_t i = 0, size = type.size(); i < size; ++i)
            elements.set(i, uniformFromBits(RandomKey().bits32(i)) - 0.5);
    }
    const Executable gemm = backend.compile(tensors, std::array{Operation(MatMul{0, 1, 2})});
    std::vector<double> times;
    for (const double end = nowInMilliseconds() + 333; times.size() < 5 || nowInMilliseconds() < end;) {
        const double start = nowInMilliseconds();
        gemm(addresses);
        times.push_back(nowInMilliseconds() - start);
    }
    return 2e-6 * kRows * kDepth * kColumns / median(times);
}

}  // namespace

int main(int argc, char** argv) try {
    if (argc != 2) refuse("usage: gemm_peak FORMAT");
    const Format format = Format::parse(argv[1]);
    const std::unique_ptr<Backend> own = makeCpuBackend(), oneDnn = makeCpuBackend({.useOneDnnMatMul = true});
    std::cout << R"({"gigaflops": )" << std::max(gigaflopsOf(*own, format), gigaflopsOf(*oneDnn, format))
              << R"(, "native": )" << std::boolalpha << own->info().isNative(format) << "}\n";
    return 0;
} catch (const std::exception& error) {
    std::cerr << "gemm_peak: " << error.what() << '\n';
    return 1;
}
