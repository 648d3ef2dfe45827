#include "engine/backends/gpu/emulated_device.h"
#include "tests/support/experiments.h"
#include "tests/support/on_every_backend.h"
#include "tests/support/suites.h"

using namespace mantissa;
using namespace mantissa::testing;

namespace {

using Values = std::vector<double>;

constexpr int64_t kRows = 16, kInputs = 6, kHidden = 9, kOutputs = 2;
constexpr double kRate = 0x1p-7;

Values roundedTo(Format format, Values values) {
    for (double& value : values) value = roundTo(value, format);
    return values;
}

Values joinedValues(std::initializer_list<Values> parts) {
    Values all;
    for (const Values& part : parts) all.insert(all.end(), part.begin(), part.end());
    return all;
}

Values tabulated(int64_t rows, int64_t columns, int64_t terms,
                 const std::function<double(int64_t, int64_t, int64_t)>& term) {
    Values sums(rows * columns);
    for (int64_t i = 0; i < rows * columns * terms; ++i)
        sums[i / terms] += term(i / terms / columns, i / terms % columns, i % terms);
    return roundedTo(kFloat32, sums);
}

double dot(const Values& a, const Values& b) {
    return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
}

double errorOf(Values own, const Values& wide) {
    std::ranges::transform(own, wide, own.begin(), std::minus{});
    return std::sqrt(dot(own, own) / dot(wide, wide));
}

/// Dense, ReLU and Dense without biases under a squared error, worked out by hand. All values are before rounding.
struct ByHand {
    Values z, h, y, dy, dh, dz, dfirst, dsecond;

    ByHand(const Values& given, const Values& targets, const Values& first, const Values& second, Format format,
           double scale) {
        const auto r = [format](double value) { return roundTo(value, format); };
        z = tabulated(kRows, kHidden, kInputs,
                      [&](auto n, auto j, auto i) { return r(given[n * kInputs + i]) * r(first[i * kHidden + j]); });
        h = tabulated(kRows, kHidden, 1, [&](auto n, auto j, auto) { return std::max(r(z[n * kHidden + j]), 0.0); });
        y = tabulated(kRows, kOutputs, kHidden,
                      [&](auto n, auto o, auto j) { return h[n * kHidden + j] * r(second[j * kOutputs + o]); });
        dy = tabulated(kRows, kOutputs, 1, [&](auto n, auto o, auto) {
            return 2 * (r(y[n * kOutputs + o]) - targets[n * kOutputs + o]) / kOutputs * scale / kRows;
        });
        dh = tabulated(kRows, kHidden, kOutputs,
                       [&](auto n, auto j, auto o) { return r(dy[n * kOutputs + o]) * r(second[j * kOutputs + o]); });
        dz = tabulated(kRows, kHidden, 1,
                       [&](auto n, auto j, auto) { return h[n * kHidden + j] > 0 ? r(dh[n * kHidden + j]) : 0; });
        dsecond = tabulated(kHidden, kOutputs, kRows,
                            [&](auto j, auto o, auto n) { return h[n * kHidden + j] * r(dy[n * kOutputs + o]); });
        dfirst = tabulated(kInputs, kHidden, kRows,
                           [&](auto i, auto j, auto n) { return r(given[n * kInputs + i]) * dz[n * kHidden + j]; });
    }
};

ExponentCounts countedByHand(const Values& values, Format format) {
    ExponentCounts all;
    for (const double value : values) {
        const double rounded = std::abs(roundTo(value, format));
        if (value == 0) {
            ++all.zeros;
        } else {
            all += {std::ilogb(value),
                    {1},
                    0,
                    0,
                    std::isfinite(rounded) ? 0 : 1,
                    rounded > 0 && rounded < format.smallestNormal() ? 1 : 0,
                    rounded == 0 ? 1 : 0,
                    std::abs(value)};
        }
    }
    return all;
}

}  // namespace

class ProbesTest : public QObject {
    Q_OBJECT

