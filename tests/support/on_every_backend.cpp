#include "tests/support/on_every_backend.h"

#include "engine/backends/gpu/gpu_backend.h"

namespace mantissa::testing {
namespace {

constexpr double kVeryNegativeTarget = -1000;

}  // namespace

Task linearTask(const OptimizerRule& rule, int64_t width) {
    return {chain({width}, {{"out", "Dense", {{"units", 1}, {"use_bias", false}}}}),
            {{"out", {LossKind::MeanAbsoluteError}}},
            rule};
}

Batch withGradient(const std::vector<double>& gradient) {
    return {
        1, {{"x", arrayOf({1, std::ssize(gradient)}, gradient)}}, {{"out", arrayOf({1, 1}, {kVeryNegativeTarget})}}};
}

Batch withGradientsByRow(const std::vector<double>& gradients) {
    const Shape shape{std::ssize(gradients), 1};
    return {shape[0],
            {{"x", arrayOf(shape, gradients)}},
            {{"out", randomArray(shape, 0, kVeryNegativeTarget, kVeryNegativeTarget)}}};
}

Weights startingAt(const std::vector<double>& weights) {
    return {{"out/kernel", arrayOf({std::ssize(weights), 1}, weights)}};
}

std::vector<double> kernelOf(Trainer& trainer, size_t replica) {
    return valuesOf(trainer.runner(replica).state().read("out/kernel"));
}

double OnEveryBackend::weightAfter(int steps, double gradient, Trainer trainer) {
    for (int step = 1; step <= steps; ++step) trainer.step(withGradient({gradient}), step);
    return kernelOf(trainer).at(0);
}

Array OnEveryBackend::outputOf(const Graph& graph, const Policies& policies, const Array& x, const Weights& weights,
                               Mode mode) {
    Runner runner({graph}, policies, weights, *arena_);
    const Runner::Result result = runner.run(mode, {x.rows(), {{"x", x}}});
    return result.read(result.plan().outputs[0].tensor);
}

std::vector<double> OnEveryBackend::outputOf(const Layer& layer, const Policy& policy, const Array& x, Mode mode) {
    return valuesOf(outputOf(chain(withoutBatch(x.shape), {layer}), {policy}, x, {}, mode));
}

void OnEveryBackend::initTestCase_data() {
    QTest::addColumn<QString>("backend");
    for (const char* name : {"reference", "cpu", "packed", "gpu-emulator"}) QTest::newRow(name) << name;
    if (!whyRefused([] { makeCudaBackend(); })) QTest::newRow("cuda") << "cuda";
}

void OnEveryBackend::init() {
    QFETCH_GLOBAL(const QString, backend);
    arena_.reset();
    backend_ = backend == "reference" ? makeReferenceBackend()
               : backend == "cuda"    ? makeCudaBackend()
               : backend == "gpu-emulator"
                   ? makeGpuEmulator()
                   : makeCpuBackend({.packBfloat16 = backend == "packed", .packFloat16 = backend == "packed"});
    arena_ = std::make_unique<Arena>(*backend_);
}

}  // namespace mantissa::testing
