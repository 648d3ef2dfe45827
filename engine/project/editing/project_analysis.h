#pragma once

#include "engine/data/data_compatibility.h"
#include "engine/data/data_summary.h"
#include "engine/diagnostics/layer_report.h"
#include "engine/diagnostics/memory_use.h"
#include "engine/ops/backend.h"

namespace mantissa {

/// An error stops training, a warning spoils it, and a note is only good to know.
enum class Severity { Error, Warning, Note };

/// One entry in the editor's list of problems, with a one-click fix if there is one.
struct Problem {
    Severity severity;
    std::string message;
    std::vector<std::string> layers{};
    std::string fixTitle{};
    std::function<void(Project&)> fix{};
    std::optional<size_t> variant{};  // Set if the problem is specific to one variant.
};

/// The model as one variant's policies lower it.
struct VariantAnalysis {
    LoweredModel model;
    std::vector<LayerReport> layers;
    MemoryUse memory;
};

/// What is known of the data, which is slow to find out and so arrives later. Either pointer may be null.
struct DataInfo {
    std::shared_ptr<const DataSummary> dataSummary{};
    std::shared_ptr<const DataCompatibility> fit{};
};

/// All that the editor shows of a project, worked out once after each edit.
struct ProjectAnalysis {
    Project project;
    DataInfo data;
    std::vector<VariantAnalysis> variants;
    int64_t parameters = 0;
    std::vector<Problem> problems;  // The most severe first.
};

/// Lowers every variant and finds the problems. The project may be invalid in any way, but must have a variant.
ProjectAnalysis analyzeProject(Project project, DataInfo data, const BackendInfo& backend);

/// Recomputes the analysis's problems from what is now known of the data.
void findProblems(ProjectAnalysis& analysis, DataInfo data, const BackendInfo& backend);

}  // namespace mantissa
