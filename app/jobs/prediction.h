#pragma once

#include "engine/plan/plan.h"
#include "engine/project/project.h"
#include "engine/support/cancelled.h"

namespace mantissa {

struct PredictionRequest {
    Project project;  // Its first variant predicts.
    /// A table if its name is one's, and else an .npz file.
    Path out;
    Mode mode = Mode::Infer;
    std::vector<Path> alsoRead{};
    Cancelled cancelled{};
    /// Gets the share of the rows that is done.
    std::function<void(double)> progress{};
};

struct PredictionReport {
    std::vector<std::pair<std::string, Shape>> outputs{};
    std::vector<std::string> notices{};
    std::string arithmetic{};
    /// How many predictions are not finite, and the first layer at fault. Empty if all are.
    std::string fault{};
};

/// Gives the project `source` to predict. Without a coding, it takes that of its own data. Throws InputError.
void setDataToPredict(Project& project, const DataSpec& source);

/// Writes an answer for every row of the project's data, a batch at a time. Throws InputError.
PredictionReport predict(PredictionRequest request, Backend& backend);

}  // namespace mantissa
