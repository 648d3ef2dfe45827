#include "app/cli/train_reporter.h"

#include <unistd.h>

#include <cmath>
#include <iomanip>
#include <iostream>

#include "app/cli/print_text.h"
#include "engine/diagnostics/verdict/verdict_message.h"
#include "engine/project/framework_notes.h"
#include "engine/runs/explain_run.h"
#include "engine/runs/exports/json_fields.h"

namespace mantissa::cli {
namespace {

constexpr const char* kClearLine = "\r\033[K";

/// Returns false under mpirun, which gives each rank a pseudo-terminal even if its own output goes to a file.
bool printsToATerminal() {
    return isatty(STDOUT_FILENO) != 0 && std::getenv("OMPI_COMM_WORLD_SIZE") == nullptr;
}

std::string describeMetric(double value) {
    return std::isnan(value) ? "nan" : describeQuantity(value);  // A NaN's sign means nothing.
}

std::string describeValidation(const ValidationRecord& validation) {
    std::vector<std::string> parts;
    for (const Metric& metric : validation.metrics) {
        parts.push_back(fmt::format("{} {}", metric.name(), describeMetric(metric.value)));
        if (metric.twin) parts.back() += fmt::format(" (float32 twin {})", describeMetric(*metric.twin));
    }
    return fmt::format("Step {}: {}.", validation.step, joined(parts));
}

}  // namespace

TrainReporter::TrainReporter(std::vector<RunLog> runs, bool json, int64_t firstStep)
    : runs_(std::move(runs)),
      json_(json),
      firstStep_(firstStep),
      stepsBefore_(runs_.front().totals.steps),
      showsBar_(!json && printsToATerminal()) {
    for (const RunLog& run : runs_) {
        const RunInfo& info = run.info;
        printLine(run, fmt::format("Run {}: {} under {}, {} on {} ({}){}.", info.id, info.title, info.describePolicy(),
                                   counted(info.plannedSteps, "step"), info.backend, info.arithmetic.describe(),
                                   stepsBefore_ > 0 ? fmt::format(", going on after step {}", stepsBefore_) : ""));
    }
}

void TrainReporter::printLine(const RunLog& run, const std::string& text) {
    if (json_) return;
    std::cout << (showsBar_ ? kClearLine : "");
    printParagraph(runs_.size() > 1 ? fmt::format("[{}] {}", run.info.variant, text) : text);
    std::cout.flush();
}

void TrainReporter::printEvent(const RunLog& run, const EventRecord& event) {
    constexpr int64_t kSkipsPrinted = 3;
    const bool isSkip = event.type == EventType::Skip && event.finding;
    const int64_t count = isSkip ? ++skips_[{run.info.id, event.finding->kind, event.layer}] : 0;
    if (count <= kSkipsPrinted) printLine(run, event.message);
    if (count == kSkipsPrinted + 1) printLine(run, "Further skips with that cause are recorded, but not printed.");
}

void TrainReporter::report(const Record& record) {
    RunLog& run = runs_[record.variant];
    const auto* const step = std::get_if<StepRecord>(&record.body);
    if (std::holds_alternative<ProbeRecord>(record.body) || (step != nullptr && step->step < firstStep_)) return;
    if (step == nullptr) {
        run.append(record);
        const auto* const validation = std::get_if<ValidationRecord>(&record.body);
        if (validation != nullptr && validation->step >= firstStep_) printLine(run, describeValidation(*validation));
        const auto* const event = std::get_if<EventRecord>(&record.body);
        if (event == nullptr) return;
        const bool isNewFix = event->isFix() && !record.isReplayed;
        if (event->step < firstStep_ && !isNewFix) return;
        printEvent(run, *event);
        const bool isNotice =
            isNewFix || (event->step == stepsBefore_ && event->type == EventType::Notice && record.variant == 0);
        if (json_ && isNotice) std::cerr << "mantissa: " << event->message << '\n';
    } else if (json_) {
        JsonFields fields = stepFields(*step);
        fields.emplace_back("planned_steps", run.info.plannedSteps);
        if (runs_.size() > 1) fields.emplace(fields.begin(), "run", run.info.id);
        std::cout << jsonLine(fields) << '\n' << std::flush;
    } else if (showsBar_) {
        showProgress(run, *step);
    }
}

void TrainReporter::showProgress(const RunLog& run, const StepRecord& step) {
    constexpr int64_t kCells = 20;
    const auto now = std::chrono::steady_clock::now();
    if (now - lastShown_ < std::chrono::milliseconds(100)) return;
    lastShown_ = now;
    const int64_t total = run.info.plannedSteps, filled = kCells * step.step / total;
    const auto left = std::chrono::duration_cast<std::chrono::seconds>((now - started_) / (step.step - stepsBefore_) *
                                                                       (total - step.step));
    std::cout << kClearLine << '[' << std::string(filled, '#') << std::string(kCells - filled, '.') << "] " << step.step
              << '/' << total << "  loss " << std::setprecision(4) << step.loss << "  " << left.count() << " s left"
              << std::flush;
}

void TrainReporter::printSummary() {
    for (const RunLog& run : runs_) {
        if (json_) std::cout << jsonLine(summaryFields(run)) << '\n';
        printLine(run, fmt::format("Run {} {} after {}, {} skipped, at {} ms a step.", run.info.id,
                                   kRunStatuses.of(run.totals.status), counted(run.totals.steps, "step"),
                                   run.totals.skippedSteps, describeMagnitude(run.totals.stepMilliseconds)));
        const Evidence evidence = evidenceOf(run);
        if (const std::string divergence = describeDivergence(evidence); !divergence.empty())
            printLine(run, divergence);
        const Verdict verdict = judge(evidence);
        printLine(run, verdict.message);
        if (verdict.seedsNeeded > 0)
            printLine(run, fmt::format("For those, put `mantissa sweep --seeds {}` in place of `mantissa train`.",
                                       verdict.seedsNeeded));
        if (run.totals.status == RunStatus::Stopped)
            printLine(run, fmt::format("To go on, run `mantissa resume {}`.", run.info.id));
        if (verdict.safety != Safety::Safe && explain(run).cause)
            printLine(run, fmt::format("For causes and fixes, see `mantissa explain {}`.", run.info.id));
    }
}

}  // namespace mantissa::cli
