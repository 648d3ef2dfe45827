#include "engine/data/data_summary.h"
#include "engine/data/dataset.h"
#include "engine/io/array_files.h"
#include "tests/support/models.h"
#include "tests/support/suites.h"

using namespace mantissa;
using namespace mantissa::testing;

class SampleWeightsTest : public QObject {
    Q_OBJECT

    using Numbers = std::vector<double>;

    TempDir folder_;
    Array x_ = randomArray({4, 2, 3}, 1), y_ = arrayOf({4, 2}, {0, 1, 2, 0, 1, 2, 0, 1});
    Array byRow_ = arrayOf({4}, {1, 2, 3, 4});

    DataSpec saved(std::vector<NamedArray> more) const {
        more.insert(more.end(), {{"x", x_}, {"y", y_}});
        saveNpz(folder_ / "data.npz", more);
        return {folder_ / "data.npz"};
    }

    static Dataset load(const DataSpec& spec, const ClassConfig& loss = {"SparseCategoricalCrossentropy"}) {
        return loadDataset(spec, chain({2, 3}, {{"head", "Dense", {{"units", 3}}}}), {{"head", lossFunction(loss)}});
    }

private Q_SLOTS:
    void theyFollowTheirRowsIntoEachSet() {
        DataSpec spec = saved({{"sample_weight", byRow_}});
        spec.validationSplit = 0.25;
        const Dataset split = load(spec);
        QCOMPARE(valuesOf(selectRows(split.training, std::vector<int64_t>{2, 0}).sampleWeights.at("head")),
                 (Numbers{3, 1}));
        QCOMPARE(valuesOf(split.validation.sampleWeights.at("head")), Numbers{4});

        const Dataset given =
            load(saved({{"sample_weight_train", byRow_}, {"x_val", x_}, {"y_val", y_}, {"sample_weight_val", y_}}));
        QCOMPARE(valuesOf(given.training.sampleWeights.at("head")), valuesOf(byRow_));
        QCOMPARE(valuesOf(given.validation.sampleWeights.at("head")), valuesOf(y_));
        QVERIFY(given.unused.empty());
    }

    void anOutputsOwnOrANamedArrayComesFirst() {
        const Dataset own = load(saved({{"sample_weight", y_}, {"head_sample_weight", byRow_}}));
        QCOMPARE(valuesOf(own.training.sampleWeights.at("head")), valuesOf(byRow_));
        QCOMPARE(own.unused, std::vector<std::string>{"sample_weight"});
        DataSpec spec = saved({{"w", byRow_}});
        QVERIFY(load(spec).training.sampleWeights.empty());
        spec.sampleWeight = "w";
        QCOMPARE(valuesOf(load(spec).training.sampleWeights.at("head")), valuesOf(byRow_));
        const DataSummary summary = summarizeData(spec);
        QCOMPARE(summary.sampleWeights.value_or(ValueRange{}).highest, 4.0);
        QCOMPARE(std::ranges::find(summary.columns, "w", &ColumnSummary::name)->role,
                 ColumnSummary::Role::SampleWeights);
    }

    void wrongOnesAreRefused() {
        const auto refusal = [&](const Array& weights) {
            return refusalOf([&] { load(saved({{"sample_weight", weights}})); });
        };
        VERIFY_CONTAINS(refusal(x_), "must be [batch] or [batch, 2]");
        VERIFY_CONTAINS(refusal(arrayOf({3}, {1, 1, 1})), "has 3 rows");
        VERIFY_CONTAINS(refusal(arrayOf({4}, {1, 1, NAN, 1})), "at row 2, but sample weights must be finite");
    }

    void aTablesColumnIsThenNoFeature() {
        DataSpec spec{folder_.write("t.csv", "a,w,target\n1.5,2,0.5\n2.5,3,\n0.5,4,1.5\n")};
        spec.sampleWeight = "w";
        const auto rows = [&] {
            return loadDataset(spec, chain({1}, {{"head", "Identity"}}), {{"head", {}}}).training;
        };
        QCOMPARE(valuesOf(rows().sampleWeights.at("head")), (Numbers{2, 4}));
        folder_.write("t.csv", "a,w,target\n1.5,2,0.5\n2.5,,1\n0.5,4,1.5\n");
        VERIFY_CONTAINS(refusalOf(rows), "line 3 has no sample weight");
    }

    void labelsMustSuitTheLoss() {
        y_ = arrayOf({4, 2}, {0, 1, -1, 0, 1, 2, 0, 1});
        VERIFY_CONTAINS(refusalOf([&] { load(saved({})); }), "holds -1 at row 1");
        QCOMPARE(load(saved({}), {"SparseCategoricalCrossentropy", {{"ignore_class", -1}}}).training.rows, 4);
        Numbers labels(24, -1);
        y_ = arrayOf({4, 2, 3}, labels);
        QCOMPARE(load(saved({}), {"Hinge"}).training.rows, 4);
        labels.back() = 0;
        y_ = arrayOf({4, 2, 3}, labels);
        VERIFY_CONTAINS(refusalOf([&] { load(saved({}), {"Hinge"}); }), "labels of -1 and 1, or of 0 and 1");
    }
};

REGISTER_TEST_CLASS(SampleWeightsTest)
#include "sample_weights_test.moc"
