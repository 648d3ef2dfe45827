// The state that survives saves, forks and fixes (preprocessing, optimizer, planned changes), and how runs identify
// their data.

#include "engine/data/data_digest.h"
#include "engine/io/array_files.h"
#include "engine/io/project/project_file.h"
#include "engine/runs/store/store.h"
#include "engine/training/run_changes.h"
#include "tests/support/program.h"
#include "tests/support/suites.h"
#include "tests/support/user_files.h"

using namespace mantissa;
using namespace mantissa::testing;

namespace fs = std::filesystem;

class ContinuityTest : public QObject, ProgramFixture {
    Q_OBJECT

    RunLog stored(int64_t id) const { return Store(path("runs.sqlite"), Store::Access::Existing).load(id); }

    /// Trains a classifier of three animals as run 1.
    void trainAnimals(const QString& extraOptions = {}) {
        folder_->write("t.csv", animalTable(90, 1, {"ant", "bee", "cat"}));
        VERIFY_RUNS("train --data t.csv --validation-split 0.2 --epochs 15 " + extraOptions);
    }

    /// Changes one digit, without changing the file's size.
    void editLastRow(const std::string& name) const {
        std::string table = read(name);
        table[table.rfind('.') + 1] ^= 1;
        folder_->write(name, table);
    }

    /// Exports the run's report, extracts the project embedded in it, and runs the report's command to reproduce the
    /// run.
    void reproduceFromReport(int id) {
        VERIFY_RUNS(QString("export %1 --out r.html").arg(id));
        const QString page = QString::fromStdString(read("r.html"));
        QVERIFY(!page.contains("differs from this run"));
        const auto found =
            QRegularExpression("base64,([^']*)'>(run-\\d+.mantissa)</a>:</p><pre>mantissa (.*?)</pre>").match(page);
        folder_->write(found.captured(2).toStdString(),
                       QByteArray::fromBase64(found.captured(1).toLatin1()).toStdString());
        VERIFY_RUNS(found.captured(3) + " --save again.npz");
    }

private Q_SLOTS:
    void init() { folder_ = std::make_unique<TempDir>(); }

    void aTablesPreprocessingIsSavedWithTheWeights() {
        trainAnimals("--save m.mantissa");
        folder_->write("later.csv", animalTable(20, 2, {"cat", "bee"}));
        VERIFY_RUNS("predict m.mantissa --data later.csv --out wanted.csv");
        QCOMPARE(readTableCells(path("wanted.csv")).at(1).at(1), "cat");
        VERIFY_RUNS("train --data later.csv --set model.layers.logits.config.units=3 --steps 0 --save blank.mantissa");
        VERIFY_RUNS("fork 1 --data later.csv --epochs 46 --at 45:learning-rate=0 --save fork.mantissa");
        fs::remove(path("t.csv"));
        for (const char* name : {"s.mantissa", "s.keras", "s.npz"}) VERIFY_RUNS(QString("resume 1 --save ") + name);
        for (const char* model : {"s.mantissa", "s.keras", "fork.mantissa", "blank.mantissa --set model.weights=s.npz",
                                  "blank.mantissa --set model.weights=s.keras"}) {
            VERIFY_RUNS(QString("predict %1 --data later.csv --out got.csv").arg(model));
            QVERIFY2(read("got.csv") == read("wanted.csv"), model);
        }
        // Raw numbers mean the same in an array as in a table.
        const QStringList first = readTableCells(path("later.csv")).at(1);
        saveNpz(path("raw.npz"), {{"x", arrayOf({1, 2}, {first[0].toDouble(), first[1].toDouble()})}});
        for (const char* model : {"s.mantissa", "s.keras"}) {
            VERIFY_RUNS(QString("predict %1 --data raw.npz --out got.csv").arg(model));
            QCOMPARE(readTableCells(path("got.csv")).at(1).mid(1), readTableCells(path("wanted.csv")).at(1).mid(1));
        }
    }

