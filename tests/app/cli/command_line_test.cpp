#include "engine/io/array_files.h"
#include "engine/io/project/project_file.h"
#include "engine/runs/store/store.h"
#include "engine/training/preflight_checks.h"
#include "tests/support/program.h"
#include "tests/support/suites.h"

using namespace mantissa;
using namespace mantissa::testing;

class CommandLineTest : public QObject {
    Q_OBJECT

    std::unique_ptr<TempDir> folder_;

    ProgramRun run(const QString& arguments) { return {*folder_, arguments.split(' ', Qt::SkipEmptyParts)}; }
    std::string contents(const char* name) { return contentsOf(*folder_ / name); }

private Q_SLOTS:
    void init() {
        folder_ = std::make_unique<TempDir>();
        saveProject(smallProject(folder_->path()), *folder_ / "small.mantissa");
        const std::string keras = contentsOf(oracleCase("adam") / "model.keras");
        folder_->write("model.keras", keras);
        folder_->write("cut.keras", keras.substr(0, keras.size() / 2));
        folder_->write("cut.npz", contents("data.npz").substr(0, 999));
        folder_->write("cut.mantissa", contents("small.mantissa").substr(0, 999));
        folder_->write("notes.txt", "Neither a model, data nor a store, but long enough to be taken for any of them.");
    }

    void trainPrintsEachStepAndThenASummary() {
        std::vector<Config> lines = run("train small.mantissa --variant fp16 --steps 4 --json").lines();
        QCOMPARE(lines.size(), 5U);
        QVERIFY(lines[1]["step"] == 2 && lines[1]["loss_scale"] == 0x1p21 && lines[1]["skipped"] == true);
        QVERIFY(lines[1]["twin_loss"].isNumber() && lines[1]["divergence"].number() > 0 && !lines[1].contains("run"));
        QVERIFY(lines[4]["run"] == 1 && lines[4]["status"] == "finished" && lines[4]["steps"] == 4);
        QVERIFY(lines[4]["step_ms"].number() > 0 && lines[4]["val_accuracy"].isNumber());
    }

    void withSeveralVariantsEachLineNamesItsRun() {
        std::vector<Config> lines =
            run("train --variant bf16 --variant fp32 small.mantissa --epochs 1 --no-twin --json").lines();
        QCOMPARE(lines.size(), 8U);
        for (size_t i = 0; i < lines.size(); ++i)
            QVERIFY(lines[i]["run"] == int(i % 2 + 1) && !lines[i].contains("divergence"));
    }

