// Tests the host side of the GPU back end on its emulator, and queued steps on every back end.

#include "bench/workloads.h"
#include "engine/backends/conformance/device_self_test.h"
#include "engine/backends/gpu/emulated_device.h"
#include "engine/backends/gpu/transfers.h"
#include "engine/data/array_source.h"
#include "engine/ops/upload_download.h"
#include "engine/runs/run_log.h"
#include "engine/training/experiment.h"
#include "tests/support/program.h"
#include "tests/support/suites.h"

using namespace mantissa;
using namespace mantissa::testing;

namespace {

/// Hides that a back end is asynchronous, so that an experiment takes one step at a time. With `breaksDropout`, it also
/// halves every dropout rate, as a faulty device might.
class SynchronousBackend final : public Backend {
public:
    explicit SynchronousBackend(std::unique_ptr<Backend> inner, bool breaksDropout = false)
        : inner_(std::move(inner)), breaksDropout_(breaksDropout) {}

    BackendInfo info() const override {
        BackendInfo description = inner_->info();
        description.asynchronous = false;
        return description;
    }
    Storage storageFor(Format format) const override { return inner_->storageFor(format); }
    std::unique_ptr<Buffer> allocate(size_t bytes) override { return inner_->allocate(bytes); }

    Executable compile(const std::vector<TensorType>& tensors, std::span<const Operation> operations) override {
        std::vector<Operation> modified(operations.begin(), operations.end());
        for (Operation& operation : modified) {
            if (auto* dropout = std::get_if<Dropout>(&operation); dropout != nullptr && breaksDropout_)
                dropout->rate /= 2;
        }
        return inner_->compile(tensors, modified);
    }

private:
    std::unique_ptr<Backend> inner_;
    bool breaksDropout_;
};

/// A run's records and final weights, exact to the last bit. Timings are left out.
struct TrainingOutcome {
    QStringList records;
    std::vector<std::vector<NamedArray>> weights;
    std::vector<RunLog> runs;
};

using RecordCallback = std::function<void(RunControl&, const Record&)>;

TrainingOutcome train(const Project& project, Backend& backend, int64_t stepsPerExecution,
                      const RecordCallback& onRecord = {}, int64_t holdAfterStep = -1) {
    ArraySource source(loadDataset(project.data, project.graph, makeTask(project.graph, project.training).objectives),
                       project.training);
    Experiment experiment(
        {project.graph, *project.weights, project.training, project.variants, true, stepsPerExecution}, source,
        backend);
    TrainingOutcome outcome{{}, {}, std::vector<RunLog>(project.variants.size())};
    RunControl control;
    control.holdAfter(holdAfterStep);
    experiment.run(control, [&](const Record& record) {
        std::string summary = fmt::format("{} {} ", record.variant, record.body.index());
        if (const auto* s = std::get_if<StepRecord>(&record.body)) {
            summary += fmt::format("{} {:a} {:a} {:a} {} {:a} {:a} {:a}", s->step, s->loss, s->lossScale,
                                   s->learningRate, s->skipped, s->twinLoss.value_or(-1), s->divergence.value_or(-1),
                                   s->lostUpdates.value_or(-1));
        }
        if (const auto* event = std::get_if<EventRecord>(&record.body)) summary += event->message;
        if (const auto* validation = std::get_if<ValidationRecord>(&record.body))
            summary += fmt::format("{:a}", validation->metrics[0].value);
        outcome.records << QString::fromStdString(summary);
        outcome.runs[record.variant].append(record);
        if (onRecord) onRecord(control, record);
    });
    for (size_t i = 0; i < project.variants.size(); ++i) outcome.weights.push_back(experiment.weights(i));
    return outcome;
}

bool isStep(const Record& record, int64_t number) {
    return record.variant == 0 && std::holds_alternative<StepRecord>(record.body) &&
           std::get<StepRecord>(record.body).step == number;
}

/// Returns what the emulator is asked to do for a model's first training step.
gpu::EmulatedDevice::Counts countsOfStep(const Task& task, const Policies& policies, const Batch& batch) {
    auto device = std::make_unique<gpu::EmulatedDevice>(EmulatorOptions{});
    const gpu::EmulatedDevice::Counts& counts = device->counts();
    const std::unique_ptr<Backend> backend = makeGpuBackend(std::move(device));
    Arena arena(*backend);
    Runner runner(task, policies, {}, arena);
    runner.runWholeStep(Mode::Train, batch, {}, *backend->allocate(sizeof(double)));
    return counts;
}

using ProjectChange = std::function<void(Project&)>;

}  // namespace

