// `mantissa predict`: which rows get a prediction, and what it writes.

#include <cmath>

#include "engine/io/array_files.h"
#include "engine/io/project/project_file.h"
#include "tests/support/program.h"
#include "tests/support/suites.h"
#include "tests/support/user_files.h"

using namespace mantissa;
using namespace mantissa::testing;

class PredictTest : public QObject, ProgramFixture {
    Q_OBJECT

    QStringList column(int index) const {
        QStringList cells;
        for (const QStringList& row : readTableCells(path("p.csv"))) cells << row.at(index);
        return cells;
    }

    void saveModel(const Graph& graph) const {
        saveProject({.graph = graph, .variants = {{"own"}}}, path("m.mantissa"));
    }

private Q_SLOTS:
    void init() { folder_ = std::make_unique<TempDir>(); }

    void aTableGetsAClassAndItsProbabilitiesForEachRow() {
        folder_->write("t.csv", animalTable(90, 1, {"ant", "bee", "cat"}));
        VERIFY_RUNS("train --data t.csv --epochs 30 --save m.mantissa");
        folder_->write("new.csv", "size,mass\n5,300\n,\n\n,100\n5,\n");
        VERIFY_RUNS("predict m.mantissa --data new.csv --out p.csv");
        VERIFY_CONTAINS(errors_, "Filled in 4 missing cells (2 under 'mass', 2 under 'size')");
        const std::vector<QStringList> rows = readTableCells(path("p.csv"));
        QCOMPARE(rows.at(0).join(' '), "line predicted_label probability_ant probability_bee probability_cat");
        QCOMPARE(column(0).join(' '), "line 2 3 5 6");
        QCOMPARE(column(1).join(' '), "predicted_label cat bee ant bee");
        VERIFY_RUNS("predict m.mantissa --data new.csv --out p.npz");
        const Array logits = loadNpz(path("p.npz")).at(0).array;
        QCOMPARE(logits.shape, (Shape{4, 3}));
        VERIFY_NEAR(rows[1][4].toDouble(),
                    1 / (1 + std::exp(logits.at(0) - logits.at(2)) + std::exp(logits.at(1) - logits.at(2))), 1e-7);
    }

    void aMissingCellOfALoneColumnIsARow() {
        folder_->write("h.csv", priceTable());
        VERIFY_RUNS("train --data h.csv --steps 1 --save m.mantissa");
        folder_->write("new.csv", "area\n60\n\n\"\"\n70\n\n");
        VERIFY_RUNS("predict m.mantissa --data new.csv --out p.tsv");
        VERIFY_RUNS("predict m.mantissa --data new.csv --out p.npz");
        const std::vector<QStringList> rows = readTableCells(path("p.tsv"), '\t');
        QCOMPARE(rows.size(), 5U);
        QCOMPARE(rows[0].join(' '), "line predicted_price");
        QCOMPARE(rows[4][1].toFloat(), static_cast<float>(loadNpz(path("p.npz")).at(0).array.at(3)));
    }

    void aForecastIsNamedByTheLastLineThatItRead() {
        folder_->write("s.csv", "year,sold\n2005,5\n2004,3\n2003,4\n2002,2\n2001,1\n");
        VERIFY_RUNS("train --data s.csv --task forecast --set data.window=3 --steps 1 --save m.mantissa");
        VERIFY_RUNS("predict m.mantissa --data s.csv --out p.csv");
        QCOMPARE(column(0).join(' '), "line 4 3 2");
    }

    void everyImageGetsAPredictionUnderItsFileName() {
        writeImages(path("all"), 8, {"blue", "red"});
        VERIFY_RUNS("train --data all --epochs 40 --no-twin --save m.mantissa");
        writeImages(path("new/test"), 1, {"red"});
        writeImages(path("new/train"), 1, {"blue"});
        std::filesystem::copy_file(path("all/red/1.ppm"), path("new/=loose.ppm"));
        folder_->write("new/cut.ppm", "P6 8 8 255\n.");
        VERIFY_RUNS("predict m.mantissa --data new --batch-size 1 --out p.csv");
        VERIFY_CONTAINS(errors_, "cut.ppm");
        QCOMPARE(column(0).join(' '), "file '=loose.ppm test/red/0.ppm train/blue/0.ppm");
        QCOMPARE(column(1).join(' '), "predicted_class red red blue");
    }

