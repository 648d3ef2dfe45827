#pragma once

#include "engine/io/output_file.h"
#include "engine/project/project.h"

namespace mantissa {

/// Saves one model to a file, whose extension chooses between a project with its weights, a Keras model
/// and the weights alone. Each function throws InputError.
class ModelSaver {
public:
    static bool hasModelExtension(const Path& path);

    /// Checks at once that the project's first variant can be saved there, without overwriting one of the project's
    /// inputs, a file in `alsoRead` or an unrelated file.
    ModelSaver(const Path& path, const Project& project, const std::vector<Path>& alsoRead = {});

    const Path& path() const { return file_.path(); }
    bool exists() const { return file_.exists(); }

    /// Writes the file, and returns notes about it for the user. `stepsPerEpoch` is needed to find the current learning
    /// rate under rate_changes, and is 0 if it is unknown.
    std::vector<std::string> save(const Project& project, int64_t stepsPerEpoch = 0) const;

private:
    OutputFile file_;
};

}  // namespace mantissa