Q_DECLARE_METATYPE(ProjectChange)

class GpuTest : public QObject {
    Q_OBJECT

    TempDir folder_;

    /// Returns a project that trains for one epoch of 20 steps.
    Project project() {
        Project small = smallProject(folder_.path());
        small.training.batchSize = 4;
        small.training.epochs = 1;
        return small;
    }

private Q_SLOTS:
    void queuedStepsEqualSingleOnes_data() {
        QTest::addColumn<ProjectChange>("change");
        QTest::addColumn<bool>("skips");
        const auto add = [](const char* name, bool skips, const ProjectChange& change) {
            QTest::newRow(name) << change << skips;
        };
        add("a scale that starts too high", true, [](Project&) {});
        add("a scale that keeps growing", true,
            [](Project& p) { p.variants[1].lossScale = {.initial = 0x1p14, .growthInterval = 3}; });
        add("a schedule, accumulation and clipping", true, [](Project& p) {
            p.training.warmupSteps = 5;
            p.training.optimizer.config.insert({{"gradient_accumulation_steps", 3}, {"global_clipnorm", 0.5}});
        });
        add("replicas", true, [](Project& p) { p.training.replicas = 3; });
        add("short batches, epochs and early stopping", true, [](Project& p) {
            std::tie(p.training.batchSize, p.training.epochs) = std::pair(24, 6);
            p.training.earlyStopping = Config{{"min_delta", 100}, {"patience", 2}};
        });
        add("narrow variables", false, [](Project& p) {
            p.variants = {{"a", {Policy::parse("bfloat16"), {}, UpdateMode::Stochastic}},
                          {"b", {Policy::parse("bfloat16"), {}, UpdateMode::Kahan}}};
        });
        add("a run that fails beside one that goes on", true, [](Project& p) {
            p.variants[1] = {"b", {Policy::parse("float16")}, {.mode = LossScaleMode::Off}};
            p.training.optimizer = {"SGD", {{"learning_rate", 300}}};
        });
    }

    void queuedStepsEqualSingleOnes() {
        QFETCH(ProjectChange, change);
        QFETCH(bool, skips);
        Project changed = project();
        change(changed);
        std::vector<std::function<std::unique_ptr<Backend>()>> factories{[] { return makeGpuEmulator(); },
                                                                         [] { return makeCpuBackend(); }};
        if (!whyRefused([] { makeCudaBackend(); })) factories.emplace_back([] { return makeCudaBackend(); });
        for (const auto& make : factories) {
            SynchronousBackend synchronous(make());
            const TrainingOutcome single = train(changed, synchronous, 1);
            QCOMPARE(single.runs[1].totals.skippedSteps > 0, skips);
            for (const int64_t steps : {1, 3}) {
                const TrainingOutcome queued = train(changed, *make(), steps);
                QCOMPARE(queued.records, single.records);
                QVERIFY(queued.weights == single.weights);
            }
        }
    }

    void aChangeAfterAHeldStepIsOnTimeAndAStopLosesNoRecord() {
        const RecordCallback changes = [](RunControl& control, const Record& record) {
            if (isStep(record, 10)) control.change({{{0, {kMixedFloat16}}}, 0.001});
        };
        SynchronousBackend synchronous(makeGpuEmulator());
        QCOMPARE(train(project(), *makeGpuEmulator(), 4, changes, 10).records,
                 train(project(), synchronous, 1, changes).records);

        Project steady = project();
        steady.variants.resize(1);
        const TrainingOutcome stopped =
            train(steady, *makeGpuEmulator(), 4, [](RunControl& control, const Record& record) {
                if (isStep(record, 2)) control.stop();
            });
        QCOMPARE(stopped.runs[0].totals.status, RunStatus::Stopped);
        steady.training.steps = stopped.runs[0].totals.steps;
        QVERIFY(stopped.weights == train(steady, synchronous, 1).weights);
    }

