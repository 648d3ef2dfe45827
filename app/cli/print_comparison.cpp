#include "app/cli/print_comparison.h"

#include <iostream>

#include "app/cli/print_text.h"

namespace mantissa::cli {
namespace {

constexpr size_t kMaxExamplesPrinted = 10;

void printSection(const std::string& heading, const TextTable& table) {
    if (table.size() < 2) return;
    std::cout << '\n' << heading << '\n';
    printTable(table);
}

}  // namespace

void MeasureOptions::declare(ArgumentParser& parser) {
    parser.option("--measure", "NAME", &key, "What to compare by layer. Default: gradient_error");
}

const Measure& MeasureOptions::parse() const {
    std::vector<std::string> keys;
    for (const Measure& measure : measures()) {
        if (key == measure.key) return measure;
        keys.emplace_back(measure.key);
    }
    refuse("--measure is '{}', but must be one of: {}.", key, joined(keys));
}

int printComparison(Store& store, const std::vector<int64_t>& ids, const Measure& measure, const VerdictRule& rule,
                    bool json) {
    std::vector<ComparedRun> runs;
    runs.reserve(ids.size());
    for (const int64_t id : ids) runs.push_back(ComparedRun::load(store, id));
    const Comparison comparison(std::move(runs), rule.tolerance);
    Safety worst = Safety::Safe;
    for (const SeedGroup& group : comparison.groups)
        worst = std::max(worst, group.verdict ? group.verdict->safety : worst);
    // Float32 runs alone are all baselines, and judge nothing.
    if (std::ranges::none_of(comparison.groups, [](const SeedGroup& group) { return group.verdict.has_value(); }))
        worst = Safety::Inconclusive;
    if (json) {
        for (const SeedGroup& group : comparison.groups) std::cout << jsonLine(groupFields(comparison, group)) << '\n';
        return rule.exitStatus(worst);
    }
    printTable(resultsTable(comparison));
    std::cout << '\n';
    for (const SeedGroup& group : comparison.groups) printParagraph(group.message);
    printParagraph(describeFrameworks(comparison));
    printParagraph(describeRepeats(comparison));
    printSection("What differs:", settingsTable(comparison));
    printSection(fmt::format("{}, as the mean over the probes:", measure.title),
                 LayerComparison(comparison, measure).table(measure));
    const Disagreements disagreements = findDisagreements(comparison, kMaxExamplesPrinted);
    printSection(disagreements.summary, disagreements.table);
    return rule.exitStatus(worst);
}

}  // namespace mantissa::cli