    static std::vector<std::pair<const char*, ToyProblem>> hardCases() {
        ToyProblem images = classification(chain({6, 6, 1}, {{"pad", "ZeroPadding2D"},
                                                             {"flip", "RandomFlip"},
                                                             {"conv", "Conv2D", {{"filters", 4}, {"kernel_size", 3}}},
                                                             {"norm", "BatchNormalization"},
                                                             {"silu", "Activation", {{"activation", "silu"}}},
                                                             {"flat", "Flatten"},
                                                             {"drop", "Dropout", {{"rate", 0.2}}},
                                                             {"head", "Dense", {{"units", 3}}}}),
                                           {6, 6, 1}, 1, 100);
        images.project.variants = {
            {"fp16", {kMixedFloat16}, {.initial = 0x1p22}},
            {"bf16", {kMixedBfloat16}},
            {"kahan", {Policy::parse("bfloat16"), {}, UpdateMode::Kahan}},
            {"chance", {Policy::parse("bfloat16+rounding:stochastic"), {}, UpdateMode::Stochastic}},
            {"mx", {Policy::parse("mxfp8")}},
            {"fp64", {Policy::parse("float64")}},
            {"pure", {Policy::parse("float16+slots:float32"), {{"norm", {}}}}},
            {"fp32"}};
        images.project.training.steps = 8;
        ToyProblem shared = images;
        shared.project.variants.resize(3);
        shared.project.variants[0].lossScale.initial = 0x1p17;
        shared.project.training.replicas = 2;
        shared.project.training.optimizer.config = {{"gradient_accumulation_steps", 2}, {"global_clipnorm", 0.5}};
        ToyProblem stateful = classification(
            chain({5, 3}, {{"lstm",
                            "LSTM",
                            {{"units", 6}, {"stateful", true}, {"return_sequences", true}, {"recurrent_dropout", 0.2}}},
                           {"attend", "MultiHeadAttention", {{"num_heads", 2}, {"key_dim", 3}}},
                           {"pool", "GlobalAveragePooling1D"},
                           {"head", "Dense", {{"units", 3}}}}),
            {5, 3}, 2);
        stateful.project.variants = shared.project.variants;
        stateful.project.training.steps = 6;
        return {{"images", images}, {"replicas", shared}, {"stateful", stateful}};
    }

private Q_SLOTS:
    void statisticsEqualAComputationByHand_data() {
        QTest::addColumn<QString>("policy");
        QTest::addColumn<double>("scale");
        QTest::newRow("scaled") << "mixed_float16" << 1024.0;
        QTest::newRow("flushing") << "mixed_float16" << 0x1p-18;
        QTest::newRow("narrow weights") << "bfloat16" << 1.0;
        QTest::newRow("eight bits") << "mixed_float8_e4m3fn" << 2.0;
    }

