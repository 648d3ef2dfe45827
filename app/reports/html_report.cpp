#include "app/reports/html_report.h"

#include <cmath>
#include <set>

#include "app/reports/charts.h"
#include "app/reports/html.h"
#include "engine/diagnostics/verdict/verdict_message.h"
#include "engine/io/project/project_json.h"
#include "engine/runs/comparison/text_tables.h"
#include "engine/runs/exports/repeat_command.h"
#include "widgets/common/qt_strings.h"

namespace mantissa {
namespace {

using namespace html;

std::string runLabel(const ReportedRun& run) {
    return fmt::format("{} (run {})", run.log().info.label(), run.log().info.id);
}

QString verdictHtml(const Comparison& comparison) {
    QString html;
    for (const SeedGroup& group : comparison.groups) {
        if (!group.verdict) continue;
        html += element("p", group.message, "verdict " + qs(kSafeties.of(group.verdict->safety)));
        const std::string divergence = describeDivergence(evidenceOf(comparison.firstRunOf(group)));
        if (!divergence.empty()) html += element("p", divergence, "faint");
    }
    html += element("p", describeFrameworks(comparison), "faint");
    const std::string repeats = describeRepeats(comparison);
    return html + tableHtml(resultsTable(comparison)) + (repeats.empty() ? "" : element("p", repeats, "faint"));
}

QString notesHtml(const std::vector<ReportedRun>& runs) {
    QString html;
    for (const ReportedRun& run : runs) {
        if (!run.log().info.note.empty())
            html += element("h3", runLabel(run)) + element("p", run.log().info.note, "note");
    }
    return html;
}

std::string describeScaling(const LossScaleSettings& settings) {
    if (settings.mode == LossScaleMode::Off) return "off";
    return fmt::format("{}{}{}", kLossScaleModes.of(settings.mode),
                       settings.mode == LossScaleMode::Fixed ? " at " : ", from ", describeMagnitude(settings.initial));
}

void addPolicyRows(TextTable& table, const std::string& name, const Policies& policies, const std::string& scaling) {
    std::map<Policy, std::vector<std::string>> others;
    for (const auto& [layer, policy] : policies.overrides) others[policy].push_back(layer);
    const auto addRow = [&](const std::string& layers, const Policy& policy) -> std::vector<std::string>& {
        const Format format = policy.displayFormat();
        const double digits = (format.mantissaBits + 1) * std::log10(2);
        table.push_back({"", layers, policy.name(), policy.variable.name(), format.name(),
                         describeMagnitude(format.largest()), fmt::format("{:g}", std::round(10 * digits) / 10), "", "",
                         ""});
        if (policy.infers) std::fill_n(table.back().begin() + 3, 4, "as its input");
        return table.back();
    };
    std::vector<std::string>& first = addRow(others.empty() ? "all" : "all but those below", policies.global);
    std::tie(first[0], first[7], first[8], first[9]) =
        std::tuple(name, scaling, kUpdateModes.of(policies.update), kFrameworks.of(policies.framework));
    for (const auto& [policy, layers] : others) addRow(shortList(layers), policy);
}

QString policiesHtml(const std::vector<ReportedRun>& runs, const Comparison& comparison) {
    TextTable table{{"Run", "Layers", "Policy", "Variables", "Computes in", "Largest", "Digits", "Loss scale",
                     "Updates", "Framework"}};
    QString changes;
    for (const ReportedRun& run : runs) {
        const Variant variant = within(runLabel(run), [&] { return parseProject(run.project, {}); }).variants.front();
        addPolicyRows(table, runLabel(run), variant.policies, describeScaling(variant.lossScale));
        Policies last = variant.policies;
        for (const EventRecord& event : run.log().events) {
            changes += element("p", runLabel(run) + ". " + event.message);
            const Policies now = event.change ? event.change->policies.value_or(last) : last;
            if (std::exchange(last, now) != now)
                addPolicyRows(table, fmt::format("… after step {}", event.step), now, "");
        }
    }
    const TextTable differences = settingsTable(comparison);
    return tableHtml(table) + (changes.isEmpty() ? "" : element("h3", "Changes on the way") + changes) +
           (differences.size() > 1 ? element("h3", "How they differ") + tableHtml(differences) : "");
}

QString causesHtml(const std::vector<ReportedRun>& runs) {
    QString html;
    for (const ReportedRun& run : runs) {
        const EndRecord& totals = run.log().totals;
        html += element("h3", fmt::format("{}: {} of {} skipped", runLabel(run), totals.skippedSteps,
                                          counted(totals.steps, "step")));
        if (!totals.reason.empty()) html += element("p", "It failed. " + totals.reason, "verdict unsafe");
        TextTable table{{"Cause", "Layer", "Pass", "Skips", "Last at", "The first of them"}};
        for (const auto& [first, count, lastStep] : run.skips) {
            table.push_back({first.finding ? titleOf(first.finding->kind) : "", first.layer, first.passName(),
                             std::to_string(count), std::to_string(lastStep), first.message});
        }
        if (!run.skips.empty()) html += tableHtml(table);
        for (const ReportedRun::RepeatedEvent& finding : run.findings)
            html += element("p", finding.first.message, "note");
    }
    return html;
}

/// Returns a table of the machines. Runs with the same environment share a column.
QString environmentHtml(const std::vector<ReportedRun>& runs) {
    std::map<std::map<std::string, std::string>, std::vector<std::string>> machines;
    std::set<std::string> keys;
    for (const ReportedRun& run : runs) {
        const Value machine = within(runLabel(run), [&] { return parseJson(run.machine); });
        std::map<std::string, std::string> facts{{"back end", run.log().info.backend},
                                                 {"arithmetic", run.log().info.arithmetic.describe()}};
        for (const auto& [key, cursor] : JsonCursor(machine).members())
            facts[key] = cursor.value().is<std::string>() ? cursor.string() : cursor.value().describe();
        for (const auto& fact : facts) keys.insert(fact.first);
        machines[facts].push_back(std::to_string(run.log().info.id));
    }
    TextTable table{{""}};
    for (const auto& [facts, ids] : machines) table[0].push_back((ids.size() == 1 ? "Run " : "Runs ") + shortList(ids));
    for (const std::string& key : keys) {
        table.push_back({key});
        for (const auto& [facts, ids] : machines) table.back().push_back(facts.contains(key) ? facts.at(key) : "-");
    }
    return tableHtml(table);
}

QString reproductionHtml(const std::vector<ReportedRun>& runs) {
    QString html;
    for (const ReportedRun& run : runs) {
        const RunLog& log = run.log();
        if (log.info.isWatched()) continue;
        const std::string file = fmt::format("run-{}.mantissa", log.info.id);
        html += element("h3", fmt::format("{}, started {}", runLabel(run), log.info.started));
        if (run.launch && !run.launch->command.empty())
            html += element("p", fmt::format("As it was typed{}{}:", run.launch->folder.empty() ? "" : ", in ",
                                             run.launch->folder)) +
                    element("pre", run.launch->command);
        html += QString("<p>From its project, <a download='%1' href='data:application/json;base64,%2'>%1</a>:</p>")
                    .arg(qs(file), QString::fromLatin1(QByteArray::fromStdString(run.project).toBase64()));
        html += element("pre", within(runLabel(run), [&] { return commandToRepeat(run, file); }));
        const LaunchSettings launch = run.launch.value_or(LaunchSettings{});
        for (const std::string& caveat : launch.caveats)
            html += element("p", "That differs from this run " + caveat, "verdict unsafe");
    }
    if (html.isEmpty()) return html;
    return element("p",
                   "With the same data, build and kind of machine, these give the same bits. Each project is part of "
                   "this page. "
                   "Save it beside its data, unless it names that by a full path.",
                   "faint") +
           html;
}

}  // namespace

std::string htmlReport(const std::vector<ReportedRun>& runs) {
    std::vector<ComparedRun> compared(runs.size());
    std::ranges::transform(runs, compared.begin(), &ReportedRun::compared);
    const Comparison comparison(std::move(compared));
    return page(
        reportTitle(runs).toStdString(),
        element("p", fmt::format("{}{}", counted(std::ssize(runs), "run"), ", reported by Mantissa " MANTISSA_VERSION),
                "faint") +
            section("Verdict", verdictHtml(comparison)) + section("Notes", notesHtml(runs)) +
            section("Plots", plotsHtml(runs)) + section("Policies", policiesHtml(runs, comparison)) +
            section("Skips and their causes", causesHtml(runs)) + section("Environment", environmentHtml(runs)) +
            section("Commands that reproduce each run", reproductionHtml(runs)));
}

}  // namespace mantissa
