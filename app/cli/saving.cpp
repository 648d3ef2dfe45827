// What --save writes.

#include <iostream>

#include "app/cli/commands.h"
#include "engine/files/array_files.h"
#include "engine/files/export/keras_export.h"
#include "engine/files/json.h"
#include "engine/files/project_file.h"

namespace mantissa::cli {

void checkSave(const Path& path, const Project& project, const Options& options) {
    const std::string extension = extensionOf(path);
    if (extension != ".keras" && extension != ".npz" && extension != ".mantissa")
        refuse("--save ", path.string(),
               ": a model is written as .keras; weights are written as .npz, or with their project as .mantissa. Name "
               "such a file.");
    if (project.variants.size() > 1) refuse("--save writes one model's weights. Choose one --variant.");
    // The project that is saved has only one variant, so it must not replace one with more.
    requireOutput(path, {options.model, project.data.path, project.data.validationPath, requestedStore(options)});
    if (extension == ".keras")
        within("--save " + path.string(), [&] { requireExportable(project, project.variants.front()); });
}

void save(Project project, const std::vector<NamedArray>& weights, const Path& path) {
    if (extensionOf(path) == ".npz") return saveNpz(path, weights);
    project.weights = sharedWeights(weights);
    if (extensionOf(path) == ".keras") {
        for (const std::string& note : saveKerasModel(project, project.variants.front(), path))
            std::cerr << "mantissa: " << path.string() << ": " << note << '\n';
        return;
    }
    project.optimizerState.reset();
    saveProject(project, path);
}

int saveUntrained(const Project& project, const Options& options) {
    checkSave(options.save.value_or(""), project, options);
    printNotices(project);
    const std::unique_ptr<Backend> backend = makeBackend({options.backend, options.threads});
    Arena arena(*backend);
    const Task task{.graph = project.graph, .seed = static_cast<uint64_t>(project.recipe.seed)};
    save(project, Runner(task, project.variants.front().policies, *project.weights, arena).weights(),
         options.save.value_or(""));
    if (options.json)
        std::cout << jsonLine({{"run", nullptr}, {"status", "finished"}, {"steps", 0}, {"skipped_steps", 0}}) << '\n';
    return 0;
}

}  // namespace mantissa::cli