    void statisticsEqualAComputationByHand() {
        QFETCH(const QString, policy);
        QFETCH(const double, scale);
        const Policy own = Policy::parse(policy.toStdString());
        const auto draw = [](int64_t rows, int64_t columns, uint64_t seed, Format format) {
            return roundedTo(format, valuesOf(randomArray({rows, columns}, seed)));
        };
        const Values x = draw(kRows, kInputs, 1, kFloat32), targets = draw(kRows, kOutputs, 2, kFloat32),
                     first = draw(kInputs, kHidden, 3, own.variable), second = draw(kHidden, kOutputs, 4, own.variable);
        const Task task{chain({kInputs}, {{"first", "Dense", {{"units", kHidden}, {"use_bias", false}}},
                                          {"relu", "ReLU"},
                                          {"second", "Dense", {{"units", kOutputs}, {"use_bias", false}}}}),
                        {{"second", {}}},
                        kSgd};
        const auto backend = makeReferenceBackend();
        Arena arena(*backend);
        Trainer trainer(task, {"", {own}, {.mode = LossScaleMode::Fixed, .initial = scale}}, LearningRate(kRate),
                        {{"first/kernel", arrayOf({kInputs, kHidden}, first)},
                         {"second/kernel", arrayOf({kHidden, kOutputs}, second)}},
                        arena);
        const ProbeRecord probe =
            trainer
                .probe(
                    {kRows, {{"x", arrayOf({kRows, kInputs}, x)}}, {{"second", arrayOf({kRows, kOutputs}, targets)}}},
                    1)
                .record;

        const ByHand narrow(x, targets, first, second, own.compute, scale),
            wide(x, targets, first, second, kFloat32, scale);
        struct Expected {
            Values output, wideOutput, gradient, wideGradient, computed, derived, weights;
        };
        const std::vector<Expected> layers{
            {narrow.z, wide.z, narrow.dfirst, wide.dfirst, joinedValues({x, narrow.z}), narrow.dfirst, first},
            {narrow.h, wide.h, narrow.dh, wide.dh, narrow.h, narrow.dz, {}},
            {narrow.y, wide.y, narrow.dsecond, wide.dsecond, narrow.y,
             joinedValues({narrow.dy, narrow.dh, narrow.dsecond}), second}};
        QCOMPARE(probe.layers.size(), layers.size());
        for (size_t i = 0; i < layers.size(); ++i) {
            const LayerStatistics& got = probe.layers[i];
            const Expected& want = layers[i];
            const Values gradient = roundedTo(own.compute, want.gradient);
            VERIFY_NEAR(got.outputError.value_or(-1), errorOf(roundedTo(own.compute, want.output), want.wideOutput),
                        1e-12);
            VERIFY_NEAR(got.gradientError.value_or(-1), errorOf(gradient, want.wideGradient), 1e-12);
            VERIFY_NEAR(got.gradientCosine.value_or(-1),
                        dot(gradient, want.wideGradient) /
                            std::sqrt(dot(gradient, gradient) * dot(want.wideGradient, want.wideGradient)),
                        1e-12);
            VERIFY_NEAR(got.gradientNorm.value_or(-1), std::sqrt(dot(gradient, gradient)) / scale, 1e-12);
            QVERIFY(got.outputs == countedByHand(want.computed, own.compute));
            QVERIFY(got.gradients == countedByHand(want.derived, own.compute));
            QCOMPARE(got.lostUpdates.has_value(), !want.weights.empty());
            Values changes;
            double lost = 0, attempted = 0;
            for (size_t w = 0; w < want.weights.size(); ++w) {
                changes.push_back(-kRate * gradient[w] / scale);
                attempted += changes[w] != 0 ? 1 : 0;
                lost +=
                    changes[w] != 0 && roundTo(want.weights[w] + changes[w], own.variable) == want.weights[w] ? 1 : 0;
            }
            QVERIFY(got.updates == countedByHand(changes, own.variable));
            QCOMPARE(got.lostUpdates.value_or(0), attempted == 0 ? 0 : lost / attempted);
        }
        QCOMPARE(probe.layers[2].gradients.flushed > 0, scale < 1 || own.compute.bits() == 8);
        QCOMPARE(probe.layers[0].lostUpdates > 0.1, own.variable == kBfloat16);
    }

    void theLimitsOfAHistogramAreThoseOfRounding() {
        for (const Format format : {kFloat16, kBfloat16, kFloat8E4m3, kFloat8E5m2, Format{3, 1}, Format{6, 9}}) {
            for (const bool flushes : {false, true}) {
                const auto [survives, isNormal, overflows] = ExponentHistogram::Limits::of(format, flushes);
                const auto rounded = [&](double value, bool justBelow) {
                    return roundTo(justBelow ? std::nextafter(value, 0) : value, format, {.flushes = flushes});
                };
                QVERIFY(rounded(survives, false) > 0 && rounded(survives, true) == 0);
                QVERIFY(rounded(isNormal, false) == format.smallestNormal() &&
                        rounded(isNormal, true) < format.smallestNormal());
                QVERIFY(!std::isfinite(rounded(overflows, false)) && rounded(overflows, true) == format.largest());
            }
        }
    }

    void aLayersDivergenceIsTheDistanceOfItsWeightsFromTheTwins() {
        ToyProblem problem = twelveLayerProblem();
        problem.project.variants = {{"bf16", {kMixedBfloat16}}, {"fp32"}};
        problem.project.training.probeEvery = 12;
        const TrainingResult trained = trainOn(problem);
        const ProbeRecord& last = trained.runs[0].probes.back();
        QCOMPARE(last.step, 24);
        std::map<std::string, Values> own, twin;
        for (size_t i = 0; const auto& [name, array] : trained.weights[0]) {
            const std::string layer = name.substr(0, name.find('/'));
            const Values theirs = valuesOf(trained.weights[1][i++].array);
            if (name.find("moving") != std::string::npos) continue;
            own[layer] = joinedValues({own[layer], valuesOf(array)});
            twin[layer] = joinedValues({twin[layer], theirs});
        }
        for (const LayerStatistics& layer : last.layers)
            VERIFY_NEAR(layer.divergence.value_or(-1),
                        own.contains(layer.layer) ? errorOf(own[layer.layer], twin[layer.layer]) : -1, 1e-12);
        for (const LayerStatistics& layer : trained.runs[1].probes.back().layers)
            QVERIFY(layer.outputError == 0.0 && layer.divergence.value_or(0) == 0);
    }