    void aStepIsOneGraphAndTheHostNeverLetsTheDeviceRunDry() {
        Project steady = project();
        steady.variants.resize(1);
        auto device = std::make_unique<gpu::EmulatedDevice>(EmulatorOptions{});
        const gpu::EmulatedDevice::Counts& counts = device->counts();
        gpu::EmulatedDevice::Counts early, late;
        train(steady, *makeGpuBackend(std::move(device)), 2, [&](RunControl&, const Record& record) {
            if (isStep(record, 4)) early = counts;
            if (isStep(record, 14)) late = counts;
        });
        QCOMPARE(late.launches, early.launches);
        QCOMPARE(late.stalls, early.stalls);
        QCOMPARE(late.replays - early.replays, 10 * 3);  // Graphs: the twin, the variant and their distance.
    }

    void aStandardCellIn16BitsTakesOneLaunchForEachTimeStep() {
        const auto launchesPerTimeStep = [](const Layer& layer, const Policy& policy) {
            const auto launchesFor = [&](int64_t steps) {
                const Batch batch{2, {{"x", randomArray({2, steps, 2}, 1)}}, {{"out", randomArray({2, 8}, 2)}}};
                return countsOfStep({chain({steps, 2}, {{"masking", "Masking"}, layer}), {{"out", {}}}}, {policy},
                                    batch)
                    .launches;
            };
            return launchesFor(5) - launchesFor(4);
        };
        for (const Policy& policy : {kMixedBfloat16, kMixedFloat16}) {
            QCOMPARE(launchesPerTimeStep({"out", "LSTM", {{"units", 8}, {"go_backwards", true}}}, policy), 1 + 1);
            QCOMPARE(launchesPerTimeStep({"out", "GRU", {{"units", 8}, {"recurrent_dropout", 0.5}}}, policy), 1 + 1);
        }
        QCOMPARE(launchesPerTimeStep({"out", "LSTM", {{"units", 8}}}, {}), 2 + 2);
        QCOMPARE(launchesPerTimeStep({"out", "GRU", {{"units", 8}, {"reset_after", false}}}, kMixedBfloat16), 4 + 4);
    }

    void theTransformerTakesAtMost100Launches() {
        const Workload workload = makeWorkload("transformer");
        Policies policies{kMixedBfloat16};
        policies.framework = Framework::Keras;
        const gpu::EmulatedDevice::Counts counts =
            countsOfStep(makeTask(workload.graph, workload.training), policies, sliceRows(workload.batch, 0, 2));
        QVERIFY(counts.launches - counts.libraryCalls <= 100);
    }

    void scaledOperandsReachTheLibraryInBfloat16() {
        struct Recorder : gpu::EmulatedDevice {
            using EmulatedDevice::EmulatedDevice, EmulatedDevice::run;
            void run(const gpu::Gemm& call, const gpu::Gemm::Tensors& tensors) override {
                operands->insert(call.operands);
                EmulatedDevice::run(call, tensors);
            }
            std::set<Storage>* operands = nullptr;
        };
        for (const char* policy : {"float8_from_mixed_bfloat16", "mxfp8", "mxfp4", "nvfp4"}) {
            std::set<Storage> operands;
            auto device = std::make_unique<Recorder>(EmulatorOptions{});
            device->operands = &operands;
            const std::unique_ptr<Backend> backend = makeGpuBackend(std::move(device));
            Arena arena(*backend);
            Runner({chain({40}, {{"in", "Dense", {{"units", 33}}}, {"out", "Dense", {{"units", 3}}}}), {{"out", {}}}},
                   {Policy::parse(policy)}, {}, arena)
                .run(Mode::Train, {2, {{"x", randomArray({2, 40}, 1)}}, {{"out", randomArray({2, 3}, 2)}}});
            QVERIFY2(operands == std::set{Storage::Bfloat16}, policy);
        }
    }

    void aLibraryPathThatFailsIsTurnedOffAloneAndStaysOff() {
        /// Its cuBLASLt forgets the bias, and its cuDNN fails on every image gradient.
        struct Faulty : gpu::EmulatedDevice {
            using EmulatedDevice::EmulatedDevice;
            void run(const gpu::Gemm& call, const gpu::Gemm::Tensors& tensors) override {
                gpu::Gemm wrong = call;
                wrong.addsBias = false;
                EmulatedDevice::run(wrong, tensors);
            }
            void run(const gpu::Convolution& call, void* image, void* kernel, void* features,
                     void* workspace) override {
                if (call.pass == Conv::Pass::ImageGradient) throw std::runtime_error("cuDNN failed.");
                EmulatedDevice::run(call, image, kernel, features, workspace);
            }
        };
        const Path folder = folder_ / "paths";
        const std::string expected = "cuBLASLt's bias, cuDNN's image gradients";
        const std::unique_ptr<Backend> faulty = makeGpuBackend(std::make_unique<Faulty>(EmulatorOptions{}));
        QCOMPARE(refusalOf([&] { requireSelfTest(*faulty, folder); }), "");
        QCOMPARE(faulty->info().details.at(BackendInfo::kTurnedOff), expected);

        const std::unique_ptr<Backend> later = makeGpuEmulator();
        requireSelfTest(*later, folder);
        QCOMPARE(later->info().details.at(BackendInfo::kTurnedOff), expected);
    }

