#pragma once

#include "engine/project/project.h"

namespace mantissa {

inline constexpr int64_t kMaxSweepRuns = 1000;

/// One axis of a grid search: a setting, and the values that it is to take.
struct SweepParameter {
    std::string key;
    std::vector<std::string> values;

    /// Reads KEY=A,B,C. Commas inside brackets or quotes belong to a value. Throws InputError.
    static SweepParameter parse(const std::string& given);
};

/// Returns the keys that are short for a setting. Any other key is a path, as applySetting() takes.
const std::vector<std::string>& sweepShorthands();

/// Returns projects for every combination of the project's variants, the values and the seeds. Seeds count up from the
/// project's own. Combinations that can be trained in lockstep become variants of one project. Throws InputError.
std::vector<Project> planSweep(const Project& project, const std::vector<SweepParameter>& parameters, int64_t seeds);

}  // namespace mantissa
