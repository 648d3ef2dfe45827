#include <zlib.h>
#include <numeric>

#include "engine/data/data_summary.h"
#include "engine/data/dataset.h"
#include "engine/data/inference_rows.h"
#include "engine/io/array_files.h"
#include "engine/io/zip_archive.h"
#include "tests/support/models.h"
#include "tests/support/suites.h"

using namespace mantissa;
using namespace mantissa::testing;
using namespace std::string_literals;

namespace {

std::string npy(const std::string& type, const std::string& shape, const std::string& body, bool columnMajor = false) {
    const std::string header = fmt::format("{{'descr': {}, 'fortran_order': {}, 'shape': {}, }}\n", type,
                                           columnMajor ? "True" : "False", shape);
    return "\x93NUMPY\1\0"s + static_cast<char>(header.size()) + '\0' + header + body;
}

const std::string kIdxImages = "\0\0\x08\3\0\0\0\2\0\0\0\1\0\0\0\2\1\2\3\xFF"s;
const std::string kIdxLabels = "\0\0\x08\1\0\0\0\2\1\0"s;

Path gzipped(const Path& path, const std::string& bytes) {
    gzFile file = gzopen(path.c_str(), "wb");
    gzfwrite(bytes.data(), 1, bytes.size(), file);
    gzclose(file);
    return path;
}

}  // namespace

class DataTest : public QObject {
    Q_OBJECT

    TempDir folder_;
    Graph graph_ = chain({2}, {{"head", "Dense", {{"units", 3}}}});
    std::vector<Objective> classes_{{"head", {LossKind::SparseCategoricalCrossentropy}}};

    Dataset load(const std::vector<NamedArray>& arrays, double split = 0) {
        saveNpz(folder_ / "data.npz", arrays);
        return loadDataset({folder_ / "data.npz", {}, split}, graph_, classes_);
    }

private Q_SLOTS:
    void npyFilesOfEveryUsualTypeAndOrderAgree() {
        const auto read = [&](const std::string& bytes) { return valuesOf(loadArray(folder_.write("a.npy", bytes))); };
        const std::vector<double> wanted{1, -2};
        QCOMPARE(read(npy("'|i1'", "(2,)", "\1\xFE")), wanted);
        QCOMPARE(read(npy("'>i2'", "(2,)", "\0\1\xFF\xFE"s)), wanted);
        QCOMPARE(read(npy("'<i8'", "(2L,)", "\1\0\0\0\0\0\0\0\xFE\xFF\xFF\xFF\xFF\xFF\xFF\xFF"s)), wanted);
        QCOMPARE(read(npy("'<f2'", "(1, 2)", "\0\x3C\0\xC0"s)), wanted);
        QCOMPARE(read(npy("'>f4'", "(2,)", "\x3F\x80\0\0\xC0\0\0\0"s)), wanted);
        QCOMPARE(read(npy("'|b1'", "(2,)", "\1\0"s)), (std::vector<double>{1, 0}));
        QCOMPARE(read(npy("'|u1'", "(2, 3)", "\1\4\2\5\3\6", true)), (std::vector<double>{1, 2, 3, 4, 5, 6}));
    }

    void anArrayIsReadSomeRowsAtATime() {
        for (const std::string& bytes :
             {npy("'|u1'", "(3, 2)", "\1\2\3\4\5\6"), npy("'|u1'", "(3, 2)", "\1\3\5\2\4\6", true)}) {
            ArrayReader reader(folder_.write("a.npy", bytes));
            QCOMPARE(valuesOf(reader.next(2)), (std::vector<double>{1, 2, 3, 4}));
            QCOMPARE(valuesOf(reader.next(1)), (std::vector<double>{5, 6}));
        }
        ArrayReader overlong(folder_.write("a.npy", npy("'|u1'", "(1, 2)", "\1\2\3")));
        VERIFY_CONTAINS(refusalOf([&] { overlong.next(1); }), "a.npy: it holds more values");
    }

    void arraysThatAreNotPlainNumbersAreRefused() {
        const auto refusal = [&](const std::string& bytes) {
            return refusalOf([&] { loadArray(folder_.write("a.npy", bytes)); });
        };
        VERIFY_CONTAINS(refusal(npy("'|O'", "(1,)", "pickle")), "dtype 'O'");
        VERIFY_CONTAINS(refusal(npy("[('a', '<f4')]", "(1,)", "1234")), "named fields");
        VERIFY_CONTAINS(refusal(npy("'<f4'", "(99999999999, 99999999999)", "")), "past the limit");
        VERIFY_CONTAINS(refusal(npy("'<f8'", "(2000000000,)", "")), "cut off");
        VERIFY_CONTAINS(refusal(npy("'|u1'", "(1,)", "12")), "more values");
        VERIFY_CONTAINS(refusal("x,y\n1,2\n"), "not data that Mantissa reads");
    }