    void writesOutlastTheRingOfPinnedPages() {
        const std::unique_ptr<Backend> backend = makeGpuEmulator();
        constexpr size_t kBytes = (size_t{3} << 20U) + 5;
        std::vector<std::unique_ptr<Buffer>> buffers;
        for (size_t i = 0; i < 40; ++i)
            buffers.emplace_back(backend->allocate(kBytes + 1))->write(1, std::vector(kBytes, std::byte(i + 1)));
        const auto before = buffers[0]->snapshot(2);
        buffers[0]->write(0, std::array{std::byte{9}, std::byte{9}});
        std::vector<std::byte> bytes(2);
        before->read(0, bytes);
        QVERIFY((bytes == std::vector{std::byte{0}, std::byte{1}}));
        bytes.resize(kBytes);
        for (size_t i = 1; i < buffers.size(); ++i) {
            buffers[i]->read(1, bytes);
            QCOMPARE(std::ranges::count(bytes, std::byte(i + 1)), std::ssize(bytes));
        }
    }

    void writesAreJoinedOnlyWithinOneAllocation() {
        gpu::EmulatedDevice device({});
        gpu::Transfers transfers(device);
        const gpu::Device::Memory both = device.allocate(8, gpu::Device::MemoryKind::OnDevice);
        for (std::byte* allocation : {both.get(), both.get() + 4}) {
            for (const size_t offset : {0U, 2U}) transfers.write(allocation, offset, std::array<std::byte, 2>{});
        }
        transfers.flush();
        QCOMPARE(device.counts().copies, 1 + 2);  // One to the staging buffer, and one to each allocation.
    }

    void aLackOfMemoryRefusesADeviceOnlyForNow() {
        const std::unique_ptr<Backend> full = makeGpuEmulator({.memoryBytes = 100});
        VERIFY_CONTAINS(refusalOf([&] { requireSelfTest(*full, folder_.path()); }), "out of memory");
        QVERIFY(!cachedSelfTestFailure(full->info(), folder_.path()));
    }

    void everyFloat16SurvivesItsStorage() {
        for (uint32_t bits = 0; bits < 0x10000; ++bits) {
            const int exponent = static_cast<int>(bits >> 10U & 31U);
            const double mantissa = bits & 1023U, sign = bits >= 0x8000 ? -1 : 1;
            const float value = widenFloat16(static_cast<uint16_t>(bits));
            if (exponent == 31 && mantissa > 0) {
                QVERIFY(std::isnan(value) && std::isnan(widenFloat16(packFloat16(value))));
                continue;
            }
            QVERIFY(value == sign * (exponent == 31 ? INFINITY
                                                    : std::ldexp(mantissa + (exponent > 0 ? 1024 : 0),
                                                                 std::max(exponent, 1) - 25)));
            QCOMPARE(packFloat16(value), bits);
        }
    }

