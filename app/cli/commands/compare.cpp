#include "app/cli/commands/commands.h"
#include "app/cli/options/common_options.h"
#include "app/cli/options/store_options.h"
#include "app/cli/print_comparison.h"

namespace mantissa::cli {
namespace {

struct CompareOptions {
    RunListOptions runs;
    MeasureOptions measure;
    VerdictOptions verdict;
    bool json = false;

    void declare(ArgumentParser& parser) {
        runs.declare(parser);
        measure.declare(parser);
        verdict.declare(parser);
        declareJson(parser, json);
    }
};

int runCompare(const CompareOptions& options) {
    const Measure& measure = options.measure.parse();
    Store store = options.runs.store.openExisting();
    return printComparison(store, options.runs.idsIn(store), measure, options.verdict.parse(), options.json);
}

}  // namespace

Command compareCommand() {
    return makeCommand("compare", "Compare stored runs with each other and with float32", runCompare);
}

}  // namespace mantissa::cli
