// A Keras export carries the preprocessing that was fitted to the model's data. tests/keras/tables.py runs such exports
// in Keras.

#include "engine/io/array_files.h"
#include "engine/io/project/project_file.h"
#include "tests/support/keras_files.h"
#include "tests/support/program.h"
#include "tests/support/suites.h"

using namespace mantissa;
using namespace mantissa::testing;

class KerasPreprocessingTest : public QObject {
    Q_OBJECT

    TempDir folder_;

    ProgramRun run(const QString& arguments) const { return {folder_, arguments.split(' ')}; }

    Array predicted(const QString& arguments) const {
        std::filesystem::remove(folder_ / "y.npz");
        run("predict " + arguments + " --out y.npz").finish();
        return loadNpz(folder_ / "y.npz").at(0).array;
    }

    /// Trains twice, to save both m.mantissa and m.keras. Returns the notes on the export.
    QString trainBoth(const QString& arguments) const {
        for (const char* name : {"m.mantissa", "m.keras"}) std::filesystem::remove(folder_ / name);
        run("train " + arguments + " --no-twin --save m.mantissa").finish();
        ProgramRun exporting = run("train " + arguments + " --no-twin --save m.keras");
        exporting.finish();
        return exporting.errors;
    }

private Q_SLOTS:
    void initTestCase() {
        std::string table = "mass,colour,size,kind\n";
        for (int row = 0; row < 90; ++row)
            table += fmt::format("{}{}{}{}", 100'000 + 1000 * row, row % 2 == 0 ? ",red," : ",blue,", row % 7,
                                 row < 40 ? ",ant\n" : ",bee\n");
        folder_.write("table.csv", table);
        folder_.write("other.csv", "size,colour,mass\n3,red,180000\n,red,110000\n");
    }

    void aTablesPreprocessingComesBackWithTheModel() {
        const QString notes =
            trainBoth("--data table.csv --target kind --policy mixed_float16 --validation-split 0.2 --steps 9");
        VERIFY_CONTAINS(notes, "in order: mass, colour=blue, colour=red, size.");
        QCOMPARE(savedSetting(folder_ / "m.keras", "standardize_columns", "dtype"), Value("float32"));
        QVERIFY(!QString::fromStdString(contentsOf(folder_ / "m.keras")).contains("table.csv"));

        const Project own = openModel(folder_ / "m.mantissa"), back = openModel(folder_ / "m.keras");
        DataSpec expectedData = own.data;
        std::tie(expectedData.path, expectedData.validationSplit) = std::pair(Path(), 0);
        QVERIFY(back.data == expectedData && *back.weights == *own.weights);
        QCOMPARE(back.graph.layers.size(), own.graph.layers.size());
        QCOMPARE(back.optimizerState->slots.size(), 2 * own.weights->size());
        const Array wanted = predicted("m.mantissa --data other.csv");
        QVERIFY(predicted("m.keras --data other.csv") == wanted);
        QCOMPARE(run("train m.keras --steps 0 --save twice.keras").finish(), 0);
        QVERIFY(predicted("twice.keras --data other.csv") == wanted);
        QCOMPARE(readKerasEntry(folder_ / "twice.keras", "config.json").find("standardize_columns_1"),
                 std::string::npos);
        QCOMPARE(run("train m.keras --data table.csv --steps 2 --no-twin --save more.keras").finish(), 0);
        QVERIFY(openModel(folder_ / "more.keras").data == expectedData);
    }

    void anExportTakesRawNumbersByItself() {
        trainBoth("--data table.csv --target kind --steps 9");
        const Array wanted = predicted("m.mantissa --data other.csv");
        const double meanSize =
            openModel(folder_ / "m.keras").data.tablePreprocessing.value_or(TablePreprocessing{}).features.at(2).mean;
        saveNpz(folder_ / "raw.npz", {{"x", arrayOf({2, 4}, {180'000, 0, 1, 3, 110'000, 0, 1, meanSize})}});
        // Keras drops Mantissa's metadata when it saves the model again.
        copyWithEntry(folder_ / "m.keras", "metadata.json", R"({"keras_version": "3.16.0"})", folder_ / "again.keras");
        const Array found = predicted("again.keras --data raw.npz"),
                    narrow = predicted("again.keras --data raw.npz --policy mixed_float16");
        QCOMPARE(found.shape, wanted.shape);
        for (int64_t i = 0; i < wanted.size(); ++i) {
            VERIFY_NEAR(found.at(i), wanted.at(i), 1e-5);
            VERIFY_NEAR(narrow.at(i), wanted.at(i), 1e-2);
        }

        const Project edited = openModel(copyWithReplacement(folder_ / "m.keras", "config.json", R"("invert": false)",
                                                             R"("invert": true)", folder_ / "edited.keras"));
        QVERIFY(!edited.data.standardize && edited.data.tablePreprocessing &&
                edited.graph.findLayer("standardize_columns"));
        VERIFY_CONTAINS(refusalOf([&] {
                            openModel(copyWithReplacement(folder_ / "m.keras", "metadata.json", "deviation", "spread",
                                                          folder_ / "damaged.keras"));
                        }),
                        "metadata.json: unknown key data_coding.data.coding.features.0.spread");
    }

    void anExportedForecastKeepsItsWindows() {
        trainBoth("--data table.csv --task forecast --target mass --set data.window=5 --steps 3");
        QVERIFY(predicted("m.keras --data table.csv") == predicted("m.mantissa --data table.csv"));
    }

    void anExportedTranslatorDecodes() {
        trainBoth("example:seq2seq-dates --policy float32 --steps 3");
        const auto answerOf = [&](const char* model) {
            ProgramRun decoding(folder_, {"predict", model, "--text", "3 May 1999", "--json"});
            return decoding.finish() == 0 ? decoding.output : decoding.errors;
        };
        VERIFY_CONTAINS(answerOf("m.keras"), R"("finite": true)");
        QCOMPARE(answerOf("m.keras"), answerOf("m.mantissa"));
    }
};

REGISTER_TEST_CLASS(KerasPreprocessingTest)
#include "keras_preprocessing_test.moc"
