// Replicas side by side, under central storage, and as the workers of mpirun.

#include <csignal>

#include "engine/backends/gpu/gpu_backend.h"
#include "engine/io/array_files.h"
#include "engine/io/project/project_file.h"
#include "engine/runs/store/store.h"
#include "engine/support/installation.h"
#include "tests/support/experiments.h"
#include "tests/support/on_every_backend.h"
#include "tests/support/program.h"
#include "tests/support/suites.h"

using namespace mantissa;
using namespace mantissa::testing;

namespace {

const QStringList kTwoRanks{"mpirun",
                            "--allow-run-as-root",
                            "--oversubscribe",
                            "-x",
                            "ASAN_OPTIONS=detect_leaks=0",  // Open MPI leaks, from modules that it has unloaded.
                            "--mca",
                            "btl",
                            "self,tcp",
                            "--mca",
                            "btl_tcp_if_include",
                            "lo",
                            "--mca",
                            "mpi_yield_when_idle",
                            "1",
                            "-n",
                            "2"};

struct Devices {
    std::unique_ptr<Backend> first;
    std::unique_ptr<ReplicaGroup> group;

    Devices(const std::string& kind, int replicas) {
        std::vector<std::unique_ptr<Backend>> others;
        const auto make = [&] { return kind.ends_with("gpus") ? makeGpuEmulator() : makeCpuBackend({.threads = 1}); };
        first = make();
        for (int i = 1; i < replicas && kind != "turns"; ++i) others.push_back(make());
        group = std::make_unique<ReplicaGroup>(std::move(others));
        if (kind != "connected gpus") return;
        group->connectDevices(*first);
        if (group->communicatorOf(0) == nullptr) throw std::logic_error("the devices did not connect");
    }
};

constexpr std::array kKinds{"turns", "cores", "gpus", "connected gpus"};

double maxDifference(const std::vector<NamedArray>& first, const std::vector<NamedArray>& second) {
    double largest = first.empty() || first.size() != second.size() ? INFINITY : 0;
    for (size_t i = 0; i < std::min(first.size(), second.size()); ++i) {
        for (int64_t e = 0; e < first[i].array.size(); ++e) {
            const double difference = std::abs(first[i].array.at(e) - second[i].array.at(e));
            if (!(difference <= largest)) largest = std::isnan(difference) ? INFINITY : difference;
        }
    }
    return largest;
}

/// A model without batch statistics. Its batches of 31 and 7 rows do not divide evenly between replicas.
ToyProblem plainProblem(bool stateful) {
    ToyProblem problem = classification(
        chain({5, 3}, {{"lstm", "LSTM", {{"units", 6}, {"stateful", stateful}, {"kernel_regularizer", "l2"}}},
                       {"drop", "Dropout", {{"rate", 0.2}}},
                       {"head", "Dense", {{"units", 3}, {"activity_regularizer", "l1"}}}}),
        {5, 3}, 3, 100);
    problem.project.training.optimizer = {"SGD", {{"learning_rate", 0.1}, {"momentum", 0.9}}};
    problem.project.training.batchSize = 31;
    problem.project.training.steps = stateful ? 4 : 9;
    problem.project.variants = {{"fp32"}};
    return problem;
}

/// The first rows are mostly padding, so their replica's mean must count for little.
ToyProblem maskedProblem() {
    constexpr int64_t kRows = 7, kSteps = 8;
    ToyProblem problem = plainProblem(false);
    problem.project.graph =
        chain({kSteps},
              {{"embed",
                "Embedding",
                {{"input_dim", 5}, {"output_dim", 4}, {"mask_zero", true}, {"embeddings_regularizer", "l2"}}},
               {"head", "Dense", {{"units", 3}}}},
              "int32");
    std::vector<int32_t> ids(kRows * kSteps), labels(ids.size());
    for (int i = 0; i < kRows * kSteps; ++i) {
        ids[i] = i % kSteps < i / kSteps ? 1 + i % 4 : 0;
        labels[i] = i / kSteps % 3;
    }
    const Batch all{kRows, {{"x", {{kRows, kSteps}, ids}}}, {{"head", {{kRows, kSteps}, labels}}}};
    problem.rows = {all, all};
    problem.project.training.shuffle = false;
    return problem;
}

/// Its losses each need a sum over the whole batch.
ToyProblem weightedProblem() {
    ToyProblem problem = maskedProblem();
    std::vector<OutputLoss>& losses = problem.project.training.losses;
    losses.push_back(losses.front());
    losses.front().loss.config["reduction"] = "mean_with_sample_weight";
    losses.back().loss.config["ignore_class"] = 1;
    for (Batch* rows : {&problem.rows.training, &problem.rows.validation})
        rows->sampleWeights["head"] = randomArray({rows->rows}, 1, 0, 2);
    return problem;
}

}  // namespace

