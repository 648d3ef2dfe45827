#include "engine/files/project_file.h"

#include <QString>

#include "engine/files/array_files.h"
#include "engine/files/carried_optimizer.h"
#include "engine/files/json.h"
#include "engine/files/keras/keras_import.h"
#include "engine/files/project_json.h"
#include "engine/files/shipped.h"

namespace mantissa {

std::string extensionOf(const Path& path) {
    return QString::fromStdString(path.extension().string()).toLower().toStdString();
}

Project openModel(const Path& path) {
    if (isExampleName(path)) return openModel(within(path.string(), [&] { return examplePath(path); }));
    return within(path.string(), [&] {
        requireReadableFile(path);
        const std::string extension = extensionOf(path);
        if (extension == ".lesson")
            refuse("this is a lesson, not a model. Open it in the window, or with `mantissa lesson`.");
        if (isKerasFile(path)) return loadKerasModel(path);
        if (extension == ".npz" || extension == ".npy") {
            refuse("this is data, not a model. Name a .mantissa project or a .keras model, and give data with --data.");
        }
        Project project =
            parseProject(readAll(streamFile(path), kMaxJsonBytes), std::filesystem::absolute(path).parent_path());
        if (project.title.empty()) project.title = path.stem().string();
        loadWeights(project);
        return project;
    });
}

void loadWeights(Project& project) {
    const Path& path = project.weightsPath;
    if (isKerasFile(path)) {
        const Project model = within(path.string(), [&] { return loadKerasModel(path); });
        project.weights = model.weights;
        project.optimizerState = model.optimizerState;
        dropStateOfOtherOptimizer(project, model.recipe.optimizer.className);
        return;
    }
    Weights weights;
    if (!path.empty()) {
        for (auto& [name, array] : loadNpz(path)) weights[name] = std::move(array);
    }
    within(path.string(), [&] { takeOptimizerArrays(weights, project); });
    project.weights = std::make_shared<const Weights>(std::move(weights));
}

void saveProject(const Project& project, const Path& path) {
    Project saved = project;
    saved.weightsPath.clear();
    if (!project.weights->empty()) {
        std::vector<NamedArray> arrays = optimizerArrays(project);
        for (const auto& [name, array] : *project.weights) arrays.push_back({name, array});
        saved.weightsPath = Path(path).replace_extension(".weights.npz");
        saveNpz(saved.weightsPath, arrays);
    }
    within(path.string(), [&] { saveFile(path, projectJson(saved, std::filesystem::absolute(path).parent_path())); });
}

}  // namespace mantissa
