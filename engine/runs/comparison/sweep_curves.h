#pragma once

#include "engine/runs/comparison/comparison.h"

namespace mantissa {

/// The groups of a comparison, arranged by the value that a sweep gave them.
struct SweepCurves {
    /// The groups that differ only in the swept value.
    struct Curve {
        std::string name;
        std::map<size_t, size_t> groups{};  // From an index into `values` to one into Comparison::groups.
    };

    std::string key;
    std::vector<std::string> values{};  // In ascending order if they are numbers.
    bool isNumeric = false;
    std::vector<Curve> curves{};
};

/// Recognises a sweep by the names that planSweep() gives its variants. Of a grid it takes the axis with the most
/// values. Returns nothing if no axis has two.
std::optional<SweepCurves> findSweepCurves(const Comparison& comparison);

}  // namespace mantissa
