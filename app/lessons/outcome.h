#pragma once

#include "app/lessons/lesson.h"
#include "engine/diagnostics/preview/preview.h"
#include "engine/runs/comparison/tables.h"
#include "engine/runs/exports/digest.h"

namespace mantissa {

struct Figure {
    std::string words;
    std::optional<double> number{};
};

/// By names such as "float16.accuracy".
using Figures = std::map<std::string, Figure>;

/// What came of a step's action.
struct Outcome {
    Figures figures{};
    TextTable table{};
    std::vector<RunDigest> runs{};
    std::shared_ptr<const Preview> preview{};
};

Outcome outcomeOf(const ShowNumber& show);
Outcome outcomeOf(const ShowSum& show);
/// Its levels have been counted.
Outcome outcomeOf(std::shared_ptr<const Preview> preview);
/// Figures are means over seeds. Throws InputError.
Outcome outcomeOfRuns(Store& store, const std::vector<int64_t>& ids);

}  // namespace mantissa
