// Measures the time of one training step of a workload, under the framework `keras`, using only the engine.
// Usage: step_time BACKEND WORKLOAD [POLICY [STEPS [STEPS_PER_EXECUTION]]]

#include <sys/resource.h>

#include <iostream>

#include "bench/workloads.h"
#include "engine/backends/gpu/gpu_backend.h"
#include "engine/backends/reference/reference_backend.h"
#include "engine/support/timing.h"
#ifdef MANTISSA_HAS_CPU_BACKEND
#include "engine/backends/cpu/cpu_backend.h"
#endif

namespace {

using namespace mantissa;

/// Supplies the same batch at every step. It is copied to the device each time, as real data would be.
class OneBatch final : public BatchSource {
public:
    explicit OneBatch(Batch batch) : batch_(std::move(batch)) {}

    int64_t stepsPerEpoch() const override { return 1; }
    Batch training(int64_t) override { return batch_; }
    int64_t validationBatches() const override { return 0; }
    Batch validation(int64_t) const override { return {}; }

private:
    Batch batch_;
};

std::unique_ptr<Backend> makeBackendByName(const std::string& name) {
    if (name == "cuda") return makeCudaBackend();
    if (name == "gpu-emulator") return makeGpuEmulator();
#ifdef MANTISSA_HAS_CPU_BACKEND
    if (name == "cpu") return makeCpuBackend();
#endif
    if (name != "reference") refuse("this build has no back end '{}'.", name);
    return makeReferenceBackend();
}

}  // namespace

int main(int argc, char** argv) try {
    if (argc < 3) refuse("usage: step_time BACKEND WORKLOAD [POLICY [STEPS [STEPS_PER_EXECUTION]]]");
    Workload workload = makeWorkload(argv[2]);
    std::vector<Variant> variants{{"timed", {Policy::parse(argc > 3 ? argv[3] : "mixed_bfloat16")}}};
    variants[0].policies.framework = Framework::Keras;
    // Keras would compute tied logits in float32, where autocast does not.
    for (Layer& layer : workload.graph.layers) {
        if (layer.className == "ReversibleEmbedding")
            layer.config["reverse_dtype"] = variants[0].policies.global.compute.name();
    }
    workload.training.steps = argc > 4 ? std::stoll(argv[4]) : 2000;
    const std::unique_ptr<Backend> backend = makeBackendByName(argv[1]);
    OneBatch source(workload.batch);
    Experiment experiment({workload.graph, {}, workload.training, variants, false, argc > 5 ? std::stoll(argv[5]) : 0},
                          source, *backend);

    RunControl control;
    EndRecord end;
    double loss = 0, warmAt = 0, endedAt = 0;
    const int64_t steps = workload.training.steps.value_or(0), warmUpSteps = steps / 5;
    experiment.run(control, [&](const Record& record) {
        if (const auto* step = std::get_if<StepRecord>(&record.body)) {
            loss = step->loss;
            (step->step <= warmUpSteps + 1 ? warmAt : endedAt) = nowInMilliseconds();
        }
        if (const auto* last = std::get_if<EndRecord>(&record.body)) end = *last;
    });
    if (end.status != RunStatus::Finished) throw InputError(end.reason);
    const double mean = (endedAt - warmAt) / static_cast<double>(steps - warmUpSteps - 1);
    rusage usage{};
    getrusage(RUSAGE_SELF, &usage);
    std::cout << R"({"workload": ")" << argv[2] << R"(", "device": ")" << backend->info().device << R"(", "step_ms": )"
              << end.stepMilliseconds << R"(, "mean_step_ms": )" << mean << R"(, "skipped_steps": )" << end.skippedSteps
              << R"(, "last_loss": )" << loss << R"(, "peak_kib": )" << usage.ru_maxrss << "}\n";
    return 0;
} catch (const std::exception& error) {
    std::cerr << "step_time: " << error.what() << '\n';
    return 1;
}
