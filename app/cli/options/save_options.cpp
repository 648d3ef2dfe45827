#include "app/cli/options/save_options.h"

#include "engine/support/error.h"

namespace mantissa::cli {

Argument SaveOptions::declare(ArgumentParser& parser) {
    return parser.option("--save", "OUT", &path,
                         "Write the trained model as .keras, its weights as .npz, or its project as .mantissa");
}

std::optional<ModelSaver> SaveOptions::outputFor(const Project& project, const Path& store) const {
    if (!path) return std::nullopt;
    if (project.variants.size() > 1) refuse("--save writes one model's weights. Choose one --variant.");
    return within("--save", [&] { return ModelSaver(*path, project, {store}); });
}

}  // namespace mantissa::cli
