#include "app/cli/commands/commands.h"
#include "app/cli/options/resume_options.h"
#include "app/cli/run_training.h"

namespace mantissa::cli {
namespace {

struct ForkOptions {
    ResumeOptions resume;
    PolicyOptions policy;
    UpdateOptions update;
    LengthOptions length;
    ChangeOptions changes;

    void declare(ArgumentParser& parser) {
        resume.declare(parser);
        policy.declare(parser);
        update.declare(parser).help("nearest, stochastic or kahan");
        length.declare(parser);
        changes.declare(parser);
    }
};

int runFork(const ForkOptions& options) {
    return withMpiJob([&](MpiJob* mpi) {
        const ResumeOptions& resume = options.resume;
        TrainingRequest request = requestToFork(resume.run.store.path(), resume.run.reference, resume.backend, mpi);
        resume.applyTo(request);
        options.length.applyTo(request.project.training);
        const int64_t step = request.resumeFrom->step();
        const Policies before = request.resumeFrom->checkpoints.front().policies;
        Policies policies = before;
        options.policy.applyTo(policies, request.project.graph);
        options.update.applyTo(policies);
        setForkPolicies(request, policies);
        options.changes.addTo(request.changes, request.project, step);
        // If a change takes effect from the fork's first step, the fork is named after that policy, as with --policy.
        const Policy first = policiesPlannedAfter(step, request.changes, 0, before).global;
        if (first != before.global) request.project.variants.front().name = first.name();
        return runTraining(request, resume.save, resume.verdict.parse(), resume.json);
    });
}

}  // namespace

Command forkCommand() {
    return makeCommand("fork", "Begin a new run from a run's backup, under another policy or for longer", runFork);
}

}  // namespace mantissa::cli
