#include "engine/numerics/number_representation.h"
#include "engine/numerics/random.h"
#include "engine/numerics/running_sum.h"
#include "engine/ops/math/activation_functions.h"
#include "engine/support/timing.h"
#include "tests/support/models.h"
#include "tests/support/suites.h"

using namespace mantissa;
using namespace mantissa::testing;

class NumericsTest : public QObject {
    Q_OBJECT

private Q_SLOTS:
    void formatsHaveTheirPublishedLimits() {
        QCOMPARE(kFloat16.largest(), 65504.0);
        QCOMPARE(kFloat16.smallestSubnormal(), 0x1p-24);
        QCOMPARE(kBfloat16.largest(), 0x1.fep127);
        QCOMPARE(kFloat32.largest(), double{std::numeric_limits<float>::max()});
        QCOMPARE(kFloat64.smallestNormal(), std::numeric_limits<double>::min());
        QCOMPARE(kFloat8E4m3.largest(), 448.0);
        QCOMPARE(kFloat8E4m3.smallestSubnormal(), 0x1p-9);
        QCOMPARE(kFloat8E5m2.largest(), 57344.0);
        QCOMPARE(kFloat4E2m1.largest(), 6.0);
        QCOMPARE(Format::parse("e4m3").largest(), 240.0);
    }

    void aDoubleIsRoundedOnceAndNotByWayOfFloat32() { QCOMPARE(roundTo(1 + 0x1p-8 + 0x1p-40, kBfloat16), 1 + 0x1p-7); }

