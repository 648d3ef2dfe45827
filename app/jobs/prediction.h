#pragma once

#include "engine/plan/plan.h"
#include "engine/project/project.h"
#include "engine/support/cancelled.h"

namespace mantissa {

struct PredictionRequest {
    Project project;  // Only its first variant is used.
    /// The file to write: a table if it has a table's extension, and otherwise an .npz file.
    Path out;
    Mode mode = Mode::Infer;
    std::vector<Path> alsoRead{};  // Files that `out` must not overwrite, besides the project's inputs.
    Cancelled cancelled{};
    /// Receives the fraction of the rows that is done.
    std::function<void(double)> progress{};
};

struct PredictionReport {
    std::vector<std::pair<std::string, Shape>> outputs{};
    std::vector<std::string> notices{};
    std::string arithmetic{};
    /// Says how many predictions are not finite, and which layer caused the first. It is empty if all are finite.
    std::string nonFiniteMessage{};
};

/// Replaces the project's data with `source`. If the project has no fitted preprocessing, that is first fitted to its
/// own data. Throws InputError.
void setDataToPredict(Project& project, const DataSpec& source);

/// Writes a prediction for every row of the project's data, a batch at a time. Throws InputError.
PredictionReport predict(PredictionRequest request, Backend& backend);

/// One input to try: a table's row as cells by column name, or a picture's file.
using TrialInput = std::variant<std::map<std::string, std::string>, Path>;

/// Returns the answer of the project's first variant in words. The input is read as predict() would read it. Throws
/// InputError.
std::string predictOne(Project project, const TrialInput& input, Backend& backend);

}  // namespace mantissa
