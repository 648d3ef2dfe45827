// Measures how long the window takes to open a long run, and to redraw its plots. Usage: long_run STORE [STEPS]
// The store is made if it is missing, and is left for timing exports.

#include <QElapsedTimer>

#include "bench/window_bench.h"
#include "engine/io/project/project_json.h"
#include "engine/numerics/random.h"

namespace {

using namespace mantissa;

/// Writes one run with a twin, a skip every 2,000 steps, and a validation every 500.
void makeStore(const Path& path, int64_t steps) {
    Store store(path, Store::Access::CreateIfMissing);
    RunInfo info{.title = "Long",
                 .variant = "float16",
                 .policy = {kMixedFloat16},
                 .scaling = LossScaleMode::Dynamic,
                 .hasTwin = true,
                 .plannedSteps = steps};
    store.begin(info, projectJson(exampleProjects().front(), {}), "{}");
    std::vector<Record> records;
    for (int64_t step = 1; step <= steps; ++step) {
        const double loss = std::pow(step, -0.2) * (1 + RandomKey().with(step).uniform());
        const bool skipped = step % 2000 == 0;
        records.push_back({0, StepRecord{step, loss, skipped ? 0x1p17 : 0x1p16, 1e-3, skipped, 0.99 * loss,
                                         std::sqrt(step) / 1e3, 1.5}});
        if (skipped)
            records.push_back({0, EventRecord{EventType::Skip, step, fmt::format("Step {} skipped.", step), "dense",
                                              StepPass::Backward, Finding{FindingKind::ScaleProbing}}});
        const Metric validationLoss{MetricKind::Loss, loss, loss};
        if (step % 500 == 0) records.emplace_back().body = ValidationRecord{step, {validationLoss}};
        if (step % 10'000 == 0) store.append({info.id}, std::exchange(records, {}));
    }
    records.push_back({0, EndRecord{RunStatus::Finished}});
    store.append({info.id}, records);
}

/// Each plot is panned a little before each redraw, so that nothing cached can be reused.
std::vector<double> redrawTimes(const TrainPage& page) {
    std::vector<double> times;
    for (StepPlot* plot : page.findChildren<StepPlot*>()) {
        const auto [first, last] = plot->stepRange();
        for (int move = 1; move <= 50 && plot->isVisible(); ++move) {
            QElapsedTimer clock;
            clock.start();
            plot->setStepRange(first + move * (last - first) / 500, last);
            plot->redraw();
            QCoreApplication::sendPostedEvents(plot->window(), QEvent::UpdateRequest);
            times.push_back(static_cast<double>(clock.nsecsElapsed()) / 1e6);
        }
    }
    return times;
}

}  // namespace

int main(int argc, char** argv) {
    return runWindowBench(argc, argv, [&](MainWindow& window) {
        if (argc < 2) refuse("name a store.");
        if (!std::filesystem::exists(argv[1])) makeStore(argv[1], argc > 2 ? std::stoll(argv[2]) : 1'000'000);
        const auto* const page = window.findChild<TrainPage*>();
        auto* const show = window.findChild<QPushButton*>("showRuns");
        const auto isDrawn = [&] {
            const auto isDue = [](const StepPlot* plot) { return plot->isVisible() && plot->needsRedraw(); };
            return !page->runs().empty() && std::ranges::none_of(page->findChildren<StepPlot*>(), isDue);
        };
        std::vector<double> times;
        for (int round = 0; round < 5; ++round) {
            window.openRuns(argv[1]);
            QTest::qWait(500);
            QElapsedTimer clock;
            clock.start();
            QTest::mouseClick(show, Qt::LeftButton);
            if (!QTest::qWaitFor(isDrawn, 60'000)) refuse("the run did not open.");
            times.push_back(static_cast<double>(clock.elapsed()));
        }
        reportTimes("idle", "from the click until every plot is drawn", times);
        reportTimes("idle", "redrawing a plot", redrawTimes(*page));
    });
}