    void dataAloneTrainsAProposedModel() {
        std::string table = "a,kind,price\n";
        for (int row = 0; row < 100; ++row)
            table += fmt::format("{}{}{}\n", row, row < 50 ? ",low," : ",high,", 70'000 + 10 * row);
        folder_->write("table.csv", table);
        QVERIFY(run("train --data table.csv --target kind --validation-split 0.2 --json")
                    .lines()
                    .back()["val_accuracy"]
                    .number() >= 0.95);
        QVERIFY(run("train --data generated:spirals --validation-split 0.2 --no-twin --json")
                    .lines()
                    .back()["val_accuracy"]
                    .number() > 0.9);

        std::vector<Config> lines = run("check --data table.csv --policy mixed_float16 --json").lines();
        const auto hazard = std::ranges::find_if(lines, [](Config& line) { return line["hazard"] == "target-range"; });
        QVERIFY(hazard != lines.end() && (*hazard)["severity"] == "warning" && !(*hazard)["fix"].isNull());
        ProgramRun training = run("train --data table.csv --policy mixed_float16 --steps 1");
        training.finish();
        VERIFY_CONTAINS(training.errors, "exceeds the range of float16");
    }

    void aSavedProposalPredictsWithoutItsTable() {
        folder_->write("table.csv", "a,kind\n100,low\n101,low\n108,high\n109,high\n");
        QCOMPARE(run("train --data table.csv --save trained.mantissa").finish(), 0);
        std::filesystem::remove(*folder_ / "table.csv");
        folder_->write("new.csv", "a\n109\n108\n");
        ProgramRun prediction = run("predict trained.mantissa --data new.csv --out y.npz");
        QCOMPARE(prediction.finish(), 0);
        VERIFY_CONTAINS(prediction.errors, "in order: high, low");
        const Array scores = loadNpz(*folder_ / "y.npz").at(0).array;
        QVERIFY(scores.at(0) > scores.at(1) && scores.at(2) > scores.at(3));
    }

    void arraysAreFoundUnderOtherNames() {
        const Array x = randomArray({40, 3}, 1, 1000, 1001), y = randomArray({40}, 2);
        saveNpz(*folder_ / "learn.npz", {{"X_train", x}, {"y_train", y}, {"X_test", x}, {"y_test", y}});
        QVERIFY(run("train --data learn.npz --steps 1 --json").lines().back()["val_mae"].isNumber());
        saveNpz(*folder_ / "plain.npz", {{"arr_0", x}, {"arr_1", y}});
        QCOMPARE(run("train --data plain.npz --steps 1 --save plain.mantissa").finish(), 0);
        QCOMPARE(run("predict plain.mantissa --data plain.npz --out y.npz").finish(), 0);
        // In bfloat16 these inputs would all be 1000.
        QCOMPARE(openModel(*folder_ / "plain.mantissa").variants[0].policies.of("rescale"), Policy{});
    }

    void aRunIsListedAndExported() {
        QCOMPARE(run("train small.mantissa --steps 5").finish(), 0);
        QVERIFY(run("runs --json").lines().at(0)["policy"] == "mixed_bfloat16");
        QCOMPARE(run("export last 1 --format csv --out log.csv").finish(), 0);
        QCOMPARE(std::ranges::count(contents("log.csv"), '\n'), 6);
        QCOMPARE(run("export 1 --format jsonl --out log.jsonl").finish(), 0);
        QCOMPARE(std::ranges::count(contents("log.jsonl"), '\n'), 5);
    }

    void aStoreGivenBeforeTheCommandIsUsed() {
        QCOMPARE(run("--store other.sqlite train small.mantissa --steps 1").finish(), 0);
        QVERIFY(!std::filesystem::exists(*folder_ / "runs.sqlite"));
        QCOMPARE(run("--store missing.sqlite runs --store other.sqlite --json").lines().size(), 1U);
    }

    void twoProcessesWithOneSeedSaveTheSameBytes() {
        for (const char* arguments : {"--seed 7 --save a.npz", "--seed 7 --save b.npz", "--seed 8 --save c.npz"}) {
            QCOMPARE(run(QString("train small.mantissa ") + arguments).finish(), 0);
        }
        QCOMPARE(contents("a.npz"), contents("b.npz"));
        QVERIFY(contents("a.npz") != contents("c.npz"));
    }

    void savedWeightsPredictWhatWasLearnt() {
        QCOMPARE(run("train small.mantissa --save w.npz").finish(), 0);
        QCOMPARE(run("predict small.mantissa --set model.weights=w.npz --layer-policy Dense=float64 --data data.npz "
                     "--out y.npz")
                     .finish(),
                 0);
        const auto logits = std::get<std::vector<double>>(loadNpz(*folder_ / "y.npz").at(0).array.values);
        int correct = 0;
        for (int64_t row = 0; row < 100; ++row)
            correct += math::firstMaximum(&logits.at(3 * row), 3) == row % 3 ? 1 : 0;
        QVERIFY(correct >= 95);
    }

    void noStepsSavesAModelsOwnOrFreshWeightsWithoutData() {
        QCOMPARE(run("train model.keras --steps 0 --save own.npz").finish(), 0);
        QCOMPARE(run("train model.keras --steps 0 --reinit --save fresh.npz").finish(), 0);
        QCOMPARE(loadNpz(*folder_ / "own.npz").at(1).array,
                 openModel(*folder_ / "model.keras").weights->at("hidden_a/bias"));
        QCOMPARE(std::ranges::max(valuesOf(loadNpz(*folder_ / "fresh.npz").at(1).array)), 0.0);
    }

    void aRunThatEndsInNanExitsWith1AndItsCause() {
        ProgramRun failing = run(
            "train small.mantissa --policy mixed_float16 --loss-scale off --set training.losses.0.weight=1e9 --json");
        QCOMPARE(failing.finish(), 1);
        QVERIFY(failing.lines().back()["status"] == "failed");
        VERIFY_CONTAINS(failing.errors, "loss scaling is off: a gradient in head reached");
    }

    void aRunThatHasTakenEveryStepStillFailsIfItEndsInNan() {
        ProgramRun overflowing =
            run("train small.mantissa --policy float32 --loss-scale 2^0 --steps 1 --set "
                "training.optimizer.config.learning_rate=1e45");
        QCOMPARE(overflowing.finish(), 1);
        VERIFY_CONTAINS(overflowing.errors, "the weight conv/kernel holds NaN or infinity");

        saveNpz(*folder_ / "nan.npz", {{"x", randomArray({4, 6, 6}, 1, NAN, NAN)}, {"y", arrayOf({4}, {0, 1, 2, 0})}});
        ProgramRun skipping = run("train small.mantissa --variant fp16 --data nan.npz --steps 2");
        QCOMPARE(skipping.finish(), 1);
        VERIFY_CONTAINS(skipping.errors, "Every step was skipped");
    }

    void weightsThatFitOnlyInPartAreNamed() {
        saveNpz(*folder_ / "w.npz", {{"head/bias", arrayOf({3}, {0, 0, 0})}, {"haed/kernel", arrayOf({1}, {0})}});
        for (const char* verb : {"train --steps 1 --json", "predict --data data.npz --out y.npz"}) {
            ProgramRun partial = run(QString(verb) + " small.mantissa --set model.weights=w.npz");
            QCOMPARE(partial.finish(), 0);
            VERIFY_CONTAINS(partial.errors, "Unused: haed/kernel. Drawn from the seed: conv/kernel");
        }
    }

    void aSignalStopsTheRunWithEverythingKept() {
        ProgramRun endless = run("train small.mantissa --steps 2000000000 --save w.npz --json");
        QVERIFY(endless.process.waitForReadyRead());
        endless.process.terminate();
        QCOMPARE(endless.finish(), 1);
        Config stored = run("runs --json").lines().at(0);
        QVERIFY(stored["status"] == "stopped" && stored["steps"] == int(endless.lines().size() - 1));
        QCOMPARE(loadNpz(*folder_ / "w.npz").size(), 8U);
    }

    void aKilledRunIsListedAsInterrupted() {
        ProgramRun endless = run("train small.mantissa --steps 2000000000 --json");
        QVERIFY(endless.process.waitForReadyRead());
        endless.process.kill();
        endless.finish();
        QVERIFY(run("runs --json").lines().at(0)["status"] == "interrupted");
    }

    void checkShowsHowEachVariableIsStoredAndRead() {
        std::vector<Config> layers =
            run("check small.mantissa --variant fp16 --layer-policy head=_infer --json").lines();
        const auto formatsOf = [](Config& layer) {
            Config variable = layer["variables"].as<Value::List>().at(0).as<Config>();
            return variable["stored"].describe() + variable["read"].describe() + variable["slots"].describe();
        };
        QCOMPARE(formatsOf(layers.at(1)), "'float32''float16''float32'");
        QCOMPARE(formatsOf(layers.at(2)), "'float32''float32''float32'");
        QCOMPARE(formatsOf(layers.at(7)), "'float16''float16''float16'");
        QVERIFY(layers[1]["casts_from"] == Value::List{"float32"} && layers[2]["casts_from"] == Value::List{});
        ProgramRun table = run("check small.mantissa --variant fp16");
        QCOMPARE(table.finish(), 0);
        VERIFY_CONTAINS(table.output.simplified(), "conv/kernel [3, 3, 1, 4] float32 float16 float32");
    }

    void roundPrintsANumberToALine() {
        const auto printed = [&](const char* arguments) {
            ProgramRun rounding = run(QString("round --format ") + arguments);
            return rounding.finish() == 0 ? rounding.output.simplified() : rounding.errors;
        };
        QCOMPARE(printed("float16 0.1 -1e5 -inf -.5 2^-25 1/3"), "0.0999755859375 -inf -inf -0.5 0 0.333251953125");
        QCOMPARE(printed("float16 1e5 --rounding zero -0.9999"), "65504 -0.99951171875");
        QCOMPARE(printed("float8_e4m3fn 500 0.002"), "nan 0.001953125");
        QCOMPARE(printed("float8_e4m3fn --saturate --flush 500 0.002"), "448 0");
        QCOMPARE(printed("mxfp4 100 20 3"), "96 16 0");
    }

    void stochasticRoundingOfAFileIsUnbiasedAndFollowsTheSeed() {
        saveNpz(*folder_ / "x.npz", {{"x", randomArray({100, 1000}, 1, 257.5, 257.5)}});
        for (const char* arguments : {"--seed 1 --out a.npz", "--seed 1 --out b.npz", "--seed 2 --out c.npz"})
            QCOMPARE(run(QString("round --format bfloat16 --rounding stochastic --data x.npz ") + arguments).finish(),
                     0);
        QVERIFY(contents("a.npz") == contents("b.npz") && contents("a.npz") != contents("c.npz"));
        const std::vector<double> values = valuesOf(loadNpz(*folder_ / "a.npz").at(0).array);
        VERIFY_NEAR(static_cast<double>(std::ranges::count(values, 258)), 75'000, 550);  // Four standard deviations.
        QCOMPARE(std::ranges::count(values, 258) + std::ranges::count(values, 256), 100'000);
    }

    void atChangesARunAfterItsStep() {
        std::vector<Config> lines = run("train small.mantissa --steps 4 --at 2:update=kahan --at 1:policy=float16 --at "
                                        "3:learning-rate=0 --json")
                                        .lines();
        QVERIFY(!lines.at(0).contains("lost_updates") && lines[0]["loss_scale"] == 1 &&
                lines.at(1)["loss_scale"] == 32768);
        QVERIFY(run("runs --json").lines().at(0)["arithmetic"].describe().starts_with("'float16: emulated, bfloat16"));
        QCOMPARE(run("export last --out log.csv").finish(), 0);
        VERIFY_CONTAINS(QString::fromStdString(contents("log.csv")), "After step 2, updates became kahan");
        VERIFY_CONTAINS(QString::fromStdString(contents("log.csv")), "After step 3, the learning rate became 0.");
    }

    void everyCommonPolicyTrainsOnEveryBackEnd() {
        for (const std::vector<Policy>& group : commonPolicies()) {
            for (const Policy& policy : group) {
                for (const char* backend : {"cpu", "reference"}) {
                    const std::string options = fmt::format("--policy {} --backend {}", policy.name(), backend);
                    Config summary = run("train small.mantissa --no-twin --json --set training.optimizer.class=SGD "
                                         "--set training.optimizer.config.learning_rate=0.1 " +
                                         QString::fromStdString(options))
                                         .lines()
                                         .back();
                    QVERIFY2(summary["status"] == "finished" && summary["val_accuracy"].number() >= 0.9,
                             options.c_str());
                }
            }
        }
    }

    void devicesListsEachBackEndAndChecksIt() {
        std::vector<Config> lines = run("devices --check --json").lines();
        std::erase_if(lines, [](Config& line) { return line["backend"] == "cuda"; });
        QVERIFY(lines.at(0)["backend"] == "cpu" && lines.at(1)["backend"] == "reference");
        QVERIFY(lines[0]["checks"].number() > 1000 && lines[0]["failures"] == Value::List{});
    }

    void withoutADisplayTheWindowSaysSo() {
        ProgramRun window = run("");
        QCOMPARE(window.finish(), 1);
        VERIFY_CONTAINS(window.errors, "no display");
    }

    void theCommandLineNamesTheFlagThatRemediesAnErrorAndTheEngineDoesNot() {
        const auto openStore = [&] { Store(*folder_ / "notes.txt", Store::Access::Existing).list(); };
        const auto checkModel = [&] { checkTrainable(openModel(*folder_ / "model.keras")); };
        for (const auto& [arguments, engineMessage, cause, flag] :
             {std::tuple{"runs --store notes.txt", refusalOf(openStore), "this is not a Mantissa store", "--store"},
              std::tuple{"train model.keras", refusalOf(checkModel), "the model has no data", "--data"}}) {
            VERIFY_CONTAINS(engineMessage, cause);
            QVERIFY2(!engineMessage.contains(flag), qPrintable(engineMessage));
            ProgramRun refused = run(arguments);
            QCOMPARE(refused.finish(), 2);
            VERIFY_CONTAINS(refused.errors, cause);
            VERIFY_CONTAINS(refused.errors, flag);
        }
    }

    void badInputGetsOneMessageAndStatus2_data() {
        QTest::addColumn<QString>("cause");
        for (const auto& [arguments, cause] : std::initializer_list<std::pair<const char*, const char*>>{
                 {"missing.mantissa", "missing.mantissa: there is no such file"},
                 {"trian small.mantissa", "'trian' is neither a file nor a command"},
                 {"train", "name a MODEL, or give --data"},
                 {"train missing.keras", "missing.keras: there is no such file"},
                 {"train cut.keras", "cut.keras: the file is cut off"},
                 {"train cut.mantissa", "cut.mantissa: this is not valid JSON, or is cut off"},
                 {"train notes.txt", "notes.txt: this is a text file, not a model"},
                 {"train data.npz", "data.npz: this is data, not a model"},
                 {"train .", "this is a folder"},
                 {"train model.keras", "model.keras: the model has no data"},
                 {"train model.keras --data data.npz", "data.npz: 'x' is [100, 6, 6], but the input"},
                 {"train small.mantissa --data missing.npz", "missing.npz: there is no such file"},
                 {"train small.mantissa --data cut.npz", "cut.npz: the file is cut off"},
                 {"train small.mantissa --data notes.txt",
                  "notes.txt: the input 'x' is [batch, 6, 6, 1], but text needs"},
                 {"train small.mantissa --data cut.mantissa", "cut.mantissa: this is not data"},
                 {"train small.mantissa --data .", "the folder holds no images"},
                 {"train small.mantissa --store notes.txt", "notes.txt: this is not a Mantissa store"},
                 {"train small.mantissa --policy half", "--policy: unknown policy 'half'"},
                 {"train small.mantissa --layer-policy nope=float32", "no layer's name or class matches 'nope'"},
                 {"train small.mantissa --variant nope", "no variant 'nope'"},
                 {"train small.mantissa --backend abacus", "no back end 'abacus'"},
                 {"train small.mantissa --loss-scale nan", "--loss-scale"},
                 {"train small.mantissa --batch-size 0", "--batch-size"},
                 {"train small.mantissa --epochs 1.5", "--epochs"},
                 {"train small.mantissa --validation-split 1", "--validation-split"},
                 {"train small.mantissa --frobnicate", "--frobnicate"},
                 {"train small.mantissa --set model.layers.head.config.units=0", "layer 'head': units is 0"},
                 {"train small.mantissa --save missing/w.npz", "missing/w.npz: its folder does not exist"},
                 {"train small.mantissa --save data.npz", "writing would destroy it"},
                 {"predict small.mantissa --data data.npz --out data.npz", "writing would destroy it"},
                 {"predict small.mantissa --data data.npz --out y.npz --set model.weights=model.keras",
                  "model.keras: the weight 'head/kernel': it was saved as"},
                 {"train small.mantissa --set model.weights=data.npz", "holds none of this model's weights"},
                 {"predict small.mantissa --data data.npz --out /dev/null", "/dev/null: this is a device"},
                 {"predict small.mantissa --out y.npz", "--out requires --data"},
                 {"train small.mantissa --update carefully", "--update: unsupported update 'carefully'"},
                 {"train small.mantissa --at soon", "STEP:KEY=VALUE"},
                 {"train small.mantissa --at 5:seed=1", "--at 5:seed=1: after the step, write policy=P"},
                 {"train small.mantissa --set training.early_stopping.monitor=luck",
                  "one of loss, val_loss, val_accuracy"},
                 {"check small.mantissa --set model.layers.head.input_dtype=float32",
                  "expects input of dtype float32, but found bfloat16"},
                 {"round 1", "--format is required"},
                 {"round --format float16", "give either numbers"},
                 {"round --format float16 one", "'one' is not a number"},
                 {"round --format float16 1 --frobnicate", "no option --frobnicate"},
                 {"round --format half 1", "--format: unknown format 'half'"},
                 {"round --format nvfp4 --flush 1", "always keeps subnormals"},
                 {"round --format float16 --data data.npz", "--out"},
                 {"round --format float16 --data data.npz --out data.npz", "writing would destroy it"},
                 {"runs --store missing.sqlite", "missing.sqlite: there is no such file"},
                 {"export last --out a.csv", "runs.sqlite: there is no such file"},
                 {"export last --format doc --out a.doc", "--format is 'doc'"},
             }) {
            QTest::newRow(arguments) << cause;
        }
    }

    void badInputGetsOneMessageAndStatus2() {
        QFETCH(const QString, cause);
        ProgramRun refused = run(QTest::currentDataTag());
        QCOMPARE(refused.finish(), 2);
        VERIFY_CONTAINS(refused.errors, cause);
        QCOMPARE(refused.errors.count('\n'), 1);
        QCOMPARE(refused.output, QString());
        QVERIFY(!std::filesystem::exists(*folder_ / "runs.sqlite"));
    }
};

REGISTER_TEST_CLASS(CommandLineTest)
#include "command_line_test.moc"