    void aSampleOfALargeLayerEstimatesItsError() {
        const ToyProblem problem = classification(
            chain({8}, {{"wide", "Dense", {{"units", 4096}}}, {"head", "Dense", {{"units", 3}}}}), {8}, 3);
        const auto backend = makeCpuBackend();
        Arena arena(*backend);
        const Batch batch = problem.source().training(1);
        Graph front = problem.project.graph;
        front.outputs = {{"wide", {"wide"}}};
        const auto outputUnder = [&](const Policy& policy) {
            Runner runner({.graph = front, .seed = 3}, {policy}, {}, arena);
            const Runner::Result result = runner.run(Mode::Infer, batch);
            return valuesOf(result.read(result.plan().outputs[0].tensor));
        };
        const double exact = errorOf(outputUnder(kMixedBfloat16), outputUnder({}));
        Trainer trainer(makeTask(problem.project.graph, problem.project.training), {"", {kMixedBfloat16}},
                        LearningRate(0.1), {}, arena);
        VERIFY_NEAR(trainer.probe(batch, 1).record.layers[0].outputError.value_or(0), exact, 0.05 * exact);
    }

    void probesChangeNoBitOfTraining() {
        const auto reference = makeReferenceBackend(), packed = makeCpuBackend({.packBfloat16 = true}),
                   emulator = makeGpuEmulator();
        for (auto [name, problem] : hardCases()) {
            problem.project.training.probeEvery = 2;
            for (const auto& [backend, queued] :
                 {std::pair<Backend*, int>{nullptr, 0}, {packed.get(), 3}, {reference.get(), 0}, {emulator.get(), 0}}) {
                const TrainingResult plain = trainOn(problem, {false, queued, backend}),
                                     probed = trainOn(problem, {true, queued, backend});
                QVERIFY2(plain.weights == probed.weights, name);
                for (size_t i = 0; i < plain.runs.size(); ++i) {
                    const auto fields = [](const StepRecord& step) {
                        return std::tuple(step.loss, step.lossScale, step.skipped, step.twinLoss, step.divergence);
                    };
                    QVERIFY2(std::ranges::equal(plain.runs[i].steps, probed.runs[i].steps, {}, fields, fields), name);
                    QCOMPARE(probed.runs[i].totals.status, RunStatus::Finished);
                    QVERIFY2(plain.runs[i].probes.empty() && !probed.runs[i].probes.empty(), name);
                }
            }
        }
    }

    void theScheduleSpendsUnderFivePercentAndReachesTheEnd() {
        for (const auto& [steps, cost] : {std::pair{1000, 3.0}, {1000, 12.0}, {300'000, 0.5}, {20'000, 6.0}}) {
            ProbeSchedule schedule(steps, 0);
            std::vector<int> probed;
            for (int step = 1; step <= steps; ++step) {
                const bool due = schedule.isDue(step);
                schedule.noteStep(step == 1 ? 40 : 1, false);
                if (!due) continue;
                const double planning = probed.empty() ? 10 : 0;
                schedule.noteProbe(probed.emplace_back(step), cost + planning, planning);
            }
            QVERIFY(schedule.timeFraction() < 0.05 && std::ssize(probed) <= ProbeSchedule::kMaxProbes + 1);
            QVERIFY(probed.front() == 1 && probed.back() > 0.9 * steps);
        }
    }

    void theFirstProbeIsMadeAgainOnceTheScaleHasSettled() {
        ToyProblem problem = classification(chain({6}, {{"head", "Dense", {{"units", 3}}}}), {6}, 1);
        problem.project.variants[0].lossScale.initial = 0x1p24;
        problem.project.training.probeEvery = 1000;
        const RunLog run = trainOn(problem).runs[0];
        QVERIFY(run.probes.front().layers[0].gradients.overflowed > 0);
        QVERIFY(!run.steps[run.probes.back().step - 1].skipped && run.probes.size() <= 3);
    }
};

REGISTER_TEST_CLASS(ProbesTest)
#include "probes_test.moc"
