#include "engine/diagnostics/verdict/verdict.h"

#include <QTest>
#include <random>

#include "engine/diagnostics/remedies.h"
#include "engine/diagnostics/verdict/evidence_log.h"
#include "tests/support/assertions.h"
#include "tests/support/suites.h"

// The verdict as a function of made-up evidence.

using namespace mantissa;
using namespace mantissa::testing;

namespace {

/// A complete run of a classifier whose twin has learnt well, and in which chance is small.
Evidence runWith(double loss, double twinLoss = 0.5, double accuracy = 0.8, double twinAccuracy = 0.8) {
    return {.framework = Framework::Keras,
            .tolerance = 0.02,
            .steps = 1000,
            .plannedSteps = 1000,
            .isComplete = true,
            .hasTwin = true,
            .twinProgress = 1,
            .scores = Scores{1000, true, loss, twinLoss, accuracy, twinAccuracy, 2.3, 0.1, LateGaps{},
                             GapNoise{.overSteps = 0.001, .ofAccuracy = 0.002}}};
}

Evidence withNoise(Evidence run, double deviation) {
    if (run.scores) run.scores->noise = {.overSteps = deviation};
    return run;
}

Evidence withFinding(Evidence run, FindingKind kind, const char* layer, double value = 0) {
    run.findings.push_back(EventRecord::about({layer, StepPass::Forward, "", {kind, "", value, kFloat16}},
                                              EventType::Finding, run.steps,
                                              fmt::format("Something is in {}.", layer)));
    return run;
}

Evidence withGaps(Evidence run, const LateGaps& gaps) {
    if (run.scores) run.scores->gaps = gaps;
    return run;
}

Interval lossHarmOf(const Verdict& verdict) {
    return verdict.loss.value_or(PairedFigure{}).harm.value_or(Interval{NAN, NAN, NAN});
}

}  // namespace

class VerdictTest : public QObject {
    Q_OBJECT

private Q_SLOTS:
    void criticalValuesOfStudentsTMatchTheTables() {
        for (const auto& [degreesOfFreedom, limit] :
             {std::pair{1, 12.706}, {2, 4.303}, {3, 3.182}, {4, 2.776}, {9, 2.262}, {30, 2.042}, {1000, 1.962}})
            VERIFY_NEAR(studentTCriticalValue(0.95, degreesOfFreedom), limit, 5e-4);
    }

    void aSmallGapIsSafeAndNamesItsFramework() {
        Evidence run = runWith(0.502);
        const Verdict verdict = judge(run);
        QVERIFY(verdict.safety == Safety::Safe && verdict.difference == Difference::NoDifferent);
        VERIFY_CONTAINS(verdict.message.c_str(), "Safe in Keras: after 1000 steps, the validation loss is 0.4% above");
        QCOMPARE(judge(run, 0.001).safety, Safety::Inconclusive);
        run.framework = Framework::Ideal;
        VERIFY_CONTAINS(judge(run).message.c_str(), "speaks for neither Keras nor PyTorch");
    }

    void theBriefSaysWhetherItIsTheLossThatIsOpen() {
        Evidence run = runWith(0.502);
        QCOMPARE(judge(run).brief, "the loss is 0.4% above float32's, within the tolerance");
        QCOMPARE(judge(run, 0.005).brief, "the loss is 0.4% above float32's, and chance leaves it open");
        if (run.scores) run.scores->noise = {.overSteps = 0.001, .ofAccuracy = 0.05};
        QCOMPARE(judge(run).brief, "the loss is 0.4% above float32's, but chance leaves room for other harm");
    }

    void aRemedyChangesOnlyWhatItNames() {
        const Policy pure = Policy::parse("bfloat16");
        const Variant variant{"a", {pure, {{"head", Policy::parse("float16")}}}};
        const auto cured = [&](RemedyKind remedy) { return withRemedy(variant, remedy, "norm").value_or(Variant{}); };
        QCOMPARE(cured(RemedyKind::MixedPolicy).policies, (Policies{kMixedBfloat16, {{"head", kMixedFloat16}}}));
        QVERIFY(cured(RemedyKind::Float32).policies.of("norm") == Policy{});
        QVERIFY(cured(RemedyKind::Float32).policies.of("other") == pure);
        QCOMPARE(cured(RemedyKind::ScaleDynamically).lossScale.mode, LossScaleMode::Dynamic);
        QCOMPARE(cured(RemedyKind::ScaleDynamically).policies, variant.policies);
        QVERIFY(!withRemedy(variant, RemedyKind::CorrectRow, "norm"));
    }

