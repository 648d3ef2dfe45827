#include "app/jobs/run_fingerprint.h"

#include "engine/io/project/project_json.h"

namespace mantissa {

std::string runFingerprint(Project project, const Variant& variant, const std::string& dataDigest) {
    project.variants = {variant};
    project.offsets.clear();
    project.training.tolerance = kDefaultTolerance;  // A stored run can be judged by any.
    project.description.clear();
    std::string optimizerDigest;
    if (const OptimizerState* const optimizer = project.optimizerState.get()) {
        const LossScaler::State scaler = optimizer->scaler.value_or(LossScaler::State{});
        optimizerDigest = digestOfArrays(
            optimizer->slots, fmt::format("{} {:g} {}", optimizer->iterations, scaler.scale, scaler.goodSteps));
    }
    return digestOfArrays({}, optimizerDigest + dataDigest + digestOfSettings(std::move(project)));
}

std::string digestOfFirstBatch(const BatchSource& source, const Batch& first) {
    const std::string digest = digestOfArrays(
        first.targets,
        digestOfArrays(first.inputs, fmt::format("{} {}", source.stepsPerEpoch(), source.validationBatches())));
    return first.sampleWeights.empty() ? digest : digestOfArrays(first.sampleWeights, digest);
}

std::string digestOfSettings(Project project) {
    for (Path* path : {&project.weightsPath, &project.data.path, &project.data.validationPath}) path->clear();
    project.tokenizer.reset();  // Training never reads it.
    return digestOfArrays(*project.weights, MANTISSA_VERSION + projectJson(project, {}));
}

}  // namespace mantissa
