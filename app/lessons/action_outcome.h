#pragma once

#include "app/lessons/lesson.h"
#include "engine/diagnostics/preview/preview.h"
#include "engine/runs/comparison/text_tables.h"
#include "engine/runs/exports/reported_run.h"

namespace mantissa {

/// A value that a step's claims and result text can refer to. Lesson files and the manual call it a figure.
struct Measurement {
    std::string text;
    std::optional<double> number{};  // Absent for a value that is only text, such as a layer's name.
};

/// Measurements by name, such as "float16.accuracy".
using Measurements = std::map<std::string, Measurement>;

/// What a step's action produced: its measurements, and the table, plots or preview to show.
struct ActionOutcome {
    Measurements measurements{};
    TextTable table{};
    std::vector<ReportedRun> runs{};
    std::shared_ptr<const Preview> preview{};
};

/// What a learner has done in one step.
struct StepProgress {
    std::string answer{};
    std::optional<ActionOutcome> outcome{};  // Absent until the action has been run.
};

struct LessonProgress {
    std::string learner{};  // The learner's name, which may be empty.
    std::vector<StepProgress> steps{};
};

ActionOutcome evaluateAction(const ShowNumber& show);
ActionOutcome evaluateAction(const ShowBlock& show);
ActionOutcome evaluateAction(const ShowSum& show);
/// Measures each stage of a preview, on which countLevels() must have been called.
ActionOutcome measurePreview(std::shared_ptr<const Preview> preview);
/// Measures stored runs. Numbers are averaged over each variant's seeds. Throws InputError.
ActionOutcome measureRuns(Store& store, const std::vector<int64_t>& ids);

}  // namespace mantissa