    void aRunningMedianFollowsTheWholeSeries() {
        RunningMedian running;
        for (const double value : {5, 1, 3}) running.add(value);
        QCOMPARE(running.value(), 3.0);
        for (int i = 3; i < 1'000'000; ++i) running.add(i);
        VERIFY_NEAR(running.value(), 500'000, 500);
    }

    void float32FunctionsFollowTheCLibrary() {
        // The tolerance is a few last bits, plus an absolute term for where a derivative crosses zero.
        for (int kind = 0; kind <= static_cast<int>(Function::Mish); ++kind) {
            const ElementFunction function{static_cast<Function>(kind), 0.5, 0.25, 4};
            for (const double given : valuesOf(randomArray({4000}, kind, -12, 12))) {
                const auto x = static_cast<float>(given);
                std::array<double, 2> narrow{}, wide{};
                math::withEvaluator<float>(
                    function, [&](const auto& evaluator) { narrow = {evaluator.value(x), evaluator.gradient(x, 1)}; });
                math::withEvaluator<double>(
                    function, [&](const auto& evaluator) { wide = {evaluator.value(x), evaluator.gradient(x, 1)}; });
                for (size_t i = 0; i < 2; ++i) VERIFY_NEAR(narrow[i], wide[i], 1e-6 * std::abs(wide[i]) + 2e-7);
            }
        }
    }

    void everyFunctionPassesNanOn() {
        for (int kind = 0; kind <= static_cast<int>(Function::Mish); ++kind) {
            math::withEvaluator<float>({static_cast<Function>(kind), 0, 0, 6}, [](const auto& evaluator) {
                QVERIFY(std::isnan(evaluator.value(NAN)) && std::isnan(evaluator.gradient(NAN, 1)) &&
                        std::isnan(evaluator.gradient(-5, NAN)));
            });
        }
    }

    void policiesReadTheirOwnNames() {
        for (const std::vector<Policy>& group : commonPolicies()) {
            for (const Policy& policy : group) QCOMPARE(Policy::parse(policy.name()), policy);
        }
        const std::array formats{kFloat32, kBfloat16, kFloat8E4m3, Format{6, 3}, Format{2, 0}};
        for (int64_t trial = 0; trial < 500; ++trial) {
            auto next = [trial, index = 0U](size_t count) mutable { return RandomKey(trial).bits32(index++) % count; };
            Policy policy{formats[next(5)], formats[next(5)]};
            if (next(2) == 0) policy.recipe = namedRecipes()[next(14)].recipe;
            if (const Format format = formats[next(5)]; format != policy.compute) policy.gradient = format;
            if (const Format format = formats[next(5)]; format != policy.variable) policy.slots = format;
            policy.rounding = {static_cast<RoundingMode>(next(3)), next(2) == 0, next(2) == 0};
            QCOMPARE(Policy::parse(policy.name()), policy);
            const Policies policies{policy, {{"a", {}}}, UpdateMode::Kahan};
            QCOMPARE(policies.summary(), (PolicySummary{policy, 1, UpdateMode::Kahan}));
        }
    }

    void aPolicysNameSaysWhatItDoes() {
        QCOMPARE(Policy::parse("mixed_e6m3"), (Policy{kFloat32, {6, 3}}));
        QCOMPARE(Policy::parse("e6m3"), (Policy{{6, 3}, {6, 3}}));
        QCOMPARE(Policy::parse("mixed_e5m10").name(), "mixed_float16");
        QCOMPARE(Policy::parse("tf32"), (Policy{kFloat32, kFloat32, Recipe::named(RecipeName::Tf32)}));
        QCOMPARE(Policy::parse("mxfp4"), (Policy{kFloat32, kBfloat16, Recipe::named(RecipeName::Mxfp4)}));
        QCOMPARE(Policy::parse("float16+variables:float32+gradients:float16").name(), "mixed_float16");
    }

    void aWrongPolicySaysWhatWouldDo() {
        for (const auto& wrong :
             std::initializer_list<std::pair<const char*, const char*>>{{"half", "mixed_float16"},
                                                                        {"", "unknown policy"},
                                                                        {"mixed_float64", "unknown policy"},
                                                                        {"e9m3", "2 to 8 exponent bits"},
                                                                        {"mixed_e1m3", "2 to 8 exponent bits"},
                                                                        {"e5m24", "0 to 23"},
                                                                        {"e5m", "eXmY"},
                                                                        {"e5m-1", "eXmY"},
                                                                        {"e4294967301m2", "eXmY"},
                                                                        {"float8", "float8_from_mixed_bfloat16"},
                                                                        {"int8_from_float32", "unknown recipe 'int8'"},
                                                                        {"tf32_from_float64", "computes in float64"},
                                                                        {"float16+", "+saturate"},
                                                                        {"float16+slots", "+slots:FORMAT"},
                                                                        {"float16+flush+flush", "twice"},
                                                                        {"float16+rounding:up", "stochastic"},
                                                                        {"_infer+flush", "no options"}}) {
            VERIFY_CONTAINS(refusalOf([&] { Policy::parse(wrong.first); }), wrong.second);
        }
    }

    void numbersAreReadAsPeopleWriteThem() {
        for (const auto& [written, value] : {std::pair{" -6e-8 ", -6e-8},
                                             {"+.5", 0.5},
                                             {"0x1.8p3", 12.0},
                                             {"-2^-14", -0x1p-14},
                                             {"1 / 2^3", 0.125},
                                             {"-inf", -HUGE_VAL}}) {
            QCOMPARE(parseNumber(written), value);
        }
        for (const char* written : {"", "-", "--1", "1,5", "0x", "2^", "2^2^2", "1/2/3", "ten", "1e999"})
            VERIFY_CONTAINS(refusalOf([&] { parseNumber(written); }), QString("'%1'").arg(written));
    }

    void bitsAndNeighboursAreTheFormats() {
        const auto patternOf = [](double value, Format format) {
            const Bits bits = bitsOf(roundTo(value, format), format);
            return fmt::format("{} {} {}", bits.sign, bits.exponent, bits.mantissa);
        };
        QCOMPARE(patternOf(0.1, kFloat16), "0 01011 1001100110");
        QCOMPARE(patternOf(-0x1p-24, kFloat16), "1 00000 0000000001");
        QCOMPARE(patternOf(1e9, kFloat8E5m2), "0 11111 00");
        QCOMPARE(patternOf(448, kFloat8E4m3), "0 1111 110");
        QCOMPARE(patternOf(500, kFloat8E4m3), "0 1111 111");
        const auto around = [](double value, Format format) {
            const auto [below, above] = neighboursOf(value, format);
            return std::pair{below, above};
        };
        QCOMPARE(around(256, kBfloat16), std::pair(255.0, 258.0));
        QCOMPARE(around(-257, kBfloat16), std::pair(-258.0, -256.0));
        QCOMPARE(around(1e6, kFloat16), std::pair(65504.0, HUGE_VAL));
        QCOMPARE(around(1e-30, kFloat16), std::pair(0.0, 0x1p-24));
    }

    void aRunningSumStallsUnlessItIsCured() {
        RunningSum sum(kBfloat16, 0, 1);
        while (sum.additions() < 4096) sum.add();
        QCOMPARE(sum.stalledAfter(), 256);
        QCOMPARE(sum.total(UpdateMode::Nearest), 256.0);
        QCOMPARE(sum.total(UpdateMode::Kahan), 4096.0);
        VERIFY_NEAR(sum.total(UpdateMode::Stochastic), 4096, 600);  // Three standard deviations.
    }

    void anOverflowHalvesTheScaleAndGoodStepsInARowDoubleIt() {
        LossScaler scaler({.growthInterval = 3}, true);
        std::vector<double> scales;
        for (const bool finite : {true, true, false, true, true, true, true}) {
            QCOMPARE(scaler.update(finite), finite ? StepOutcome::Applied : StepOutcome::Skipped);
            scales.push_back(scaler.scale());
        }
        QCOMPARE(scales, (std::vector<double>{32768, 32768, 16384, 16384, 16384, 32768, 32768}));
    }

    void automaticScalingIsOffUnlessTheRangeIsNarrow() {
        LossScaler scaler({}, false);
        QCOMPARE(scaler.scale(), 1.0);
        QCOMPARE(scaler.update(false), StepOutcome::NotFinite);
    }

    void aFixedScaleSkipsUntilTooManyComeInARow() {
        LossScaler scaler({.mode = LossScaleMode::Fixed, .initial = 8}, false);
        for (int skip = 1; skip < 100; ++skip) QCOMPARE(scaler.update(false), StepOutcome::Skipped);
        QCOMPARE(scaler.update(false), StepOutcome::TooManySkips);
        QCOMPARE(scaler.scale(), 8.0);
    }
};

REGISTER_TEST_CLASS(NumericsTest)
#include "numerics_test.moc"
