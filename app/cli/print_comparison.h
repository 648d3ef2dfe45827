#pragma once

#include "app/cli/options/verdict_options.h"
#include "app/cli/parser/argument_parser.h"
#include "engine/runs/comparison/text_tables.h"
#include "engine/runs/store/store.h"

namespace mantissa::cli {

/// --measure.
struct MeasureOptions {
    std::string key = "gradient_error";

    void declare(ArgumentParser& parser);
    /// Throws InputError if there is no such measure.
    const Measure& parse() const;
};

/// Prints the comparison of stored runs that `compare` and `sweep` end with. `measure` is what to compare by layer.
/// Returns the exit status.
int printComparison(Store& store, const std::vector<int64_t>& ids, const Measure& measure, const VerdictRule& rule,
                    bool json);

}  // namespace mantissa::cli
