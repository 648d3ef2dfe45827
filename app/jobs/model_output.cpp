#include "app/jobs/model_output.h"

#include "engine/io/json.h"
#include "engine/io/keras/export/keras_export.h"
#include "engine/io/project/project_file.h"
#include "engine/io/project/project_json.h"
#include "engine/training/learning_rate.h"

namespace mantissa {
namespace {

std::optional<FileKind> modelKindOf(const Path& path) {
    const std::string extension = extensionOf(path);
    if (extension == ".mantissa") return FileKind::Project;
    if (extension == ".keras") return FileKind::KerasModel;
    return extension == ".npz" ? std::optional(FileKind::WeightArrays) : std::nullopt;
}

FileKind requireModelKind(const Path& path) {
    if (const std::optional<FileKind> kind = modelKindOf(path)) return *kind;
    refuse(
        "{}: a model is written as .keras; weights are written as .npz, or with their project as .mantissa. Name such "
        "a file.",
        path.string());
}

std::vector<Path> withInputsOf(const Project& project, std::vector<Path> files) {
    std::ranges::move(project.inputFiles(), std::back_inserter(files));
    return files;
}

/// Without its weights. Empty if there is no sound project there.
std::optional<Project> projectAt(const Path& path) {
    std::optional<Project> project;
    whyRefused([&] {
        project = parseProject(readAll(streamFile(path), kMaxJsonBytes), std::filesystem::absolute(path).parent_path());
    });
    return project;
}

/// Keras has no rate_changes, so it goes on at the rate that they have led to.
Project withPresentRate(Project project, int64_t stepsPerEpoch) {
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

bool ModelOutput::isNameForAModel(const Path& path) {
    return modelKindOf(path).has_value();
}

ModelOutput::ModelOutput(const Path& path, const Project& project, const std::vector<Path>& alsoRead)
    : kind_(requireModelKind(path)), file_(path, kind_, withInputsOf(project, alsoRead)) {
    if (kind_ == FileKind::KerasModel) {
        within(path.string(), [&] { requireExportable(project, project.variants.front()); });
    } else if (kind_ == FileKind::Project) {
        std::ignore = OutputFile(weightsPathOf(path), FileKind::WeightArrays, withInputsOf(project, alsoRead));
        if (const std::optional<Project> earlier = projectAt(path); earlier && earlier->variants.size() > 1)
            refuse("{}: that project has {} variants, and a saved model has one. Name another file.", path.string(),
                   earlier->variants.size());
    } else {
        const Path owner = Path(path).replace_extension().replace_extension(".mantissa");
        if (const std::optional<Project> earlier = projectAt(owner);
            earlier && exists() && isSameFile(weightsPathOf(owner), path) && isSameFile(earlier->weightsPath, path))
            refuse("{}: those are the weights of {}. Name that to replace both, or name another file.", path.string(),
                   owner.string());
    }
}

std::vector<std::string> ModelOutput::save(const Project& project, int64_t stepsPerEpoch) const {
    if (kind_ == FileKind::KerasModel)
        return saveKerasModel(withPresentRate(project, stepsPerEpoch), project.variants.front(), path());
    if (kind_ == FileKind::Project) {
        saveProject(project, path());
        return {};
    }
    std::vector<NamedArray> weights;
    const LoweredModel model = lower(project.graph, {});
    weights.reserve(model.variables.size());
    for (const Variable& variable : model.variables)
        weights.push_back({variable.name, project.weights->at(variable.name)});
    bool encodingFits = false;
    file_.writeWith([&](const Path& draft) { encodingFits = saveWeights(draft, weights, project.data); });
    if (encodingFits) return {};
    return {"How the data is encoded is too long to keep in an .npz file. Save a .mantissa project to keep it."};
}

}  // namespace mantissa
