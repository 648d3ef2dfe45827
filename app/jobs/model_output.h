#pragma once

#include "engine/io/output_file.h"
#include "engine/project/project.h"

namespace mantissa {

/// Where one model is to be saved: as a project with its weights, as a Keras model or as weights alone, by the name's
/// extension. Each function throws InputError.
class ModelOutput {
public:
    static bool isNameForAModel(const Path& path);

    /// Checks at once that the project's first variant can be saved there, and that nothing would be lost by it.
    ModelOutput(const Path& path, const Project& project, const std::vector<Path>& alsoRead = {});

    const Path& path() const { return file_.path(); }
    bool exists() const { return file_.exists(); }

    /// Returns what the user should know about the file. `stepsPerEpoch`, where it is known, tells how far the
    /// project's rate_changes have got.
    std::vector<std::string> save(const Project& project, int64_t stepsPerEpoch = 0) const;

private:
    OutputFile file_;
};

}  // namespace mantissa
