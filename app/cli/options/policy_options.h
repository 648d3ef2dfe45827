#pragma once

#include "app/cli/parser/argument_parser.h"
#include "engine/project/project.h"
#include "engine/training/run_changes.h"

namespace mantissa::cli {

/// --policy and --layer-policy.
struct PolicyOptions {
    std::optional<std::string> global;
    std::vector<std::string> layers;

    void declare(ArgumentParser& parser);
    void applyTo(Policies& policies, const Graph& graph) const;
};

/// --update.
struct UpdateOptions {
    std::optional<std::string> mode;

    Argument declare(ArgumentParser& parser);
    void applyTo(Policies& policies) const;
};

/// --loss-scale and --update.
struct PrecisionOptions {
    std::optional<std::string> lossScale;
    UpdateOptions update;

    void declare(ArgumentParser& parser);
    void applyTo(Variant& variant) const;
};

/// --at, which schedules changes in the middle of a run.
struct ChangeOptions {
    std::vector<std::string> entries;  // Each is STEP:KEY=VALUE.

    void declare(ArgumentParser& parser);
    /// Adds the changes to those already planned. Throws InputError if any comes before `firstStep`.
    void addTo(PlannedChanges& changes, const Project& project, int64_t firstStep = 0) const;
};

}  // namespace mantissa::cli
