#pragma once

#include <functional>

#include "app/cli/options/data_options.h"
#include "app/cli/options/policy_options.h"
#include "app/cli/parser/argument_parser.h"
#include "engine/project/project.h"

namespace mantissa::cli {

/// What a command adds to ModelOptions when it loads its project.
struct ProjectOverrides {
    SplitOptions split{};
    PrecisionOptions precision{};
    std::function<void(TrainingConfig&)> adjustTraining{};
    /// How the data of --data replaces a model's own. If empty, replaceData() is used.
    std::function<void(Project&, const DataSpec&)> setData{};
    /// Without --variant and --policy, keep every variant and not only the first.
    bool allVariantsByDefault = false;
    /// If not null, receives the model's own data, as it was before --data replaced it.
    DataSpec* originalData = nullptr;
};

/// MODEL and the options of every command that takes one.
struct ModelOptions {
    std::string path;  // If it is empty, a model is proposed for the data.
    DataOptions data;
    std::vector<std::string> variants;
    PolicyOptions policy;
    std::optional<std::string> framework;
    std::vector<std::string> settings;
    bool reinit = false;
    std::optional<int64_t> batchSize;
    std::optional<int64_t> seed;
    std::string commandName;  // For error messages.

    void declare(ArgumentParser& parser);
    /// Declares the same options with MODEL required, for a command that cannot work on a proposed model.
    void declareRequired(ArgumentParser& parser);

    /// Opens or proposes the project, applies the options, and keeps only the chosen variants. Throws InputError.
    Project loadProject(const ProjectOverrides& overrides = {}) const;
    /// Warns on standard error if inference would run on randomly initialised weights.
    void warnIfUntrained(const Project& project) const;
};

}  // namespace mantissa::cli