    void anImageModelKeepsItsClasses() {
        writeImages(path("all"), 10, {"blue", "green", "red"});
        writeImages(path("later"), 10, {"green", "red"});
        fs::rename(path("later/red"), path("later/Red"));
        VERIFY_RUNS("train --data all --epochs 40 --no-twin --save m.mantissa");
        VERIFY_RUNS("export 1 --out m.keras");
        Project withoutClasses = openModel(path("m.mantissa"));
        withoutClasses.data.classes.clear();  // They can still be read from the project's image folder.
        saveProject(withoutClasses, path("unsaid.mantissa"));
        for (const char* model : {"m.mantissa", "m.keras", "unsaid.mantissa"}) {
            VERIFY_RUNS(QString("train %1 --data later --validation-split 0.5 --steps 0 --json").arg(model));
            QVERIFY2(lastLine().at("val_accuracy").number() == 1, model);
        }
        writeImages(path("later"), 1, {"yellow"});
        VERIFY_REFUSED("train m.mantissa --data later --steps 0", "it has 4 classes");
    }

    void aForkOnOtherTextKeepsItsVocabulary() {
        folder_->write("a.txt", QString("the quick brown fox ").repeated(30).toStdString());
        folder_->write("b.txt", QString("the fox ").repeated(60).toStdString());
        VERIFY_RUNS("train --data a.txt --steps 1 --save a.mantissa");
        VERIFY_RUNS("fork 1 --data b.txt --steps 2 --save b.mantissa");
        QVERIFY(openModel(path("b.mantissa")).data.vocabulary == openModel(path("a.mantissa")).data.vocabulary);
    }

    void continuingFromASavedProjectEqualsAnUnbrokenRun() {
        folder_->write("t.csv", animalTable(32, 1, {"ant", "bee"}));
        const QString options = "train --data t.csv --no-shuffle --policy mixed_float16 --set training.warmup_steps=8 ";
        VERIFY_RUNS(options + "--steps 10 --save whole.npz");
        VERIFY_RUNS(options + "--steps 5 --save half.mantissa");
        VERIFY_RUNS("train half.mantissa --steps 5 --save rest.npz");
        QVERIFY(loadNpz(path("rest.npz")) == loadNpz(path("whole.npz")));
        VERIFY_RUNS(options + "--steps 5 --at 2:learning-rate=0.125 --save changed.mantissa");
        VERIFY_RUNS("train changed.mantissa --steps 1");
        QCOMPARE(stored(5).steps.at(0).learningRate, 0.125);
        ProgramRun(*folder_, {"train", "--data", "t.csv", "--steps", "4", "--save", "slowed.keras", "--set",
                              R"(training.rate_changes=[{"after_epochs": 2, "factor": 0.25}])"})
            .finish();
        VERIFY_RUNS("train slowed.keras --data t.csv --steps 1");
        VERIFY_NEAR(stored(7).steps.at(0).learningRate, stored(6).steps.back().learningRate, 1e-10);
        fs::remove(path("t.csv"));
        VERIFY_RUNS("train half.mantissa --steps 0 --save half.keras");
    }

    void theModelOfARunWhoseScaleOverflowedOpens() {
        folder_->write("t.csv", animalTable(32, 1, {"ant", "bee"}));
        QCOMPARE(run("train --data t.csv --policy mixed_bfloat16 --steps 200 --loss-scale dynamic "
                     "--set variants.0.loss_scale.growth_interval=1"),
                 1);
        QVERIFY(std::isinf(stored(1).steps.back().lossScale));
        VERIFY_RUNS("export 1 --out stuck.mantissa");
        VERIFY_RUNS("train stuck.mantissa --loss-scale off --steps 1");
    }

    void aFixKeepsItsScaleAndTheChangesStillToCome() {
        folder_->write("h.csv", priceTable());
        QCOMPARE(run("train --data h.csv --policy mixed_float16 --steps 150 --at 120:learning-rate=0.00001 "
                     "--at 130:layer-policy=dense_1=float32"),
                 1);
        VERIFY_RUNS("explain 1 --fix --save fixed.mantissa");
        const RunLog fixed = stored(2);
        QCOMPARE(fixed.steps.back().learningRate, 0.00001);
        const Project saved = openModel(path("fixed.mantissa"));
        QVERIFY(saved.variants[0].policies.of("prediction") == Policy{} &&
                saved.variants[0].policies.of("dense_1") == Policy{});
        VERIFY_RUNS("train fixed.mantissa --steps 1");
        QCOMPARE(stored(3).steps.at(0).lossScale, fixed.steps.back().lossScale);
        reproduceFromReport(2);
        QVERIFY(*sharedWeights(loadNpz(path("again.npz"))) == *saved.weights);
    }