class ReplicasTest : public QObject {
    Q_OBJECT

    std::unique_ptr<TempDir> folder_;

    Store store() const { return {*folder_ / "runs.sqlite", Store::Access::Existing}; }

    void save(ToyProblem problem) const {
        saveNpz(*folder_ / "data.npz",
                {{"x", problem.rows.training.inputs.at("x")}, {"y", problem.rows.training.targets.begin()->second}});
        problem.project.data = {*folder_ / "data.npz"};
        saveProject(problem.project, *folder_ / "p.mantissa");
    }

    std::vector<NamedArray> trained(const QStringList& options, const QStringList& launcher = {}) const {
        std::filesystem::remove(*folder_ / "w.npz");
        ProgramRun program(*folder_, QStringList{"train", "p.mantissa", "--json", "--save", "w.npz"} + options,
                           launcher);
        if (program.finish() == 0) return loadNpz(*folder_ / "w.npz");
        qWarning("%s", qPrintable(program.errors));
        return {};
    }

    static bool hasMpi() { return std::filesystem::exists(plugInPath("libmantissa_mpi.so")); }

private Q_SLOTS:
    void init() {
        folder_ = std::make_unique<TempDir>();
        if (QByteArray(QTest::currentTestFunction()).contains("Rank") && !hasMpi())
            QSKIP("the MPI plug-in is not built");
    }

    void replicasMatchOneWhereverTheyRun() {
        for (const ToyProblem& problem :
             {plainProblem(false), plainProblem(true), maskedProblem(), weightedProblem()}) {
            const TrainingResult alone = trainOn(problem);
            for (const std::string kind : kKinds) {
                for (const auto& [replicas, strategy] :
                     {std::pair{2, Strategy::Mirrored}, {3, Strategy::CentralStorage}}) {
                    ToyProblem shared = problem;
                    std::tie(shared.project.training.replicas, shared.project.training.strategy) =
                        std::pair(replicas, strategy);
                    const Devices devices(kind, replicas);
                    const TrainingResult together = trainOn(shared, {.stepsPerExecution = replicas - 1,
                                                                     .backend = devices.first.get(),
                                                                     .group = devices.group.get()});
                    const RunLog &one = alone.runs[0], &several = together.runs[0];
                    QCOMPARE(several.totals.status, RunStatus::Finished);
                    VERIFY_NEAR(maxDifference(together.weights[0], alone.weights[0]), 0, 1e-6);
                    for (size_t i = 0; i < one.steps.size(); ++i)
                        VERIFY_NEAR(several.steps[i].loss, one.steps[i].loss, 1e-6);
                    for (const size_t i : {0, 1})
                        VERIFY_NEAR(several.validations.back().metrics[i].value,
                                    one.validations.back().metrics[i].value, 1e-6);
                    QCOMPARE(several.predictions.own, one.predictions.own);
                }
            }
        }
    }

    void anOverflowOnEitherReplicaSkipsTheStepOnBoth() {
        Task task = linearTask(kSgd);
        task.replicas = 2;
        for (const std::string kind : kKinds) {
            const Devices devices(kind, 2);
            Arena arena(*devices.first);
            Trainer trainer(task, {"", {kMixedFloat16}, {.initial = 1024}}, LearningRate(1), startingAt({1}), arena,
                            devices.group.get());
            QVERIFY(trainer.step(withGradientsByRow({1, 200}), 1).cause &&
                    trainer.step(withGradientsByRow({200, 1}), 2).cause);
            QCOMPARE(trainer.scaler().scale(), 256.0);
            for (const size_t replica : {0, 1}) QCOMPARE(kernelOf(trainer, replica), std::vector{1.0});
            QVERIFY(!trainer.step(withGradientsByRow({200, 200}), 3).cause);
            for (const size_t replica : {0, 1}) QCOMPARE(kernelOf(trainer, replica), std::vector{-199.0});
        }
    }

    void aTinyUpdateAndWeightsFromAnotherPolicyHoldOnTwoReplicas() {
        Task task = linearTask(kSgd);
        task.replicas = 2;
        for (const std::string kind : kKinds) {
            const Devices devices(kind, 2);
            Arena arena(*devices.first);
            const auto trainerUnder = [&](const char* policy) {
                return Trainer(task, {"", {Policy::parse(policy)}, kUnscaled}, LearningRate(0x1p-14), startingAt({1}),
                               arena, devices.group.get());
            };
            Trainer mixed = trainerUnder("mixed_float16");
            mixed.step(withGradientsByRow({1, 1}), 1);
            for (const auto& [policy, weight] : {std::pair{"mixed_float16", 1 - 0x1p-13},
                                                 {"mixed_bfloat16", 1 - 0x1p-13},
                                                 {"float32", 1 - 0x1p-13},
                                                 {"float16", 1.0}}) {
                Trainer loaded = trainerUnder(policy);
                loaded.restore(mixed.snapshot());
                loaded.step(withGradientsByRow({1, 1}), 2);
                for (const size_t replica : {0, 1}) QCOMPARE(kernelOf(loaded, replica), std::vector{weight});
            }
        }
    }

