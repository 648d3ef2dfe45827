// Runs that are stopped, killed, resumed and forked.

#include <csignal>
#include <random>
#include <thread>

#include "engine/io/array_files.h"
#include "engine/io/project/project_file.h"
#include "engine/runs/store/serialization.h"
#include "engine/runs/store/store.h"
#include "tests/support/experiments.h"
#include "tests/support/program.h"
#include "tests/support/suites.h"

using namespace mantissa;
using namespace mantissa::testing;

namespace {

/// Packs and unpacks the checkpoints, as a trip through the store would.
std::vector<Checkpoint> repacked(const Checkpoints& checkpoints) {
    std::vector<Checkpoint> all;
    for (const auto& entry : checkpoints) {
        const SerializedCheckpoint packed = serializeCheckpoint(*entry.second);
        std::string bytes;
        for (const Array::Values* const tensor : packed.tensors) bytes += rawBytesOf({{}, *tensor});
        all.push_back(deserializeCheckpoint(packed.metadata, bytes));
    }
    return all;
}

Graph augmentedGraph() {
    return chain({6, 6, 1}, {{"flip", "RandomFlip"},
                             {"turn", "RandomRotation", {{"factor", 0.05}}},
                             {"conv", "Conv2D", {{"filters", 4}, {"kernel_size", 3}}},
                             {"norm", "BatchNormalization"},
                             {"flat", "Flatten"},
                             {"drop", "Dropout", {{"rate", 0.2}}},
                             {"head", "Dense", {{"units", 3}}}});
}

std::map<std::string, ToyProblem> problems() {
    ToyProblem images = classification(augmentedGraph(), {6, 6, 1}, 1, 100);
    images.project.variants = {{"fp16", {kMixedFloat16}, {.initial = 0x1p19, .growthInterval = 2}},
                               {"kahan", {Policy::parse("bfloat16"), {}, UpdateMode::Kahan}},
                               {"chance", {Policy::parse("bfloat16+rounding:stochastic"), {}, UpdateMode::Stochastic}},
                               {"fp64", {Policy::parse("float64")}}};
    images.project.training.steps = 10;
    images.project.training.probeEvery = 3;
    images.project.training.warmupSteps = 4;
    ToyProblem accumulating = images;
    accumulating.project.variants.resize(1);
    accumulating.project.training.optimizer.config = {{"gradient_accumulation_steps", 3}, {"amsgrad", true}};
    ToyProblem stopping = accumulating;
    stopping.project.training.optimizer = {"RMSprop", {{"momentum", 0.5}}};
    stopping.project.training.steps = 40;
    stopping.project.training.earlyStopping = {
        {"monitor", "loss"}, {"min_delta", 9.0}, {"patience", 2}, {"restore_best_weights", true}};
    ToyProblem stateful = classification(
        chain({5, 3}, {{"lstm", "LSTM", {{"units", 6}, {"stateful", true}}}, {"head", "Dense", {{"units", 3}}}}),
        {5, 3}, 2, 100);
    stateful.project.training = images.project.training;
    stateful.project.training.replicas = 3;
    ToyProblem overflowing = twelveLayerProblem();
    overflowing.project.training.steps = 6;
    overflowing.project.training.probeEvery = 2;
    return {{"images", images},
            {"accumulating", accumulating},
            {"stopping", stopping},
            {"stateful", stateful},
            {"overflowing", overflowing}};
}

}  // namespace

class CheckpointTest : public QObject {
    Q_OBJECT

    std::unique_ptr<TempDir> folder_;
    Project project_;

    Path path(const char* name) const { return *folder_ / name; }
    Store store() const { return {path("runs.sqlite"), Store::Access::Existing}; }
    int run(const QStringList& arguments) const { return ProgramRun(*folder_, arguments).finish(); }
    static QStringList training(const QStringList& more) { return QStringList{"train", "p.mantissa", "--json"} + more; }

    QString refusal(const QStringList& arguments) const {
        ProgramRun program(*folder_, arguments);
        return program.finish() == 2 ? program.errors : "status " + QString::number(program.finish());
    }