    void productsAndConvolutionsAreDescribedAsTheLibrariesWantThem() {
        using gpu::ComputeType;
        const auto typed = [](Format format, const std::vector<Shape>& shapes) {
            std::vector<TensorType> tensors(shapes.size());
            for (size_t i = 0; i < shapes.size(); ++i) tensors[i] = makeGpuEmulator()->stored({shapes[i], format});
            return tensors;
        };
        const MatMul product{0, 1, 2, kNoTensor, true, false};
        const std::vector<Shape> matrices{{7, 5}, {7, 3}, {5, 3}};
        QVERIFY(gpu::gemmFor(product, typed(kFloat16, matrices), true) ==
                (gpu::Gemm{{3, 7}, {5, 7, true}, {3, 5}, Storage::Float16, ComputeType::Float32}));
        QCOMPARE(gpu::gemmFor(product, typed(kFloat32, matrices), true).computeType, ComputeType::Float32);
        QCOMPARE(gpu::gemmFor(product, typed({8, 11}, matrices), true).computeType, ComputeType::Float32);
        QCOMPARE(gpu::gemmFor(product, typed(kTf32, matrices), true).computeType, ComputeType::Tf32);
        QCOMPARE(gpu::gemmFor(product, typed(kTf32, matrices), false).computeType, ComputeType::Float32);

        Conv conv{Conv::Pass::Forward, {{3, 2, 1, 0, 1}, {3, 1, 1, 1, 1}}, 1, 0, 1, 2};
        const std::vector<TensorType> tensors = typed(kBfloat16, {{2, 8, 9, 5}, {3, 3, 5, 6}, {2, 4, 9, 6}, {6}});
        const gpu::Convolution call = gpu::convolutionFor(conv, tensors, true, true);
        QVERIFY(call.image == (gpu::Convolution::Tensor{{2, 5, 9, 9}, {405, 1, 45, 5}}));
        QVERIFY(call.kernel == (gpu::Convolution::Tensor{{6, 5, 3, 3}, {45, 1, 15, 5}}));
        QVERIFY((call.padding == std::array<int64_t, 2>{0, 1}) && call.storage == Storage::Bfloat16);
        conv.bias = 3;  // It must be added before the rounding.
        const gpu::Convolution biased = gpu::convolutionFor(conv, tensors, true, true);
        QVERIFY(biased.storage == Storage::Bfloat16 && biased.featureStorage == Storage::Float32);
    }

    void runningOutOfMemoryGivesTheSizeAndLeavesTheDeviceUsable() {
        const std::unique_ptr<Backend> backend = makeGpuEmulator({.memoryBytes = size_t{24} << 20U});
        Project large = project();
        large.graph.findLayer("conv")->config["filters"] = 4000;
        large.training.batchSize = 80;
        QString message;
        try {
            train(large, *backend, 0);
        } catch (const std::exception& error) {
            message = describeFailure(error).c_str();
        }
        VERIFY_CONTAINS(
            message, QRegularExpression(R"(out of memory: \d+ MiB more are needed, and \d+ of its 24 MiB are free)"));
        QCOMPARE(train(project(), *backend, 0).runs[0].totals.status, RunStatus::Finished);
    }

    void aDeviceThatDisagreesIsRefusedByNameAndEachIsCheckedOnce() {
        const Path folder = folder_ / "devices";
        SynchronousBackend faulty(makeReferenceBackend(), true), correct(makeReferenceBackend());
        QVERIFY(!cachedSelfTestFailure(faulty.info(), folder));
        VERIFY_CONTAINS(refusalOf([&] { requireSelfTest(faulty, folder); }),
                        "disagrees with the reference, so it is not used. Dropout");
        VERIFY_CONTAINS(refusalOf([&] { requireSelfTest(correct, folder); }), "Dropout");
        BackendInfo updated = faulty.info();
        updated.details["driver"] = "newer";
        QVERIFY(cachedSelfTestFailure(faulty.info(), folder) && !cachedSelfTestFailure(updated, folder));
        cacheSelfTestResult(faulty.info(), {}, folder);
        QCOMPARE(refusalOf([&] { requireSelfTest(faulty, folder); }), "");
    }

    void withoutAGpuTheProgramSaysWhyAndRunsOnTheCpu() {
        VERIFY_CONTAINS(refusalOf([&] { makeCudaBackend(folder_ / "absent.so"); }), "no CUDA plug-in");
        VERIFY_CONTAINS(refusalOf([&] { makeCudaBackend(folder_.write("broken.so", "no library")); }),
                        "could not be loaded");
        qputenv("CUDA_VISIBLE_DEVICES", "");
        const auto run = [&](const QString& arguments) {
            return std::make_unique<ProgramRun>(folder_, arguments.split(' '));
        };
        Config cuda = run("devices --json")->lines().back();
        QVERIFY(cuda["backend"] == "cuda" && cuda["unusable"].is<std::string>());
        QVERIFY(
            run("train --data generated:spirals --steps 9 --steps-per-execution 4 --json")->lines().at(9)["backend"] ==
            "cpu");
        const auto named = run("train --data generated:spirals --backend cuda");
        QCOMPARE(named->finish(), 2);
        VERIFY_CONTAINS(named->errors, cuda["unusable"].as<std::string>().c_str());
        QCOMPARE(run("train --data generated:spirals --steps-per-execution 0")->finish(), 2);
    }
};

REGISTER_TEST_CLASS(GpuTest)
#include "gpu_test.moc"
