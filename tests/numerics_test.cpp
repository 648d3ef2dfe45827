#include <QFloat16>

#include "engine/ops/math/element_function.h"
#include "tests/support/models.h"

using namespace mantissa;
using namespace mantissa::testing;

namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

float valueOfBits(Format format, uint16_t bits) {
    return format == kBfloat16 ? widenBfloat16(bits) : static_cast<float>(std::bit_cast<qfloat16>(bits));
}

}  // namespace

class NumericsTest : public QObject {
    Q_OBJECT

private Q_SLOTS:
    void formatsHaveTheirPublishedLimits() {
        QCOMPARE(kFloat16.largest(), 65504.0);
        QCOMPARE(kFloat16.smallestSubnormal(), 0x1p-24);
        QCOMPARE(kBfloat16.largest(), 0x1.fep127);
        QCOMPARE(kFloat32.largest(), double{std::numeric_limits<float>::max()});
        QCOMPARE(kFloat64.smallestNormal(), std::numeric_limits<double>::min());
    }

    void roundingGoesToTheNearestAndTiesToEvenAroundEveryValue() {
        for (const Format format : {kFloat16, kBfloat16}) {
            const FloatRounder rounder(format);
            const auto gives = [&](float given, float wanted) {
                const bool shortCutAgrees = format != kBfloat16 || rounder.mantissaOnly(given) == wanted;
                return roundTo(given, format) == wanted && rounder(given) == wanted && rounder(-given) == -wanted &&
                       shortCutAgrees;
            };
            for (uint16_t bits = 0; std::isfinite(valueOfBits(format, bits)); ++bits) {
                const float low = valueOfBits(format, bits), high = valueOfBits(format, bits + 1);
                const float gap = std::isfinite(high) ? high - low : low - valueOfBits(format, bits - 1);
                const float tie = low + gap / 2;
                QVERIFY2(gives(low, low) && gives(std::nextafter(tie, 0.0F), low) &&
                             gives(tie, bits % 2 == 0 ? low : high) && gives(std::nextafter(tie, INFINITY), high),
                         qPrintable(QString::number(low)));
            }
        }
    }

    void roundingKeepsEveryNanAndTheSignOfZero() {
        for (const uint32_t bits : {0x7F80'0001U, 0x7FFF'FFFFU, 0xFFFF'FFFFU, 0x7FC0'0000U}) {
            QVERIFY(std::isnan(FloatRounder(kFloat16)(std::bit_cast<float>(bits))));
            QVERIFY(std::isnan(
                widenBfloat16(packBfloat16(FloatRounder(kBfloat16).mantissaOnly(std::bit_cast<float>(bits))))));
        }
        QVERIFY(std::signbit(FloatRounder(kFloat16)(-1e-10F)));
        QCOMPARE(roundTo(-kInfinity, kFloat16), -kInfinity);
    }

    void aDoubleIsRoundedOnceAndNotByWayOfFloat32() { QCOMPARE(roundTo(1 + 0x1p-8 + 0x1p-40, kBfloat16), 1 + 0x1p-7); }

    void float32FunctionsFollowTheCLibrary() {
        // A few last bits, or a few of the largest value's where a slope crosses zero.
        for (int kind = 0; kind <= static_cast<int>(Function::Mish); ++kind) {
            const ElementFunction function{static_cast<Function>(kind), 0.5, 0.25, 4};
            for (const double given : valuesOf(randomArray({4000}, kind, -12, 12))) {
                const auto x = static_cast<float>(given);
                std::array<double, 2> narrow{}, wide{};
                math::withCurve<float>(function,
                                       [&](const auto& curve) { narrow = {curve.value(x), curve.gradient(x, 1)}; });
                math::withCurve<double>(function,
                                        [&](const auto& curve) { wide = {curve.value(x), curve.gradient(x, 1)}; });
                for (size_t i = 0; i < 2; ++i) VERIFY_NEAR(narrow[i], wide[i], 1e-6 * std::abs(wide[i]) + 2e-7);
            }
        }
    }

    void everyFunctionPassesNanOn() {
        for (int kind = 0; kind <= static_cast<int>(Function::Mish); ++kind) {
            math::withCurve<float>({static_cast<Function>(kind), 0, 0, 6}, [](const auto& curve) {
                QVERIFY(std::isnan(curve.value(NAN)) && std::isnan(curve.gradient(NAN, 1)) &&
                        std::isnan(curve.gradient(-5, NAN)));
            });
        }
    }

    void policiesReadTheirOwnNames() {
        for (const Policy& policy : knownPolicies()) QCOMPARE(Policy::parse(policy.name()), policy);
        VERIFY_CONTAINS(refusalOf([] { Policy::parse("half"); }), "mixed_float16");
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

    void scaleBounds() {
        LossScaler falling({}, true), rising({.growthInterval = 1}, true);
        int skips = 0;
        while (falling.update(false) == StepOutcome::Skipped) ++skips;
        QCOMPARE(skips, 39);
        QCOMPARE(falling.scale(), 0x1p-24);
        for (int step = 0; step < 200; ++step) rising.update(true);
        QCOMPARE(rising.scale(), 0x1p64);
    }
};

QTEST_GUILESS_MAIN(NumericsTest)
#include "numerics_test.moc"
