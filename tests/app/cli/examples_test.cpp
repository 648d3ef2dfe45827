// Each example, on the real Fashion-MNIST, shows what its card in the window claims.

#include "tests/support/program.h"
#include "tests/support/suites.h"

using namespace mantissa;
using namespace mantissa::testing;

class ExamplesTest : public QObject {
    Q_OBJECT

    TempDir folder_;

    /// Trains the example, and returns the summary of each run.
    std::vector<Config> train(const QString& example, const QStringList& options) {
        const QString project = MANTISSA_SOURCE_DIR "/projects/" + example + ".mantissa";
        std::vector<Config> lines = ProgramRun(folder_, QStringList{"train", project, "--json"} + options).lines();
        std::erase_if(lines, [](const Config& line) { return !line.contains("status"); });
        return lines;
    }

private Q_SLOTS:
    void initTestCase() {
        if (!std::filesystem::exists("/usr/share/datasets/fashion-mnist"))
            QSKIP("dataset-fashion-mnist is not installed");
    }

    void oneEpochOfTheCnnInBfloat16KeepsUpWithFloat32() {
        Config run = train("fashion-cnn", {"--epochs", "1"}).at(0);
        QVERIFY(run["val_accuracy"].number() >= 0.85);
        VERIFY_NEAR(run["val_accuracy"].number(), run["twin_val_accuracy"].number(), 0.02);
    }

    void theAugmentedNetworkLearnsAsItsTwinDoes() {
        Config run = train("fashion-augment", {"--epochs", "1"}).at(0);
        QVERIFY(run["val_accuracy"].number() >= 0.8);
        VERIFY_NEAR(run["val_accuracy"].number(), run["twin_val_accuracy"].number(), 0.025);
    }

    void efficientNetLearnsTheShapes() {
        const QString project = MANTISSA_SOURCE_DIR "/projects/efficientnet-augment.mantissa";
        const std::vector<Config> lines =
            ProgramRun(folder_, {"train", project, "--set", "model.layers.resize.config.height=48", "--set",
                                 "model.layers.resize.config.width=48", "--batch-size", "32", "--steps", "120",
                                 "--no-twin", "--json"})
                .lines();
        QCOMPARE(lines.size(), 121U);
        const auto meanLossFrom = [&](size_t first) {
            double sum = 0;
            for (const Config& line : std::span(lines).subspan(first, 15)) sum += line.at("loss").number();
            return sum / 15;
        };
        QVERIFY2(meanLossFrom(105) < 0.85 * meanLossFrom(0),
                 fmt::format("{} to {}", meanLossFrom(0), meanLossFrom(105)).c_str());
    }

    void theSawToothKeepsSkippingAndStillLearns() {
        Config run = train("saw-tooth", {}).at(0);
        QVERIFY(run["skipped_steps"].number() > 15 && run["val_accuracy"].number() > 0.83);
    }

    void lossScalingSavesGradientsThatVanish() {
        std::vector<Config> runs = train("vanishing-gradients", {"--variant", "unscaled", "--variant", "scaled"});
        QVERIFY(runs.at(0)["val_accuracy"].number() < 0.2);
        VERIFY_NEAR(runs.at(1)["val_accuracy"].number(), runs[1]["twin_val_accuracy"].number(), 0.005);
    }

    void stochasticRoundingAndKahanSummationSaveLostUpdates() {
        std::vector<Config> runs = train("lost-updates", {"--variant", "stochastic", "--variant", "Kahan"});
        QCOMPARE(runs.size(), 2U);
        for (Config& run : runs) VERIFY_NEAR(run["val_accuracy"].number(), run["twin_val_accuracy"].number(), 0.005);
    }

    void masterWeightsSaveUpdatesThatAreLost() {
        std::vector<Config> runs =
            train("lost-updates", {"--variant", "bfloat16 weights", "--variant", "master weights"});
        QVERIFY(runs.at(0)["val_accuracy"].number() < 0.4);
        VERIFY_NEAR(runs.at(1)["val_accuracy"].number(), runs[1]["twin_val_accuracy"].number(), 0.005);
    }
};

REGISTER_TEST_CLASS(ExamplesTest)
#include "examples_test.moc"
