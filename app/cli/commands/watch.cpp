#include <cerrno>
#include <csignal>
#include <iostream>

#include "app/cli/commands/commands.h"
#include "app/cli/options/common_options.h"
#include "app/cli/options/store_options.h"
#include "app/cli/options/verdict_options.h"
#include "app/cli/print_text.h"
#include "app/cli/signals.h"
#include "app/jobs/follow_job_log.h"
#include "engine/runs/exports/json_fields.h"
#include "engine/runs/run_verdict.h"

namespace mantissa::cli {
namespace {

struct WatchOptions {
    std::string log, job;
    bool follow = false, json = false;
    int process = 0;
    StoreOptions store;
    VerdictOptions verdict;

    void declare(ArgumentParser& parser) {
        parser.positional("LOG", &log, "The file that mantissa.watch wrote. Of several ranks, name rank 0's")
            .required();
        parser.flag("--follow", &follow, "Go on reading as the file grows, until the job ends or Ctrl+C");
        parser.integer("--pid", &process, 1, INT32_MAX, "Also stop following when this process has gone")
            .needs("--follow");
        parser.option("--job", "ID", &job, "Read only this one of the file's jobs");
        store.declare(parser);
        verdict.declare(parser);
        declareJson(parser, json);
    }
};

int runWatch(const WatchOptions& options) {
    const VerdictRule rule = options.verdict.parse();
    FollowRequest request{options.log, options.store.path(), options.job};
    if (options.follow) {
        request.mayGrow = [&, cancelled = cancelOnSignals()] {
            return !cancelled() && (options.process == 0 || kill(options.process, 0) == 0 || errno != ESRCH);
        };
    }
    if (!options.json)
        request.onEvent = [](const EventRecord& event) { std::cout << event.message << '\n' << std::flush; };
    const std::vector<int64_t> ids = followJobLog(request);
    if (ids.empty()) refuse("{}: it holds no job{}.", options.log, options.job.empty() ? "" : " with that id");

    Store store(request.store, Store::Access::Existing);
    Safety worst = Safety::Safe;
    for (const int64_t id : ids) {
        const RunLog run = store.summary(id);
        const Verdict verdict = verdictOn(run, rule.tolerance);
        worst = std::max(worst, verdict.safety);
        if (options.json) {
            std::cout << jsonLine(summaryFields(run, rule.tolerance)) << '\n';
        } else {
            printParagraph(fmt::format("Run {}, {} under {}: {} after {}, {} skipped.\n{}", id, run.info.title,
                                       run.info.describePolicy(), kRunStatuses.of(run.totals.status),
                                       counted(run.totals.steps, "step"), run.totals.skippedSteps, verdict.message));
        }
    }
    return rule.exitStatus(worst);
}

}  // namespace

Command watchCommand() {
    return makeCommand("watch", "Read or follow the log of a PyTorch or Keras job, and record it as a run", runWatch);
}

}  // namespace mantissa::cli
