// Takes a training step of each benchmark model on a GPU and on the reference, which the recorded Keras cases hold to
// Keras. Like the conformance test it needs only the engine, and so it stands in for those cases on a bare machine.

#include <iostream>
#include <numbers>

#include "bench/workloads.h"
#include "engine/backends/gpu/gpu_backend.h"
#include "engine/backends/reference/reference_backend.h"

namespace {

using namespace mantissa;

/// Returns what one step of SGD, at a rate of 1, subtracts from the weights.
std::vector<double> gradientOf(const Workload& workload, const std::string& policy, Backend& backend) {
    Policies policies{Policy::parse(policy)};
    policies.framework = Framework::Keras;
    Arena arena(backend);
    Runner runner(makeTask(workload.graph, workload.training), policies, {}, arena);
    const std::vector<NamedArray> before = runner.weights();
    const std::unique_ptr<Buffer> foundInf = backend.allocate(sizeof(double));
    runner.runWholeStep(Mode::Train, workload.batch, {.lossScale = 64, .learningRate = 1, .step = 1}, *foundInf);
    std::vector<double> gradient;
    const std::vector<NamedArray> after = runner.weights();
    for (size_t w = 0; w < runner.variables().size(); ++w) {
        for (int64_t i = 0; i < after[w].array.size(); ++i)
            gradient.push_back(before[w].array.at(i) - after[w].array.at(i));
    }
    return gradient;
}

double relativeDistance(const std::vector<double>& values, const std::vector<double>& reference) {
    double differences = 0, squares = 0;
    for (size_t i = 0; i < values.size(); ++i) {
        differences += (values[i] - reference[i]) * (values[i] - reference[i]);
        squares += reference[i] * reference[i];
    }
    return std::sqrt(differences / squares);
}

/// A last bit of a sum can tip a rounding, and later layers spread that until the two back ends round independently.
/// They are then √2 times the policy's own error apart. A back end that rounds too little is wrong as well.
bool agrees(const std::string& name, Backend& backend) {
    constexpr double kFloat32Tolerance = 1e-5;
    Workload workload = makeWorkload(name);
    workload.batch = sliceRows(workload.batch, 0, name == "transformer" || name == "seq2seq" ? 1 : 4);
    workload.training.optimizer = {"SGD"};
    const std::unique_ptr<Backend> reference = makeReferenceBackend();
    const std::vector<double> exact = gradientOf(workload, "float32", *reference);
    bool allAgree = true;
    for (const std::string policy :
         {"float32", "mixed_bfloat16", "mixed_float16", "float8_from_mixed_bfloat16", "mxfp8", "nvfp4"}) {
        const std::vector<double> wanted = policy == "float32" ? exact : gradientOf(workload, policy, *reference);
        const std::vector<double> got = gradientOf(workload, policy, backend);
        const double distance = relativeDistance(got, wanted), error = relativeDistance(got, exact),
                     wantedError = relativeDistance(wanted, exact);
        const bool isRight =
            distance <= kFloat32Tolerance + std::numbers::sqrt2 * wantedError && error >= wantedError / 2;
        allAgree &= isRight;
        std::cout
            << fmt::format(
                   "{} under {}: {:.2g} from the reference, and {:.2g} from float32, where the reference is {:.2g}{}\n",
                   name, policy, distance, error, wantedError, isRight ? "" : ". FAILED")
            << std::flush;
    }
    return allAgree;
}

}  // namespace

int main(int argc, char** argv) try {
    std::unique_ptr<Backend> backend;
    const bool emulates = argc > 1 && std::string_view(argv[1]) == "gpu-emulator";
    if (const auto why = whyRefused([&] { backend = emulates ? makeGpuEmulator() : makeCudaBackend(); })) {
        constexpr int kSkipped = 77;
        std::cout << "Skipped: " << *why << '\n';
        return kSkipped;
    }
    bool allAgree = true;
    for (const char* name : {"mlp", "cnn", "seq2seq", "transformer"}) allAgree &= agrees(name, *backend);
    return allAgree ? 0 : 1;
} catch (const std::exception& error) {
    std::cout << error.what() << '\n';
    return 1;
}