    void aForkKeepsTheChangesStillToCome() {
        folder_->write("t.csv", animalTable(32, 1, {"ant", "bee"}));
        const QString options = "train --data t.csv --at 6:learning-rate=0.25 --at 7:layer-policy=logits=float32 ";
        VERIFY_RUNS(options + "--steps 4");
        VERIFY_RUNS("fork 1 --steps 10 --policy mixed_float16 --at 5:update=kahan --save fork.npz");
        VERIFY_RUNS(options + "--steps 10 --at 4:policy=mixed_float16 --at 5:update=kahan --save whole.npz");
        QVERIFY(loadNpz(path("fork.npz")) == loadNpz(path("whole.npz")));
        QCOMPARE(stored(2).steps.back().learningRate, 0.25);
    }

    void aPlannedChangeKeepsWhatWasChangedMeanwhile() {
        const Policies start{kMixedFloat16, {{"a", kMixedFloat16}}};
        Policies fixed = start, planned = start;
        fixed.overrides["a"] = {};
        planned.overrides["b"] = kMixedBfloat16;
        QVERIFY(applyPolicyDiff(fixed, start, planned) ==
                (Policies{kMixedFloat16, {{"a", {}}, {"b", kMixedBfloat16}}}));
    }

    void theDataDigestCoversAllContent() {
        const std::string table = animalTable(500, 1, {"ant", "bee"});
        const std::string digest = digestOfData({folder_->write("a.csv", table)});
        QCOMPARE(digestOfData({folder_->write(
                     "b.csv", "\xEF\xBB\xBF" + QByteArray::fromStdString(table).replace("\n", "\r\n").toStdString())}),
                 digest);
        QVERIFY(digestOfData({path("a.csv"), path("b.csv")}) != digest);
        editLastRow("a.csv");
        QVERIFY(digestOfData({path("a.csv")}) != digest);

        saveNpz(path("a.npz"), {{"x", arrayOf({2}, {1, 2})}, {"y", arrayOf({2}, {0, 1})}});
        saveNpz(path("b.npz"), {{"y", arrayOf({2}, {0, 1})}, {"x", arrayOf({2}, {1, 2})}});
        saveNpz(path("c.npz"), {{"x", arrayOf({2}, {1, 2})}, {"y", arrayOf({2}, {0, 0})}});
        QCOMPARE(digestOfData({path("a.npz")}), digestOfData({path("b.npz")}));
        QVERIFY(digestOfData({path("a.npz")}) != digestOfData({path("c.npz")}));

        for (const char* name : {"one", "two"}) writeImages(path(name), 3, {"red", "blue"});
        folder_->write("two/notes.txt", "Not a picture.");
        QCOMPARE(digestOfData({path("one")}), digestOfData({path("two")}));
        fs::copy_file(path("two/red/0.ppm"), path("two/red/2.ppm"), fs::copy_options::overwrite_existing);
        QVERIFY(digestOfData({path("one")}) != digestOfData({path("two")}));
    }

    void runsAreGroupedByTheirDataAndNotByItsPath() {
        trainAnimals();
        fs::copy_file(path("t.csv"), path("copy.csv"));
        VERIFY_RUNS("train --data copy.csv --validation-split 0.2 --epochs 15 --seed 1");
        trainAnimals();
        editLastRow("t.csv");
        VERIFY_RUNS("train --data t.csv --validation-split 0.2 --epochs 15");
        const std::vector<Config> groups = ProgramRun(*folder_, {"compare", "1", "2", "3", "4", "--json"}).lines();
        QCOMPARE(groups.size(), 4U);  // There are two groups, each with its own twin.
        QVERIFY(groups[0].at("runs") == Value(Value::List{1, 2}) && groups[0].at("repeats") == Value(Value::List{3}));
        QVERIFY(groups[1].at("runs") == Value(Value::List{4}));
        VERIFY_RUNS("compare 1 3 4");
        QVERIFY(output_.contains("data.digest") && output_.contains("of another: run 3."));
    }