    void everySentenceGetsAPrediction() {
        folder_->write("a.tsv", "Go.\tVa !\nHi\tSalut\nRun\tCours\n");
        VERIFY_RUNS("train --data a.tsv --steps 1 --save m.mantissa");
        folder_->write("b.tsv", "Go.\tVa !\nA longer one\tUne autre\nHi\tSalut\n");
        VERIFY_RUNS("predict m.mantissa --data b.tsv --out p.npz");
        QCOMPARE(loadNpz(path("p.npz")).at(0).array.rows(), 3);
        VERIFY_CONTAINS(errors_, "1 pair");
    }

    void everySplitOfAnArchiveIsPredicted() {
        saveModel(chain({1}, {{"twice", "Rescaling", {{"scale", 2}}}}));
        saveNpz(path("a.npz"), {{"X_test", arrayOf({1, 1}, {3})},
                                {"X_train", arrayOf({2, 1}, {1, 2})},
                                {"y_train", arrayOf({2}, {0, 0})}});
        VERIFY_RUNS("predict m.mantissa --data a.npz --out p.csv");
        QCOMPARE(read("p.csv"), "row,predicted_twice\nX_train[0],2\nX_train[1],4\nX_test[0],6\n");
        VERIFY_RUNS("predict m.mantissa --data a.npz --out p.npz");
        QCOMPARE(valuesOf(loadNpz(path("p.npz")).at(0).array), (std::vector<double>{2, 4, 6}));
    }

    void aNestedModelsPredictionsAreNotTakenForWeights() {
        saveModel(chain({1}, {{"block/dense", "Dense", {{"units", 1}}}}));
        saveNpz(path("a.npz"), {{"x", arrayOf({1, 1}, {1})}});
        VERIFY_RUNS("train m.mantissa --steps 0 --save w.npz");
        for (int time = 0; time < 2; ++time) VERIFY_RUNS("predict m.mantissa --data a.npz --out p.npz");
        VERIFY_REFUSED("predict m.mantissa --data a.npz --out w.npz", "an archive of weights");
        VERIFY_REFUSED("train m.mantissa --steps 0 --save p.npz", "an archive of results");
    }

    void predictionsThatAreNotFiniteAreAFailure() {
        saveModel(chain({1}, {{"large", "Rescaling", {{"scale", 1000}}}, {"small", "Rescaling", {{"scale", 0.001}}}}));
        saveNpz(path("a.npz"), {{"x", arrayOf({3, 1}, {1, 100, 200})}});
        VERIFY_RUNS("predict m.mantissa --data a.npz --out p.npz");
        QCOMPARE(run("predict m.mantissa --data a.npz --policy mixed_float16 --out p.csv"), 1);
        for (const char* part :
             {"2 of 3 predictions are not finite", "row 1: a value in large", "In float32 it is finite"})
            VERIFY_CONTAINS(errors_, part);
        QCOMPARE(column(1).back(), "inf");
        saveNpz(path("a.npz"), {{"x", arrayOf({2, 1}, {1, NAN})}});
        QCOMPARE(run("predict m.mantissa --data a.npz --out p.npz"), 1);
        VERIFY_CONTAINS(errors_, "the data for x holds NaN");
    }

    void neitherInputsNorPredictionsAreAllHeldInMemory() {
        constexpr int kImages = 100, kSide = 512;
        constexpr int64_t kKilobytes = int64_t{kImages} * kSide * kSide * 3 * sizeof(float) / 1024;
        saveModel(chain({kSide, kSide, 3}, {{"same", "Rescaling", {{"scale", 1}}}}));
        writeImages(path("many"), kImages, {"red"});
        const auto peakMemoryFor = [&](const QString& data) {
            const QStringList measuring{"python3", "-c",
                                        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True); "
                                        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"};
            return run("predict m.mantissa --batch-size 1 --out p.npz --data " + data, measuring) == 0
                       ? output_.trimmed().section('\n', -1).toLongLong()
                       : -1;
        };
        writeImages(path("few"), 2, {"red"});
        const int64_t fewImagesPeak = peakMemoryFor("few"), manyImagesPeak = peakMemoryFor("many");
        QVERIFY(std::filesystem::file_size(path("p.npz")) / 1024 >= kKilobytes);
        std::filesystem::rename(path("p.npz"), path("many.npz"));
        const int64_t arraysPeak = peakMemoryFor("many.npz");
#if defined(__SANITIZE_ADDRESS__)
        QSKIP("The sanitizer holds on to freed memory.");
#endif
        for (const int64_t peak : {manyImagesPeak, arraysPeak})
            QVERIFY2(fewImagesPeak > 0 && peak > 0 && peak - fewImagesPeak < kKilobytes / 4,
                     qPrintable(QString("%1, %2").arg(fewImagesPeak).arg(peak)));
    }
};

REGISTER_TEST_CLASS(PredictTest)
#include "predict_test.moc"
