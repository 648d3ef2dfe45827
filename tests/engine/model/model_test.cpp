// Diagnostics for invalid graphs, initialisers, and what a plan leaves out or reuses.

#include <numeric>

#include "engine/model/initializers.h"
#include "engine/ops/instruction.h"
#include "tests/support/models.h"
#include "tests/support/suites.h"

using namespace mantissa;
using namespace mantissa::testing;

Q_DECLARE_METATYPE(Layer)

namespace {

QString errorOf(const Graph& graph) {
    return refusalOf([&] { lower(graph, {}, {.training = true}).requireValid(); });
}

int64_t countOperations(const Plan& plan, std::string_view operation) {
    return std::ranges::count(plan.program.instructions, operation,
                              [](const Instruction& each) { return nameOf(each.operation); });
}

}  // namespace

class ModelTest : public QObject {
    Q_OBJECT

private Q_SLOTS:
    void aMistakeNamesItsLayerAndCause_data() {
        QTest::addColumn<Layer>("layer");
        QTest::addColumn<QString>("cause");
        const auto add = [](const char* className, const Config& config, const char* cause) {
            QTest::newRow(cause) << Layer{"culprit", className, config} << cause;
        };
        add("Dense", {}, "units is missing");
        add("Dense", {{"units", 0}}, "units is 0, but must be a whole number of at least 1");
        add("Dense", {{"units", 2.5}}, "units is 2.5");
        add("Dense", {{"units", 2}, {"unit", 2}}, "unknown setting 'unit'");
        add("Dense", {{"units", 2}, {"activation", "relux"}}, "activation is 'relux'");
        add("Dense", {{"units", 2}, {"kernel_regularizer", "l3"}}, "kernel_regularizer: unsupported regularizer 'l3'");
        add("Dense", {{"units", 2}, {"kernel_constraint", "non_neg"}}, "kernel_constraint is 'non_neg'");
        add("Dense", {{"units", 2'000'000'000}}, "past the limit");
        add("Densest", {}, "no layer class 'Densest'");
        add("Conv2D", {{"filters", 2}, {"kernel_size", 5}}, "does not fit an image of 4 x 4");
        add("Conv2D", {{"filters", 2}, {"kernel_size", 1}, {"groups", 2}}, "must divide");
        add("Conv2D", {{"filters", 2}, {"kernel_size", 1}, {"data_format", "NCHW"}},
            "must be one of channels_last, channels_first");
        add("Conv2D", {{"filters", 2}, {"kernel_size", 4}, {"data_format", "channels_first"}},
            "with its channels moved to the last axis: its window of 4 x 4 does not fit an image of 4 x 3");
        add("Conv3D", {{"filters", 2}, {"kernel_size", 1}}, "expected [batch, depth, height, width, channels]");
        add("ConvLSTM2D", {{"filters", 2}, {"kernel_size", 1}}, "expected [batch, steps, height, width, channels]");
        add("ConvLSTM1D", {{"filters", 2}, {"kernel_size", Value::List{1, 1}}}, "one whole number, or a list of 1");
        add("MaxPooling2D", {{"pool_size", Value::List{}}}, "one or two whole numbers");
        add("Reshape", {{"target_shape", Value::List{5, -1}}}, "48 values a sample");
        add("Reshape", {{"target_shape", Value::List{-1, -1}}}, "negative size");
        add("Softmax", {{"axis", 0}}, "other than the batch");
        add("Dropout", {{"rate", 1}}, "drop everything");
        add("Subtract", {}, "needs 2");
    }

    void aMistakeNamesItsLayerAndCause() {
        QFETCH(const Layer, layer);
        QFETCH(const QString, cause);
        const Graph graph = chain({4, 4, 3}, {layer, {"after", "ReLU"}});
        VERIFY_CONTAINS(errorOf(graph), "layer 'culprit'");
        VERIFY_CONTAINS(errorOf(graph), cause);
        QCOMPARE(lower(graph, {}, {.training = true}).diagnostics.size(), 1U);
    }

    void wrongWiringIsDiagnosed() {
        const Graph valid = chain({4}, {{"a", "ReLU"}, {"b", "ReLU"}});
        Graph looped = valid, dangling = valid, doubled = valid, withoutOutputs = valid;
        looped.nodes[1].ports[kMainPort] = {{"b"}};
        dangling.nodes[2].ports[kMainPort] = {{"nowhere"}};
        doubled.layers[2].name = "a";
        withoutOutputs.outputs.clear();
        VERIFY_CONTAINS(errorOf(looped), "loop");
        VERIFY_CONTAINS(errorOf(dangling), "'nowhere'");
        VERIFY_CONTAINS(errorOf(doubled), "two layers are called 'a'");
        VERIFY_CONTAINS(errorOf(withoutOutputs), "no outputs");
    }

    void aLayersOwnPolicyBeatsTheGlobalOne() {
        const Graph graph = chain({4}, {{"narrow", "Dense", {{"units", 2}}}, {"wide", "Dense", {{"units", 2}}}});
        const LoweredModel model = lower(graph, {kMixedFloat16, {{"wide", {kFloat64, kFloat64}}}});
        QCOMPARE(model.program.format(model.results[1][0].tensor), kFloat16);
        QCOMPARE(model.program.format(model.results[2][0].tensor), kFloat64);
        QCOMPARE(model.variables[0].type.format, kFloat32);
        QCOMPARE(model.variables[2].type.format, kFloat64);
    }

    void movingIntegersDoesNotCastThem() {
        const LoweredModel model = lower(chain({2, 2}, {{"flat", "Flatten"}}, "int32"), {kMixedBfloat16});
        QCOMPARE(model.program.type(model.outputs[0].tensor).kind, TensorKind::Integer);
    }

    void initialisersHaveTheSameSpreadAsInKeras_data() {
        QTest::addColumn<double>("deviation");
        QTest::addColumn<double>("limit");
        // For a kernel of [3, 3, 40, 80]: 360 in and 720 out.
        constexpr double kCut = 2 / 0.8796;
        for (const auto& [name, variance] : {std::pair{"glorot", 1 / 540.0}, {"he", 2 / 360.0}, {"lecun", 1 / 360.0}}) {
            QTest::addRow("%s_uniform", name) << std::sqrt(variance) << std::sqrt(3 * variance);
            QTest::addRow("%s_normal", name) << std::sqrt(variance) << kCut * std::sqrt(variance);
        }
        QTest::newRow("VarianceScaling") << std::sqrt(1 / 360.0) << kCut * std::sqrt(1 / 360.0);
        QTest::newRow("RandomUniform") << 0.05 / std::sqrt(3) << 0.05;
        QTest::newRow("TruncatedNormal") << 0.05 * 0.8796 << 0.1;
        QTest::newRow("RandomNormal") << 0.05 << 0.3;
    }

    void initialisersHaveTheSameSpreadAsInKeras() {
        QFETCH(const double, deviation);
        QFETCH(const double, limit);
        const std::vector<double> values =
            valuesOf(initialValues(QTest::currentDataTag(), {3, 3, 40, 80}, RandomKey(1)));
        const auto count = static_cast<double>(values.size());
        VERIFY_NEAR(std::reduce(values.begin(), values.end()) / count, 0, 0.02 * deviation);
        VERIFY_NEAR(std::sqrt(std::transform_reduce(values.begin(), values.end(), values.begin(), 0.0) / count),
                    deviation, 0.015 * deviation);
        QVERIFY(std::ranges::max(values) <= limit * 1.0001 && std::ranges::min(values) >= -limit * 1.0001);
    }

    void orthogonalColumnsAreOrthonormal() {
        const Array matrix = initialValues("orthogonal", {7, 4}, RandomKey(2));
        for (int64_t pair = 0; pair < 16; ++pair) {
            double product = 0;
            for (int64_t row = 0; row < 7; ++row)
                product += matrix.at(row * 4 + pair / 4) * matrix.at(row * 4 + pair % 4);
            VERIFY_NEAR(product, pair / 4 == pair % 4 ? 1 : 0, 1e-6);
        }
    }

    void anInitialiserTakesItsConfig() {
        const Config constant{{"class_name", "Constant"}, {"config", Config{{"value", 3}}}};
        QCOMPARE(valuesOf(initialValues(constant, {2}, RandomKey())), (std::vector<double>{3, 3}));
        QCOMPARE(valuesOf(initialValues("identity", {2, 2}, RandomKey())), (std::vector<double>{1, 0, 0, 1}));
        const Config seeded{{"class_name", "HeNormal"}, {"config", Config{{"seed", 3}}}};
        QCOMPARE(initialValues(seeded, {5}, RandomKey(1)), initialValues(seeded, {5}, RandomKey(2)));
        VERIFY_CONTAINS(refusalOf([] { initialValues("xavier", {2}, RandomKey()); }), "GlorotUniform");
    }

    void aPlanDoesNoNeedlessWork() {
        const TempDir folder;
        const Project project = smallProject(folder.path());
        const Task task = makeTask(project.graph, project.training);
        const auto backend = makeReferenceBackend();
        const Plan training = makePlan(task, {{}, 8, Mode::Train}, *backend),
                   inference = makePlan(task, {{}, 8, Mode::Infer}, *backend);
        QCOMPARE(countOperations(training, "ConvKernelGrad"), 1);
        QCOMPARE(countOperations(training, "ConvImageGrad"), 0);
        QCOMPARE(countOperations(inference, "Map") + countOperations(inference, "Dropout") +
                     countOperations(inference, "Moments"),
                 0);
    }

    void tensorsThatAreAliveTogetherNeverShareMemory() {
        for (int64_t trial = 0; trial < 50; ++trial) {
            Program program;
            std::vector<size_t> lastUse;
            for (size_t i = 0; i < 60; ++i) {
                const RandomKey key = RandomKey(trial).with(static_cast<int64_t>(i));
                Concat op{0, {}, program.add({{1 + key.bits32(0) % 200}})};
                lastUse.push_back(i);
                for (uint32_t read = 1; i > 0 && read <= 2; ++read)
                    lastUse[op.parts.emplace_back(key.bits32(read) % i)] = i;
                program.emit(op);
            }
            const std::vector<size_t> at = planMemory(program, program.tensors(), {}, {}).offsets;
            const auto endOf = [&](TensorId id) { return at[id] + program.type(id).bytes(); };
            for (TensorId first = 0; first < at.size(); ++first) {
                for (TensorId later = first + 1; later <= lastUse[first]; ++later)
                    QVERIFY(endOf(first) <= at[later] || endOf(later) <= at[first]);
            }
        }
    }

    void aDeepChainReusesItsMemory() {
        std::vector<Layer> layers;
        layers.reserve(50);
        for (int i = 0; i < 50; ++i) layers.push_back({fmt::format("relu{}", i), "ReLU"});
        const Plan plan = makePlan({chain({1024}, layers)}, {{}, 4, Mode::Infer}, *makeReferenceBackend());
        QVERIFY(plan.layout.bytes < 5 * plan.stored[plan.inputs[0].tensor].bytes());
    }
};

REGISTER_TEST_CLASS(ModelTest)
#include "model_test.moc"