    void quantitiesAreWrittenAsPeopleWriteThem() {
        for (const auto& [value, text] : {std::pair{37880.4, "37,880"},
                                          {-1234.5e3, "-1,234,500"},
                                          {0.25, "0.25"},
                                          {999.96, "1,000"},
                                          {3e-9, "3e-09"},
                                          {2e20, "2e+20"}})
            QCOMPARE(describeQuantity(value), text);
    }

    void worseOnEverySeedIsWorseHoweverSeedsVary() {
        std::vector<Evidence> runs;
        for (int seed = 0; seed < 30; ++seed) {
            const double twin = 0.4 + 0.01 * seed;
            runs.push_back(runWith(twin + 0.001 + 0.0001 * (seed % 5), twin));
        }
        const Verdict verdict = judge(runs);
        QVERIFY(verdict.difference == Difference::Worse && verdict.safety == Safety::Safe);
    }

    void equalAccuracyDoesNotExcuseTheLoss() {
        const std::vector runs{runWith(10), runWith(55), runWith(150)};
        QVERIFY(lossHarmOf(judge(runs)).low < 0);  // The seeds' spread alone would not show it.
        QVERIFY(judge(runs).safety == Safety::Unsafe && judge(runs).difference == Difference::Worse);
    }

    void aLargeFallInAccuracyNeedsNoSecondSeed() {
        const Verdict verdict = judge(runWith(0.5, 0.5, 0.22, 0.67));
        QVERIFY(verdict.safety == Safety::Unsafe && verdict.difference == Difference::Worse);
        VERIFY_CONTAINS(verdict.message.c_str(), "the accuracy is 0.220 against 0.670");
    }

    void nothingIsSafeBesideAFloat32ThatNeverLearnt() {
        const Verdict verdict = judge(std::vector(5, runWith(2.3, 2.3, 0.1, 0.1)));
        QVERIFY(verdict.safety == Safety::Inconclusive && verdict.difference == Difference::Unknown);
        VERIFY_CONTAINS(verdict.message.c_str(), "constant prediction");
    }

    void anEqualTrainingLossDoesNotExcuseTheValidation() {
        const LateGaps none{.training = {0, 0, 0, 0}};
        QCOMPARE(judge(withGaps(runWith(3), none)).safety, Safety::Unsafe);
        // However noisy the validation is, a gap beyond the tolerance is never safe.
        for (const double deviation : {0.001, 0.01, 0.1, 1.0})
            QVERIFY(judge(withGaps(withNoise(runWith(0.511), deviation), none)).safety != Safety::Safe);
    }

    void aSeriesEndsAtItsMeanUnlessItHasAClearTrend() {
        const Estimate noisy = estimateEndOf(std::array{1.0, -1.0, 3.0, -1.0, 3.0}, 5);
        VERIFY_NEAR(noisy.value, 1, 1e-12);
        VERIFY_NEAR(noisy.standardError, 5 / std::sqrt(5), 1e-12);
        VERIFY_NEAR(estimateEndOf(std::array{1.0, 2.0, 3.0, 4.0}).value, 4, 1e-12);
        VERIFY_NEAR(estimateEndOf(std::array{1.0, 2.0, 3.0, 4.0}, 0, 0.5).value, 4.5, 1e-12);
        QCOMPARE(estimateEndOf(std::array{2.0, 2.0, 2.0}).standardError, 0.0);
        QCOMPARE(estimateEndOf(std::array{9.0, 2.0}, 1).value, 2.0);
    }

    void theLateStepsSettleWhatTheLastValidationCannot() {
        const Evidence healthy = withNoise(runWith(0.503), 0.01), harmed = withNoise(runWith(0.53), 0.015);
        QCOMPARE(judge(healthy).reason, Verdict::Reason::Chance);
        QCOMPARE(judge(withGaps(healthy, {.training = {0.001, -0.001, 0, 0.001}})).safety, Safety::Safe);
        QCOMPARE(judge(harmed).reason, Verdict::Reason::Chance);
        QCOMPARE(judge(withGaps(harmed, {.training = {0.03, 0.028, 0.033, 0.029}})).safety, Safety::Unsafe);
    }