    void centralStorageKeepsOneSetOfSlotsAndRefusesMixedPolicies() {
        Task task = linearTask({.batchesPerUpdate = 2});
        const auto cpu = makeCpuBackend();
        Arena arena(*cpu);
        const auto trainerUnder = [&](const Policies& policies) {
            return Trainer(task, {"", policies}, LearningRate(0.25), startingAt({1}), arena);
        };
        Trainer alone = trainerUnder({Policy::parse("bfloat16")});
        std::tie(task.replicas, task.strategy) = std::pair(2, Strategy::CentralStorage);
        Trainer central = trainerUnder({Policy::parse("bfloat16")});
        for (int step = 1; step <= 4; ++step) {
            for (Trainer* trainer : {&alone, &central}) trainer->step(withGradientsByRow({1.0 * step, 3}), step);
            central.restore(central.snapshot());
        }
        QVERIFY(kernelOf(central, 1) == kernelOf(alone) && kernelOf(alone).front() < 0.6);
        QVERIFY(central.runner(0).state().contains("out/kernel/velocity") &&
                !central.runner(1).state().contains("out/kernel/velocity"));
        VERIFY_CONTAINS(refusalOf([&] { trainerUnder({kMixedFloat16}); }),
                        QRegularExpression("'mixed_float16'.*mirrored"));
        VERIFY_CONTAINS(refusalOf([&] { central.setPolicies({{}, {{"out", kMixedBfloat16}}}); }), "'mixed_bfloat16'");
    }

    void theQueueIsTunedWithinItsLimits() {
        const auto valuesUnder = [](int64_t initial, const std::function<double(int64_t)>& millisecondsAt) {
            QueueTuner tuner(initial, 64);
            std::vector<int64_t> values{initial};
            for (int step = 0; step < 30'000; ++step) {
                tuner.noteStep(millisecondsAt(tuner.value()));
                if (tuner.value() != values.back()) values.push_back(tuner.value());
            }
            return values;
        };
        QCOMPARE(
            std::ranges::max(valuesUnder(4, [](int64_t value) { return 0.01 + 9.0 / static_cast<double>(value); })),
            64);
        const auto nearTwelve =
            valuesUnder(4, [](int64_t value) { return 1 + std::abs(std::log2(static_cast<double>(value) / 12)); });
        QVERIFY(std::ranges::all_of(std::span(nearTwelve).last(10),
                                    [](int64_t value) { return value >= 4 && value <= 28; }));
        // The step after 1 would reach 0, so the tuner starts again from its initial value.
        const auto falling = valuesUnder(4, [](int64_t value) { return static_cast<double>(value); });
        QVERIFY(std::ranges::min(falling) == 1 && *std::next(std::ranges::find(falling, 1)) == 4);
        QVERIFY(std::ranges::max(
                    valuesUnder(1, [](int64_t value) { return 100 + 900 / static_cast<double>(value); })) <= 2);
    }

    void tuningTheQueueChangesNoResult() {
        ToyProblem problem = plainProblem(false);
        problem.project.variants = {{"fp16", {kMixedFloat16}, {.initial = 0x1p20, .growthInterval = 20}}};
        problem.project.training.steps = 1500;
        problem.project.training.probeEvery = 100;
        const TrainingResult one = trainOn(problem),
                             tuned = trainOn(problem, {.stepsPerExecution = kTunedStepsPerExecution});
        QVERIFY(one.runs[0].totals.skippedSteps > 10 && one.lines == tuned.lines && one.weights == tuned.weights);
    }

    void twoRanksMatchOneProcess() {
        for (const ToyProblem& problem : {plainProblem(true), maskedProblem()}) {
            save(problem);
            const std::vector<NamedArray> alone = trained({});
            VERIFY_NEAR(maxDifference(trained({}, kTwoRanks), alone), 0, 1e-6);
            const RunLog one = store().load(store().find("last") - 1), two = store().load(store().find("last"));
            VERIFY_NEAR(two.steps.back().loss, one.steps.back().loss, 1e-6);
            QCOMPARE(two.steps.back().divergence, 0.0);
        }
        VERIFY_NEAR(maxDifference(trained({"--replicas", "2"}, kTwoRanks), trained({})), 0, 1e-6);
        QCOMPARE(store().list().size(), 6U);
    }