    /// Starts run 1 with far more steps than it will get to take, and ends it with a signal.
    void trainUntil(int signal, const QStringList& more = {}) const {
        ProgramRun program(*folder_, training(QStringList{"--steps", "1000000"} + more));
        QVERIFY(program.awaitLines(20));
        kill(static_cast<pid_t>(program.process.processId()), signal);
        QCOMPARE(program.finish(), 1);
    }

private Q_SLOTS:
    void init() {
        folder_ = std::make_unique<TempDir>();
        project_ = smallProject(folder_->path());
        project_.graph = augmentedGraph();
        project_.training.probeEvery = 40;
        project_.variants = {{"fp16", {kMixedFloat16}, {.initial = 0x1p19, .growthInterval = 15}},
                             {"bf16", {kMixedBfloat16}}};
        saveProject(project_, path("p.mantissa"));
    }

    void everyCheckpointLeadsToTheSameBitsAndRecords() {
        for (const auto& [name, problem] : problems()) {
            TrainingOptions options{.checkpoints = CheckpointRule{.everySteps = 1}};
            options.changes[3].learningRate = 0.003;
            options.changes[5].policies[0] = {kMixedFloat16, {{"head", Policy::parse("bfloat16")}}, UpdateMode::Kahan};
            const TrainingResult unbroken = trainOn(problem, options);
            QVERIFY(unbroken.checkpoints.size() >= 6);
            for (const auto& [before, checkpoints] : unbroken.checkpoints) {
                if (!checkpoints.begin()->second->progress.active()) continue;
                options.resumed = repacked(checkpoints);
                options.stepsPerExecution = before % 3;
                const TrainingResult resumed = trainOn(problem, options);
                const std::string where = fmt::format("{} from step {}", name, options.resumed.front().step());
                QVERIFY2(resumed.weights == unbroken.weights, where.c_str());
                QVERIFY2(std::ranges::equal(resumed.lines, std::span(unbroken.lines).subspan(before)), where.c_str());
            }
        }
    }

    void aValidationThatAStopBrokeOffIsMadeOnResuming() {
        const ToyProblem problem = problems().at("images");
        const TrainingResult unbroken = trainOn(problem);
        for (const int64_t step : {4, 10}) {
            // The stop falls between the first variant's validation and the second's.
            const auto stop = [&](RunControl& control, const Record& record) {
                const auto* validation = std::get_if<ValidationRecord>(&record.body);
                if (validation != nullptr && validation->step == step) control.stop();
            };
            const TrainingResult stopped = trainOn(problem, {.watch = stop, .checkpoints = CheckpointRule{}});
            QCOMPARE(stopped.runs[1].totals.status, RunStatus::Stopped);
            ToyProblem rest = problem;
            if (step == 10) rest.project.variants.erase(rest.project.variants.begin());  // That one has finished.
            const TrainingResult resumed = trainOn(rest, {.resumed = repacked(stopped.checkpoints.back().second)});
            for (size_t i = 1; i <= resumed.runs.size(); ++i) {
                const auto last = [i](const TrainingResult& trained) { return trained.runs.end()[-i].validations; };
                QCOMPARE(last(stopped).size() + last(resumed).size(), last(unbroken).size());
                QCOMPARE(last(resumed).back().metrics[0].value, last(unbroken).back().metrics[0].value);
            }
        }
    }

    void theTimerMakesCheckpoints() {
        const ToyProblem problem = problems().at("accumulating");
        QCOMPARE(trainOn(problem, {.checkpoints = CheckpointRule{.everyMilliseconds = 1e9}}).checkpoints.size(), 1U);
        QCOMPARE(trainOn(problem, {.checkpoints = CheckpointRule{.everyMilliseconds = 0}})
                     .checkpoints.front()
                     .second.at(0)
                     ->step(),
                 1);
    }

