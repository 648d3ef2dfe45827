#include "app/jobs/model_saver.h"

#include "engine/training/learning_rate.h"

namespace mantissa {
namespace {

const FileFormat& requireModelFormat(const Path& path) {
    if (const FileFormat* const format = writableModelFormatOf(path)) return *format;
    std::vector<std::string> extensions;
    for (const FileFormat* const format : exportFormats()) extensions.push_back(format->extensions.front());
    refuse(
        "{}: a model is written as {}; weights are written as .npz, or with their project as .mantissa. Name such "
        "a file.",
        path.string(), joined(extensions, " or "));
}

std::vector<Path> withProjectInputs(const Project& project, std::vector<Path> files) {
    std::ranges::move(project.inputFiles(), std::back_inserter(files));
    return files;
}

/// Sets the learning rate to the value that rate_changes has reached, since Keras has no such setting.
Project withCurrentLearningRate(Project project, int64_t stepsPerEpoch) {
    TrainingConfig training = project.training;
    if (stepsPerEpoch == 0 || training.rateChanges.empty() || !project.optimizerState ||
        !optimizerSettings(training.optimizer).value("learning_rate").isNumber())
        return project;
    training.warmupSteps = 0;
    project.training.optimizer.config["learning_rate"] =
        LearningRate(training, stepsPerEpoch).at(project.optimizerState->iterations);
    return project;
}

}  // namespace

bool ModelSaver::hasModelExtension(const Path& path) {
    return writableModelFormatOf(path) != nullptr;
}

ModelSaver::ModelSaver(const Path& path, const Project& project, const std::vector<Path>& alsoRead)
    : file_(path, requireModelFormat(path), withProjectInputs(project, alsoRead)) {
    const ModelWriter& writer = file_.format().writer;
    if (writer.checkModel != nullptr)
        within(path.string(), [&] { writer.checkModel(project, project.variants.front()); });
    if (writer.checkFile != nullptr) writer.checkFile(file_);
}

std::vector<std::string> ModelSaver::save(const Project& project, int64_t stepsPerEpoch) const {
    const FileFormat& format = file_.format();
    if (format.isNative) return format.writer.write(project, file_);
    return format.writer.write(withCurrentLearningRate(project, stepsPerEpoch), file_);
}

}  // namespace mantissa
