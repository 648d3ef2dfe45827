#pragma once

#include "engine/project/project.h"

namespace mantissa {

inline constexpr int64_t kMaxSweepRuns = 1000;

/// One setting, and the values that it is to take.
struct Variation {
    std::string key;
    std::vector<std::string> values;

    /// Reads KEY=A,B,C. Commas inside brackets or quotes belong to a value. Throws InputError.
    static Variation parse(const std::string& given);
};

/// The keys that are short for a setting. Any other is a path, as applySetting() takes.
const std::vector<std::string>& sweepShorthands();

/// Every combination of the project's variants, the values and the seeds, which count up from the project's own. Those
/// that can be trained in lockstep share a project. Throws InputError.
std::vector<Project> planSweep(const Project& project, const std::vector<Variation>& variations, int64_t seeds);

}  // namespace mantissa