    void aSummaryNamesTheValidationArrays() {
        using enum ColumnSummary::Role;
        const Array x = randomArray({4, 3}, 1), y = arrayOf({4}, {0, 1, 0, 1});
        const auto rolesIn = [&](const std::vector<NamedArray>& arrays, double split = 0) {
            saveNpz(folder_ / "a.npz", arrays);
            std::vector<ColumnSummary::Role> roles;
            for (const ColumnSummary& column : summarizeData({folder_ / "a.npz", {}, split}).columns)
                roles.push_back(column.role);
            return roles;
        };
        std::vector<NamedArray> arrays{{"X_train", x}, {"y_train", y}, {"X_test", x}};
        QVERIFY(rolesIn(arrays) == (std::vector{Feature, Target, Unused}));
        arrays.push_back({"y_test", y});
        QVERIFY(rolesIn(arrays) == (std::vector{Feature, Target, Validation, Validation}));
        QVERIFY(rolesIn(arrays, 0.5) == (std::vector{Feature, Target, Unused, Unused}));
        arrays.insert(arrays.end(), {{"x_val", x}, {"y_val", y}});
        QVERIFY(rolesIn(arrays) == (std::vector{Feature, Target, Unused, Unused, Validation, Validation}));
    }

    void anNpzKeepsNamesOrderAndTypes() {
        const std::vector<NamedArray> arrays{{"z/kernel", {{2}, std::vector{1.5F, -INFINITY}}},
                                             {"größe", randomArray({2, 3}, 1)},
                                             {"a", {{}, std::vector<int32_t>{7}}},
                                             {"none", {{0, 4}, std::vector<uint8_t>{}}}};
        saveNpz(folder_ / "a.npz", arrays);
        QCOMPARE(loadNpz(folder_ / "a.npz"), arrays);
        saveNpz(folder_ / "a.npz", {});
        QVERIFY(loadNpz(folder_ / "a.npz").empty());
    }

    void arraysThatAreGroupedByClassAreSplitAtRandom() {
        constexpr int kRows = 300;
        const auto classesHeldOut = [&](const std::function<int(int)>& classOf, bool oneHot) {
            std::vector<double> x, y;
            for (int row = 0; row < kRows; ++row) {
                x.insert(x.end(), {static_cast<double>(row), static_cast<double>(classOf(row))});
                for (int k = 0; k < (oneHot ? 3 : 1); ++k)
                    y.push_back(oneHot ? (classOf(row) == k ? 1 : 0) : classOf(row));
            }
            classes_[0].loss.kind =
                oneHot ? LossKind::CategoricalCrossentropy : LossKind::SparseCategoricalCrossentropy;
            const Array held = load({{"x", arrayOf({kRows, 2}, x)}, {"y", arrayOf({kRows, oneHot ? 3 : 1}, y)}}, 0.25)
                                   .validation.inputs.at("x");
            std::set<double> classes;
            for (int64_t row = 0; row < held.rows(); ++row) classes.insert(held.at(2 * row + 1));
            return std::pair(classes.size(), held.at(0) == 0.75 * kRows);
        };
        for (const bool oneHot : {true, false}) {
            QCOMPARE(classesHeldOut([](int row) { return row / 100; }, oneHot), std::pair(size_t{3}, false));
            QCOMPARE(classesHeldOut([](int row) { return (row / 100 + 2) % 3; }, oneHot), std::pair(size_t{3}, false));
            // A series whose classes come in runs, and shuffled rows, keep their end, as in Keras.
            QCOMPARE(classesHeldOut([](int row) { return row / 5 % 3; }, oneHot), std::pair(size_t{3}, true));
            QCOMPARE(classesHeldOut([](int row) { return static_cast<int>(RandomKey().bits32(row) % 3); }, oneHot),
                     std::pair(size_t{3}, true));
        }
    }

    void aFileCutOffAnywhereIsRefusedByName() {
        saveNpz(folder_ / "whole.npz", {{"x", randomArray({3}, 1)}});
        const std::map<std::string, std::string> files{
            {"cut.npz", contentsOf(folder_ / "whole.npz")},
            {"cut.npy", npy("'|u1'", "(3,)", "123")},
            {"cut.idx", kIdxImages},
            {"cut.gz", contentsOf(gzipped(folder_ / "whole.gz", kIdxImages))}};
        for (const auto& [name, bytes] : files) {
            for (size_t length = 0; length < bytes.size(); ++length) {
                const Path path = folder_.write(name, bytes.substr(0, length));
                VERIFY_CONTAINS(refusalOf([&] {
                                    std::vector<std::string> notices;
                                    const RowSet set = openForInference({.graph = graph_, .data = {path}}).sets.at(0);
                                    std::vector<int64_t> rows(set.count);
                                    std::iota(rows.begin(), rows.end(), 0);
                                    set.read(rows, notices);
                                }),
                                QString::fromStdString(name));
            }
        }
    }