    void seedsThatTrainSideBySideKeepTheirBitsAndTheirOrder() {
        saveProject(smallProject(folder_->path()), path("small.mantissa"));
        // The batch is large enough for its sums to be split among threads.
        const QString options =
            " small.mantissa --variant bf16 --steps 12 --threads 3 --batch-size 80 --probe-every 6 "
            "--set model.layers.conv.config.filters=64 --seed ";
        VERIFY_RUNS("sweep" + options + "0 --seeds 4");
        for (int seed = 0; seed < 4; ++seed) {
            VERIFY_RUNS("train" + options + QString::number(seed));
            QCOMPARE(exportedLog(*folder_, QString::number(seed + 1)), exportedLog(*folder_, "last"));
        }
    }

    void aSweepReusesRunsOnlyOnTheSameData() {
        folder_->write("t.csv", animalTable(500, 1, {"ant", "bee"}));
        const QString sweep = "sweep --data t.csv --steps 1 --seeds 1 --variant bfloat16";
        VERIFY_RUNS(sweep);
        const auto written = fs::last_write_time(path("t.csv"));
        fs::last_write_time(path("t.csv"), written + std::chrono::hours(1));
        VERIFY_RUNS(sweep);
        VERIFY_CONTAINS(errors_, "the store has 1");
        editLastRow("t.csv");
        fs::last_write_time(path("t.csv"), written);
        VERIFY_RUNS(sweep);
        VERIFY_CONTAINS(errors_, "the store has 0");
    }

    void changedDataIsNeitherResumedNorFixedNorCalledReproducible() {
        folder_->write("h.csv", priceTable() + "150,500000.5\n");
        fs::copy_file(path("h.csv"), path("kept.csv"));
        const QString training = "train --data h.csv --no-shuffle --batch-size 8 --set data.standardize=false ";
        QCOMPARE(run(training + "--steps 1000000 --json", {"sh", "-c", R"("$@" | head -n 1; exit 1)", "sh"}), 1);
        QCOMPARE(run(training + "--steps 150 --policy mixed_float16"), 1);
        VERIFY_RUNS(training + "--steps 2");
        editLastRow("h.csv");
        VERIFY_REFUSED("resume 1", "not the data that the run was trained on");
        VERIFY_REFUSED("explain 2 --fix", "not the data that the run was trained on");
        VERIFY_RUNS("explain 2 --fix --data kept.csv");
        VERIFY_RUNS("export 3 --out r.html");
        VERIFY_CONTAINS(QString::fromStdString(read("r.html")), "differs from this run because its data has changed");
        VERIFY_RUNS("fork 3 --steps 4");
        VERIFY_RUNS("export last --out r.html");
        VERIFY_CONTAINS(QString::fromStdString(read("r.html")), "differs from this run up to step 2");
        QCOMPARE(run("resume 1 --save w.npz"), 1);
        QCOMPARE(loadNpz(path("w.npz")).size(), 6U);
    }

    void aRunWithoutStoredPreprocessingRefitsItOnlyOnTheSameData() {
        trainAnimals("--save m.mantissa");
        // Make the run look as the first release stored it.
        sqlite::Database(path("runs.sqlite"), false)
            .execute(
                "UPDATE runs SET project = json_remove(project, '$.data.coding', '$.data.features'),"
                " launch = json_remove(launch, '$.content_digest', '$.inputs', '$.caveats')");
        VERIFY_RUNS("export 1 --out same.mantissa");
        QVERIFY(openModel(path("same.mantissa")).data.tablePreprocessing ==
                openModel(path("m.mantissa")).data.tablePreprocessing);
        folder_->write("t.csv", animalTable(90, 2, {"ant", "bee", "cat"}));
        VERIFY_RUNS("export 1 --out other.mantissa");
        VERIFY_CONTAINS(errors_, "has changed since");
        QVERIFY(!openModel(path("other.mantissa")).data.tablePreprocessing);
    }

    void dataSettingsApplyToTheDataOnTheCommandLine() {
        trainAnimals("--save m.mantissa");
        folder_->write("v.csv", animalTable(9, 2, {"cat"}));
        for (const char* data : {"--data t.csv", ""}) {
            VERIFY_RUNS(QString("train m.mantissa %1 --set data.validation_path=v.csv --steps 0 --json").arg(data));
            QCOMPARE(stored(lastLine().at("run").as<int64_t>()).predictions.examples.size(), 9U);
        }
    }
};

REGISTER_TEST_CLASS(ContinuityTest)
#include "continuity_test.moc"