    void aCheckpointThatDoesNotFitIsRefusedWithTheReason() {
        const ToyProblem problem = problems().at("accumulating");
        const Checkpoint good =
            repacked(trainOn(problem, {.checkpoints = CheckpointRule{.everySteps = 1}}).checkpoints.front().second)
                .front();
        const auto refusalAfter = [&](const std::function<void(Weights&)>& damage) {
            Checkpoint checkpoint = good;
            damage(checkpoint.trainer.state);
            return refusalOf([&] { trainOn(problem, {.resumed = {checkpoint}}); });
        };
        // No update has been made yet, but its slots are there.
        VERIFY_CONTAINS(refusalAfter([](Weights& state) { state.erase("head/bias/velocity_hat"); }),
                        "lacks 'head/bias/velocity_hat'");
        VERIFY_CONTAINS(refusalAfter([](Weights& state) { state["head/bias"] = arrayOf({2}, {1, 2}); }),
                        "'head/bias' is [2], but must be [3]");
        VERIFY_CONTAINS(refusalAfter([](Weights& state) { state["old/bias"] = arrayOf({1}, {1}); }),
                        "it has 'old/bias'");
    }

    void killedFiftyTimesItEndsWithTheSameBitsAndLog() {
        constexpr int kKills = 50, kSteps = 9000;
        const QStringList options{"--steps", QString::number(kSteps),   "--backup-every", "7",
                                  "--at",    "900:learning-rate=0.005", "--threads",      "1"};
        ProgramRun unbroken(*folder_,
                            training(options + QStringList{"--save", "unbroken.npz", "--store", "other.sqlite"}));
        QCOMPARE(unbroken.finish(), 0);

        // Kills fall in the start-up, the rewinding, a step or a transaction. So that no machine is fast enough to
        // finish, output is not read near the end, and a full pipe then holds the run back.
        std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): the moments are seeded.
        std::set<int64_t> checkpointSteps{0};
        for (int kill = 0; kill < kKills; ++kill) {
            ProgramRun program(*folder_, kill == 0 ? training(options) : QStringList{"resume", "1", "--json"});
            QVERIFY(kill > 0 ? program.process.waitForStarted() : program.awaitLines(1));
            const QDeadlineTimer moment(random() % 450);
            while (!moment.hasExpired() && *checkpointSteps.rbegin() + program.output.count('\n') < kSteps - 2000) {
                program.process.waitForReadyRead(1);
                program.output += program.process.readAllStandardOutput();
                std::this_thread::sleep_for(std::chrono::microseconds(random() % 2000));
            }
            program.process.kill();
            QCOMPARE(program.finish(), -1);
            const RunLog killed = store().summary(1);
            QVERIFY(killed.totals.status == RunStatus::Interrupted && killed.canResume);
            checkpointSteps.insert(killed.checkpointStep.value_or(0));
        }
        QVERIFY2(checkpointSteps.size() >= 3, "the kills must fall after several backups");
        qInfo("%zu backups, the last of step %ld", checkpointSteps.size(), *checkpointSteps.rbegin());
        QCOMPARE(run({"resume", "last", "--save", "resumed.npz"}), 0);
        QVERIFY(contentsOf(path("resumed.npz")) == contentsOf(path("unbroken.npz")));
        const QString log = exportedLog(*folder_, "1");
        QVERIFY(log.count("skipped: ") > 10 && log.count("val_loss") > 10 && log.count("gradient_cosine") > 10);
        std::filesystem::rename(path("other.sqlite"), path("runs.sqlite"));
        QVERIFY(log == exportedLog(*folder_, "1"));
    }

    void aSignalBacksUpEveryVariantAndTheyResumeTogether() {
        trainUntil(SIGTERM, {"--variant", "fp16", "--variant", "bf16"});
        const RunLog stopped = store().summary(2);
        QVERIFY(stopped.totals.status == RunStatus::Stopped && stopped.checkpointStep == stopped.totals.steps);

        ProgramRun resumed(*folder_, {"resume", "2", "--json", "--save", "resumed.npz"});
        QVERIFY(resumed.awaitLines(20));
        VERIFY_CONTAINS(refusal({"resume", "1"}), "still going");
        VERIFY_CONTAINS(refusal({"delete", "2"}), "still going");
        kill(static_cast<pid_t>(resumed.process.processId()), SIGINT);
        const std::vector<Config> lines = resumed.lines();
        QVERIFY(lines[0].at("step") == Value(stopped.totals.steps + 1) && lines[0].at("run") == Value(1) &&
                lines[1].at("run") == Value(2));
        const QString steps = QString::number(store().summary(2).totals.steps);
        QCOMPARE(run(training({"--variant", "bf16", "--steps", steps, "--save", "unbroken.npz"})), 0);
        QVERIFY(contentsOf(path("resumed.npz")) == contentsOf(path("unbroken.npz")));
    }

    void aFinishedRunIsNotResumedButGivesUpItsWeights() {
        QCOMPARE(run(training({"--save", "first.npz"})), 0);
        VERIFY_CONTAINS(refusal({"resume", "last"}), "has finished");
        QCOMPARE(run({"resume", "last", "--save", "second.npz"}), 0);
        QVERIFY(contentsOf(path("first.npz")) == contentsOf(path("second.npz")));
    }

    void movedDataIsAcceptedAndOtherDataOrADamagedCheckpointIsNot() {
        trainUntil(SIGINT);
        const QString log = exportedLog(*folder_, "1");
        std::filesystem::rename(path("data.npz"), path("moved.npz"));
        VERIFY_CONTAINS(refusal({"resume", "1"}), "data.npz: there is no such file");
        std::vector<NamedArray> arrays = loadNpz(path("moved.npz"));
        arrays[0].array = randomArray(arrays[0].array.shape, 5);
        saveNpz(path("data.npz"), arrays);
        VERIFY_CONTAINS(refusal({"resume", "1"}), "not the data that the run was trained on");
        QCOMPARE(exportedLog(*folder_, "1"), log);
        {
            ProgramRun moved(*folder_, {"resume", "1", "--json", "--data", "moved.npz"});
            QVERIFY(moved.awaitLines(3));
            moved.process.terminate();
            QCOMPARE(moved.finish(), 1);
        }
        sqlite::Database(path("runs.sqlite"), false)
            .execute("UPDATE backup_bytes SET bytes = zeroblob(length(bytes)) WHERE place = 3");
        VERIFY_CONTAINS(refusal({"resume", "1", "--data", "moved.npz"}), "the backup of run 1 is damaged");
    }

    void aForkIsTheRunThatWasChangedAtItsCheckpoint() {
        QCOMPARE(run(training({"--steps", "30"})), 0);
        const QString parent = exportedLog(*folder_, "1");
        VERIFY_CONTAINS(refusal({"fork", "1", "--policy", "float32"}), "more --steps");
        QCOMPARE(run({"fork", "1", "--policy", "mixed_bfloat16", "--layer-policy", "head=float32", "--steps", "60",
                      "--save", "fork.npz"}),
                 0);
        QCOMPARE(run(training({"--steps", "60", "--at", "30:policy=mixed_bfloat16", "--at",
                               "30:layer-policy=head=float32", "--save", "changed.npz"})),
                 0);
        QVERIFY(contentsOf(path("fork.npz")) == contentsOf(path("changed.npz")));
        QCOMPARE(exportedLog(*folder_, "2"), exportedLog(*folder_, "3"));
        QCOMPARE(exportedLog(*folder_, "1"), parent);
        const RunInfo fork = store().summary(2).info;
        QVERIFY(fork.parent == 1 && fork.variant == "mixed_bfloat16");
    }

    void aRunThatOverflowedGoesOnOnlyUnderAnotherPolicy() {
        QCOMPARE(run(training({"--loss-scale", "1e9", "--steps", "150"})), 1);
        VERIFY_CONTAINS(refusal({"resume", "1"}), "would fail again");
        QCOMPARE(run({"fork", "1", "--policy", "float32"}), 0);
        QCOMPARE(store().summary(2).totals.skippedSteps, store().summary(1).totals.skippedSteps);
    }

    void aFullDiskStopsTheRunAndHarmsNothing() {
        QCOMPARE(run(training({})), 0);
        const QString earlier = exportedLog(*folder_, "1");
        ProgramRun cramped(*folder_, training({"--steps", "1000000", "--backup-every", "20", "--save", "kept.npz"}),
                           {"prlimit", "--fsize=600000"});
        QCOMPARE(cramped.finish(), 1);
        VERIFY_CONTAINS(cramped.errors, "the disk is full");
        QVERIFY(std::filesystem::exists(path("kept.npz")));
        QCOMPARE(exportedLog(*folder_, "1"), earlier);
        QVERIFY(store().summary(2).canResume);
        sqlite::Database database(path("runs.sqlite"), false);
        QCOMPARE(database.queryInteger("SELECT count(*) FROM pragma_integrity_check WHERE integrity_check = 'ok'"), 1);
    }

    void aCheckpointThatTheDiskHasNoRoomForLeavesTheLogWhole() {
        ProgramRun cramped(*folder_, training({"--set", "model.layers.conv.config.filters=2000", "--steps", "3"}),
                           {"prlimit", "--fsize=600000"});
        QCOMPARE(cramped.finish(), 0);
        VERIFY_CONTAINS(cramped.errors, "a backup could not be written");
        const RunLog run = store().load(1);
        QVERIFY(run.totals.status == RunStatus::Finished && run.steps.size() == 3 && !run.checkpointStep);
    }

    void deletingALargeBackupShrinksTheStoreAndKeepsTheOthers() {
        for (const char* filters : {"model.layers.conv.config.filters=20000", "model.layers.conv.config.filters=100"})
            QCOMPARE(run(training({"--set", filters, "--steps", "1"})), 0);
        const auto both = std::filesystem::file_size(path("runs.sqlite"));
        QVERIFY(both > 10'000'000);
        QCOMPARE(run({"delete", "1", "--backups"}), 0);
        QVERIFY(std::filesystem::file_size(path("runs.sqlite")) < both / 10);
        QCOMPARE(sqlite::Database(path("runs.sqlite"), false).queryInteger("PRAGMA auto_vacuum"), 2);  // INCREMENTAL
        QCOMPARE(run({"fork", "2", "--steps", "2"}), 0);
    }

    void runsAreRenamedAnnotatedCopiedAndDeleted() {
        for (int i = 0; i < 2; ++i)
            QCOMPARE(run(training({"--set", "model.layers.conv.config.filters=2000", "--steps", "2"})), 0);
        QCOMPARE(run({"rename", "1", "Größe 'x'"}), 0);
        QCOMPARE(run({"note", "1", "two\nlines"}), 0);
        QCOMPARE(run({"runs", "--copy-to", "home.sqlite"}), 0);
        VERIFY_CONTAINS(refusal({"runs", "--copy-to", "home.sqlite"}), "such a file already");
        const Config copied = ProgramRun(*folder_, {"runs", "--json", "--store", "home.sqlite"}).lines().at(0);
        QVERIFY(copied.at("name") == Value("Größe 'x'") && copied.at("note") == Value("two\nlines") &&
                copied.at("backup_step") == Value(2));

        const auto size = [&] { return std::filesystem::file_size(path("runs.sqlite")); };
        const auto both = size();
        VERIFY_CONTAINS(refusal({"delete", "1", "9"}), "no run '9'");
        QCOMPARE(run({"delete", "2"}), 0);
        QVERIFY(size() < both * 6 / 10);
        QCOMPARE(run({"delete", "1", "--backups"}), 0);
        QVERIFY(size() < both / 10);
        QVERIFY(store().list().size() == 1 && store().load(1).steps.size() == 2);
        VERIFY_CONTAINS(refusal({"fork", "1"}), "no backup");
    }
};

REGISTER_TEST_CLASS(CheckpointTest)
#include "checkpoint_test.moc"