    void aModestGapNeedsMoreSeedsWhereANudgeWouldGiveOneToo() {
        const auto judgeWith = [](double loss, double divergence, double drift) {
            Evidence run = runWith(loss);
            run.drift = {100, divergence, drift};
            return judge(run).safety;
        };
        QCOMPARE(judgeWith(0.53, 0.05, 0.05), Safety::Inconclusive);
        QCOMPARE(judgeWith(0.53, 0.05, kNudge), Safety::Unsafe);
        QCOMPARE(judgeWith(0.53, 2, 0.05), Safety::Unsafe);
        QCOMPARE(judgeWith(0.58, 0.05, 0.05), Safety::Unsafe);
        QCOMPARE(judgeWith(0.501, 0.05, 0.05), Safety::Safe);
    }

    void aGapThatGrowsOrClosesIsJudgedWhereItEnds() {
        const std::vector growing{-0.008, -0.004, 0.0, 0.004, 0.008}, closing{0.08, 0.06, 0.04, 0.02, 0.0};
        QCOMPARE(judge(withGaps(runWith(0.508), {.loss = growing})).safety, Safety::Inconclusive);
        QCOMPARE(judge(withGaps(runWith(0.5), {.loss = closing})).safety, Safety::Safe);
        // These stretches have the means of a gap that closes at the last step.
        const LateGaps lagging{.training = {0.07, 0.05, 0.03, 0.01}, .loss = closing};
        VERIFY_NEAR(lossHarmOf(judge(withGaps(withNoise(runWith(0.5), 0.004), lagging))).estimate, 0, 1e-4);
    }

    void nearZeroTheToleranceIsOfATrivialPredictorsLoss() {
        QCOMPARE(judge(withNoise(runWith(1e-3, 1e-9), 1e-5)).safety, Safety::Safe);
        VERIFY_CONTAINS(judge(withNoise(runWith(1e-3, 1e-9), 1e-5)).message.c_str(), "tiny beside the 2.3 that");
        QCOMPARE(judge(withNoise(runWith(1e-2, 1e-9), 1e-5)).safety, Safety::Unsafe);
    }

    void whatIsNotFiniteIsUnsafeUnlessFloat32FailsToo() {
        Evidence skipping = runWith(0.5);
        skipping.nonFiniteLosses = 1;
        for (Evidence run : {runWith(INFINITY), runWith(NAN), skipping}) {
            QCOMPARE(judge(std::vector{runWith(0.5), runWith(0.501), run}).safety, Safety::Unsafe);
            run.twinFailed = true;
            QCOMPARE(judge(run).reason, Verdict::Reason::Float32Fails);
        }
    }

    void chanceLeavesItOpenAndSaysHowManySeedsWouldDo() {
        for (const double loss : {0.4, 0.5, 0.53}) {
            const Verdict verdict = judge(withNoise(runWith(loss), 0.02));
            QVERIFY(verdict.reason == Verdict::Reason::Chance && verdict.seedsNeeded >= 4);
            VERIFY_CONTAINS(verdict.message.c_str(), "seeds or more to settle it");
        }
        // So far below its twin, a run shows that chance is large, whatever its own estimate says.
        QCOMPARE(judge(runWith(0.4)).safety, Safety::Inconclusive);
    }

    void aRunThatShowsNoHarmSettlesSomeFindingsAndNotOthers() {
        using enum FindingKind;
        Evidence stalling =
            withGaps(withFinding(runWith(0.5), LostUpdates, "dense"), {.training = std::vector(4, 0.003)});
        QCOMPARE(judge(stalling).safety, Safety::Safe);
        stalling.twinProgress = 0.005;
        QCOMPARE(judge(stalling).reason, Verdict::Reason::OpenFinding);
        for (const FindingKind kind : {SilentOverflow, FallingScale, BackwardOverflow, RoundingError}) {
            const Verdict verdict = judge(withFinding(runWith(0.5), kind, "dense"));
            QVERIFY(verdict.safety == Safety::Safe && verdict.findings.empty());
        }
        for (const FindingKind kind : {ForwardOverflow, LowHeadroom, BackendFault, SlotUnderflow})
            QCOMPARE(judge(withFinding(runWith(0.5), kind, "dense", 6e4)).reason, Verdict::Reason::OpenFinding);
        QCOMPARE(judge(std::vector(3, withFinding(runWith(0.5), LowHeadroom, "dense"))).safety, Safety::Safe);
    }

    void theGravestFindingComesFirstAndGivesTheNextStep() {
        const Verdict verdict = judge(withFinding(withFinding(runWith(2), FindingKind::RoundingError, "late"),
                                                  FindingKind::MergedInputs, "early"));
        QVERIFY(verdict.findings.size() == 2 && verdict.findings[0].layer == "early");
        VERIFY_CONTAINS(verdict.message.c_str(), "Something is in early. Keep early in float32.");
    }

