// The lookup and encoding layers, on what the cases recorded from Keras cannot show: large numbers and bad settings.

#include <QTest>
#include <limits>

#include "tests/support/assertions.h"
#include "tests/support/models.h"
#include "tests/support/on_every_backend.h"
#include "tests/support/suites.h"

using namespace mantissa;
using namespace mantissa::testing;

class CategoriesTest : public OnEveryBackend {
    Q_OBJECT

    std::vector<double> indicesOf(const std::vector<Layer>& layers, std::vector<double> values,
                                  const char* dtype = "int32", const Weights& weights = {}) {
        const int64_t count = std::ssize(values);
        return valuesOf(outputOf(chain({count}, layers, dtype),
                                 {.global = kMixedBfloat16, .framework = Framework::Keras},
                                 arrayOf({1, count}, std::move(values)), weights));
    }

private Q_SLOTS:
    void findsTokensThatFloat32CannotTellApart() {
        constexpr int64_t kLast = INT32_MAX, kCount = 5000;
        Value::List vocabulary;
        for (int64_t i = 0; i < kCount; ++i) vocabulary.emplace_back(kLast - 2 * i);
        const Layer lookup{"lookup", "IntegerLookup", {{"vocabulary", vocabulary}}};
        QCOMPARE(indicesOf({lookup}, {kLast, kLast - 1, kLast - 2, kLast - 9998, kLast - 10'000, INT32_MIN}),
                 (std::vector<double>{1, 0, 2, kCount, 0, 0}));

        std::vector<double> rows(kCount + 1);
        rows[4097] = 1;
        QCOMPARE(
            indicesOf(
                {lookup, {"flat", "Flatten"}, {"vectors", "Embedding", {{"input_dim", kCount + 1}, {"output_dim", 1}}}},
                {kLast - 8190, kLast - 8192}, "int32", {{"vectors/embeddings", arrayOf({kCount + 1, 1}, rows)}}),
            (std::vector<double>{0, 1}));
    }

    void hashesAsTensorFlowDoes() {
        // From tf.strings.to_hash_bucket_fast.
        QCOMPARE(indicesOf({{"bins", "Hashing", {{"num_bins", INT32_MAX}}}},
                           {0, 7, -12, 123, 1234, -123'456, 12'345'678, INT32_MIN}),
                 (std::vector<double>{1'633'463'888, 1'080'489'176, 360'679, 1'786'308'055, 118'103'575, 158'834'448,
                                      692'280'247, 1'508'909'984}));
    }

    void discretizesInFloat32() {
        QCOMPARE(indicesOf({{"bins", "Discretization", {{"bin_boundaries", Value::List{0, 1, 1, 1000.5}}}}},
                           {-1, 0, 1, 1000.25, 1000.5, std::numeric_limits<double>::quiet_NaN()}, "float32"),
                 (std::vector<double>{0, 1, 3, 3, 4, 4}));
    }

    void refusesSettingsByName() {
        const auto refusal = [](const char* className, const Config& config) {
            return refusalOf([&] { lowerChecked(chain({2}, {{"layer", className, config}}, "int32"), {}); });
        };
        const Value::List tokens{3, 4};
        VERIFY_CONTAINS(refusal("IntegerLookup", {{"vocabulary", Value::List{3, 4, 3}}}), "holds 3 twice");
        VERIFY_CONTAINS(refusal("IntegerLookup", {{"vocabulary", Value::List{int64_t{1} << 40}}}), "vocabulary is");
        VERIFY_CONTAINS(refusal("IntegerLookup", {{"vocabulary", tokens}, {"mask_token", 4}}), "mask_token");
        VERIFY_CONTAINS(refusal("IntegerLookup", {{"vocabulary", tokens}, {"output_mode", "tf_idf"}}), "idf_weights");
        VERIFY_CONTAINS(refusal("Hashing", {{"num_bins", 3}, {"salt", 1}}), "salt");
        VERIFY_CONTAINS(refusal("Discretization", {{"bin_boundaries", Value::List{1, 0}}}), "ascending");
    }
};

REGISTER_TEST_CLASS(CategoriesTest)
#include "categories_test.moc"