    void ranksShareAnOverflowAndAverageInTheComputeFormatWithoutOne() {
        // The second rank's first scaled gradient is 80,000. At half that scale, the next two are 40,000 and 40,032.
        const Task task = linearTask(kSgd);
        ToyProblem problem{{.graph = task.graph,
                            .weights = std::make_shared<const Weights>(startingAt({0})),
                            .training = {.optimizer = {"SGD", {{"learning_rate", 0x1p-10}}},
                                         .losses = {{"out", {"MeanAbsoluteError"}}},
                                         .batchSize = 2,
                                         .shuffle = false},
                            .variants = {{"fp16", {kMixedFloat16}, {.initial = 16}}}},
                           {withGradientsByRow({1, 5000, 5000, 5004}), {}}};
        save(problem);
        // In float16 the mean of 40,000 and 40,032 is a tie, which goes to the first.
        for (const auto& [transport, mean] : {std::pair{"float32", 5002.0}, {"compute", 5000.0}}) {
            const std::vector<NamedArray> weights = trained({"--gradient-transport", transport}, kTwoRanks);
            QCOMPARE(weights.at(0).array.at(0), -mean * 0x1p-10);
            const RunLog run = store().load(store().find("last"));
            QVERIFY(run.steps[0].skipped && !run.steps[1].skipped && run.steps[1].lossScale == 8);
            const auto skip = std::ranges::find(run.events, 1, &EventRecord::step);
            VERIFY_CONTAINS(QString::fromStdString(skip->message), "in out reached 80,000 at scale 16");
            QCOMPARE(skip->finding.value_or(Finding{}).value, 80'000.0);
        }
    }

    void killingARankEndsTheJobAndItResumes() {
        ToyProblem problem = plainProblem(true);
        problem.project.variants = {{"fp16", {kMixedFloat16}, {.initial = 0x1p20, .growthInterval = 20}}};
        problem.project.training.steps = 1'000'000;
        problem.project.training.probeEvery = 50;
        save(problem);
        const auto rankOf = [](const ProgramRun& job, int rank) {
            const qint64 launcher = job.process.processId();
            return QString::fromStdString(contentsOf(fmt::format("/proc/{}/task/{}/children", launcher, launcher)))
                .split(' ')
                .at(rank)
                .toInt();
        };
        ProgramRun killed(*folder_,
                          {"train", "p.mantissa", "--json", "--backup-every", "5", "--gradient-transport", "compute"},
                          kTwoRanks);
        QVERIFY(killed.awaitLines(5));
        QTRY_VERIFY(store().summary(1).checkpointStep > 0);
        QCOMPARE(store().summary(1).totals.status, RunStatus::Running);
        kill(rankOf(killed, 1), SIGKILL);
        QVERIFY(killed.finish() != 0);
        QTRY_COMPARE(store().summary(1).totals.status, RunStatus::Interrupted);

        ProgramRun resumed(*folder_, {"resume", "1", "--json", "--save", "resumed.npz"}, kTwoRanks);
        QVERIFY(resumed.awaitLines(30));
        kill(rankOf(resumed, 1), SIGTERM);  // Stopping one rank stops them all.
        resumed.finish();
        const RunLog stopped = store().summary(1);
        QVERIFY(stopped.totals.status == RunStatus::Stopped && stopped.checkpointStep == stopped.totals.steps);
        const auto unbroken =
            trained({"--steps", QString::number(stopped.totals.steps), "--gradient-transport", "compute"}, kTwoRanks);
        QVERIFY(loadNpz(*folder_ / "resumed.npz") == unbroken);
        QCOMPARE(exportedLog(*folder_, "1"), exportedLog(*folder_, "2"));
    }

    void ranksGiveOneMessageForBadInput() {
        save(plainProblem(false));
        for (const auto& [arguments, cause] :
             {std::pair{QStringList{"train", "p.mantissa", "--strategy", "central-storage"}, "multi-worker"},
              {{"resume", "1"}, "no such file"}}) {
            ProgramRun program(*folder_, arguments, kTwoRanks);
            QCOMPARE(program.finish(), 2);
            QCOMPARE(program.errors.count(cause), 1);
        }
    }

    void ranksOnDifferentBackEndsAreRefused() {
        save(plainProblem(false));
        const char* script = R"(exec "$@" --backend $([ $OMPI_COMM_WORLD_RANK = 0 ] && echo cpu || echo reference))";
        ProgramRun program(*folder_, {"train", "p.mantissa"}, kTwoRanks + QStringList{"sh", "-c", script, "sh"});
        QCOMPARE(program.finish(), 2);
        QCOMPARE(program.errors.count("rank 1 has the back end 'reference', but rank 0 has 'cpu'"), 1);
    }
};

REGISTER_TEST_CLASS(ReplicasTest)
#include "replicas_test.moc"