    void aForecastCountsOnlyWithinTheRunsLength() {
        Evidence run = withFinding(runWith(0.5), FindingKind::OverflowAhead, "dense", 3000);
        QCOMPARE(judge(run).safety, Safety::Safe);
        VERIFY_CONTAINS(judge(run).message.c_str(), "A longer run may not be");
        run.isComplete = false;
        run.plannedSteps = 2000;
        QCOMPARE(judge(run).reason, Verdict::Reason::Unfinished);
        run.plannedSteps = 4000;
        QCOMPARE(judge(run).reason, Verdict::Reason::OverflowAhead);
    }

    void aRunThatStopsEarlierThanFloat32WouldIsNotSafe() {
        EvidenceLog log{runWith(0)};
        for (const auto& [loss, twinLoss] : {std::pair{0.6, 0.6}, {0.5, 0.5001}, {0.501, 0.5}})
            log.add(Scores{std::ssize(log.recentScores), true, loss, twinLoss, {}, {}, 2.3, {}, {}, GapNoise{}});
        QCOMPARE(judge(log.snapshot()).reason, Verdict::Reason::StoppedEarly);
    }

    void answersThatChangeAreHarmAtAnEqualLoss() {
        Evidence run = runWith(0.501);
        run.onSameWeights = {.answers = 1000, .agreement = 0.8, .clearChanges = 0.15};
        QCOMPARE(judge(run).reason, Verdict::Reason::AnswersChange);
        run.onSameWeights = {.answers = 1000, .agreement = 0.95, .clearChanges = 0.001};
        QCOMPARE(judge(run).safety, Safety::Safe);
    }

    void intervalsOverSeedsCoverAKnownGapAsOftenAsTheyClaim() {
        std::mt19937_64 random(1);  // NOLINT(bugprone-random-generator-seed)
        std::normal_distribution<double> normal;
        for (const int seeds : {3, 5, 20}) {
            constexpr int kTrials = 1500;
            constexpr double kGap = 0.01;  // Just the tolerance.
            double covered = 0, calledSafe = 0;
            for (int trial = 0; trial < kTrials; ++trial) {
                std::vector<Evidence> runs;
                for (int seed = 0; seed < seeds; ++seed) {
                    const double twin = 0.5 + 0.02 * normal(random);
                    runs.push_back(withNoise(runWith(twin + kGap + 0.004 * normal(random), twin), 0.004));
                }
                const Verdict verdict = judge(runs);
                covered += lossHarmOf(verdict).low <= kGap && kGap <= lossHarmOf(verdict).high ? 1 : 0;
                calledSafe += verdict.safety == Safety::Safe ? 1 : 0;
            }
            VERIFY_NEAR(covered / kTrials, 0.95, 0.017);
            QVERIFY(calledSafe / kTrials < 0.045);
        }
    }

    void intervalsOfSingleRunsCoverAKnownGap() {
        std::mt19937_64 random(2);  // NOLINT(bugprone-random-generator-seed)
        std::normal_distribution<double> normal;
        // The gap wanders about its mean, and forgets where it was in about so many steps.
        for (const double memory : {10.0, 30.0}) {
            constexpr int kTrials = 300, kSteps = 800;
            constexpr double kGap = 0.01, kDeviation = 0.005;
            double covered = 0;
            for (int trial = 0; trial < kTrials; ++trial) {
                EvidenceLog log{runWith(0)};
                double wander = 0;
                for (int64_t step = 1; step <= kSteps; ++step) {
                    wander += kDeviation * std::sqrt(2 / memory) * normal(random) - wander / memory;
                    const double twin = 0.5 + 0.05 * normal(random);
                    log.add(StepRecord{
                        .step = step, .loss = twin + kGap + wander + 0.01 * normal(random), .twinLoss = twin});
                    if (step % 100 == 0)
                        log.add(
                            Scores{.step = step, .loss = 0.5 + kGap + wander, .twinLoss = 0.5, .noise = GapNoise{}});
                }
                const Interval harm = lossHarmOf(judge(log.snapshot()));
                covered += harm.low <= kGap && kGap <= harm.high ? 1 : 0;
            }
            QVERIFY2(covered / kTrials > 0.925, qPrintable(QString::number(covered / kTrials)));
        }
    }
};

REGISTER_TEST_CLASS(VerdictTest)
#include "verdict_test.moc"