    void aChangedByteFailsTheChecksum() {
        saveNpz(folder_ / "a.npz", {{"x", {{8}, std::vector<uint8_t>(8, 'Q')}}});
        std::string bytes = contentsOf(folder_ / "a.npz");
        bytes[bytes.find("QQQQQQQQ")] = 'R';
        VERIFY_CONTAINS(refusalOf([&] { loadNpz(folder_.write("a.npz", bytes)); }), "damaged");
    }

    void anIdxFolderBringsItsLabelsAndTestSet() {
        gzipped(folder_ / "train-images-idx3-ubyte.gz", kIdxImages);
        gzipped(folder_ / "train-labels-idx1-ubyte.gz", kIdxLabels);
        folder_.write("t10k-images.idx3-ubyte", kIdxImages);
        folder_.write("t10k-labels.idx1-ubyte", kIdxLabels);
        const Dataset dataset = loadDataset({folder_.path()}, graph_, classes_);
        for (const Batch& rows : {dataset.training, dataset.validation}) {
            QCOMPARE(valuesOf(rows.inputs.at("x")), (std::vector<double>{1, 2, 3, 255}));
            QCOMPARE(valuesOf(rows.targets.at("head")), (std::vector<double>{1, 0}));
        }
    }

    void aSplitHoldsOutTheLastRows() {
        const Dataset dataset = load({{"x", randomArray({4, 2}, 1)}, {"head", arrayOf({4, 1}, {0, 0, 1, 2})}}, 0.25);
        QCOMPARE(dataset.training.rows, 3);
        QCOMPARE(valuesOf(dataset.validation.targets.at("head")), std::vector{2.0});
    }

    void customaryNamesGiveAValidationSetAndOthersAreListedUnread() {
        const Array rows = randomArray({2, 2}, 1), labels = arrayOf({2}, {0, 1});
        QCOMPARE(load({{"x_train", rows}, {"y_train", labels}, {"x_test", rows}, {"y_test", labels}}).validation.rows,
                 2);
        const Dataset both = load({{"x", rows}, {"y", labels}, {"x_val", rows}, {"y_val", labels}, {"x_test", rows}});
        QCOMPARE(both.validation.rows, 2);
        QCOMPARE(both.unused, std::vector{"x_test"s});

        saveZip(folder_ / "named.npz", {{"x.npy", npy("'|u1'", "(1, 2)", "12")},
                                        {"y.npy", npy("'|u1'", "(1,)", "\1")},
                                        {"names.npy", npy("'<U1'", "(1,)", "a")}});
        QCOMPARE(loadDataset({folder_ / "named.npz"}, graph_, classes_).unused, std::vector{"names"s});
    }

    void anInputIsNeverTakenForTheTargetByAccident() {
        Graph graph;
        graph.outputs = {
            {"out", graph.add({"out", "Add"}, {graph.add(inputLayer("x", {1})), graph.add(inputLayer("y", {1}))})}};
        saveNpz(folder_ / "a.npz", {{"x", arrayOf({1}, {1})}, {"y", arrayOf({1}, {2})}});
        VERIFY_CONTAINS(refusalOf([&] { loadDataset({folder_ / "a.npz"}, graph, {{"out", {}}}); }),
                        "no array for the output 'out'");

        graph = chain({1}, {{"out", "ReLU"}});
        graph.outputs[0].name = "x";
        QCOMPARE(loadDataset({folder_ / "a.npz"}, graph, {{"x", {}}}).training.targets["x"].at(0), 2.0);
    }

    void dataThatDoesNotFitTheModelSaysHow() {
        const NamedArray x{"x", randomArray({2, 2}, 1)}, y{"y", arrayOf({2}, {0, 1})};
        const auto refusal = [&](const std::vector<NamedArray>& arrays, double split = 0) {
            return refusalOf([&] { load(arrays, split); });
        };
        VERIFY_CONTAINS(refusal({x}), "data.npz: there is no array for the output 'head'");
        VERIFY_CONTAINS(refusal({{"x", randomArray({2, 5}, 1)}, y}),
                        "'x' is [2, 5], but the input 'x' needs [batch, 2]");
        VERIFY_CONTAINS(refusal({x, {"y", arrayOf({1}, {0})}}), "'y' has 1 rows, but 'x' has 2");
        VERIFY_CONTAINS(refusal({x, {"y", arrayOf({2}, {0, 3})}}),
                        "holds 3 at row 1, but the classes of 'head' are 0 to 2");
        VERIFY_CONTAINS(refusal({x, {"y", arrayOf({2}, {NAN, 1})}}), "holds nan at row 0");
        VERIFY_CONTAINS(refusal({x, {"y", randomArray({2, 3}, 1)}}), "use CategoricalCrossentropy");
        VERIFY_CONTAINS(refusal({{"x", arrayOf({0, 2}, {})}, y}), "no rows");
        VERIFY_CONTAINS(refusal({x, y}, 0.9), "leaves none");
    }
};

REGISTER_TEST_CLASS(DataTest)
#include "data_test.moc"
