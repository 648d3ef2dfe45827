// Exported PyTorch models on the command line, against what PyTorch itself recorded for them.

#include <cstring>

#include "engine/io/array_files.h"
#include "engine/io/safetensors.h"
#include "engine/io/zip_archive.h"
#include "engine/training/batches.h"
#include "tests/support/keras_files.h"
#include "tests/support/program.h"
#include "tests/support/pytorch_files.h"
#include "tests/support/suites.h"

using namespace mantissa;
using namespace mantissa::testing;

namespace {

Weights withPrefix(const std::vector<NamedArray>& arrays, const std::string& prefix = "") {
    Weights found;
    for (const auto& [name, array] : arrays) {
        if (name.starts_with(prefix)) found[name.substr(prefix.size())] = array;
    }
    return found;
}

double largestDifference(const Array& first, const Array& second) {
    double largest = 0;
    for (int64_t i = 0; i < std::min(first.size(), second.size()); ++i) {
        const double difference = first.at(i) == second.at(i) ? 0 : std::abs(first.at(i) - second.at(i));
        largest = std::isnan(difference) ? INFINITY : std::max(largest, difference);
    }
    return largest;
}

double largestMagnitude(const Array& array) {
    return largestDifference(array, {array.shape, std::vector<float>(array.size())});
}

void addRecordings(const char* extension) {
    QTest::addColumn<std::string>("name");
    for (const auto& entry : std::filesystem::recursive_directory_iterator(pyTorchFixture(""))) {
        std::string name = entry.path().lexically_relative(pyTorchFixture("")).string();
        if (!name.ends_with(extension)) continue;
        name.resize(name.size() - std::strlen(extension));
        QTest::newRow(name.c_str()) << name;
    }
}

}  // namespace

class PyTorchTest : public QObject, ProgramFixture {
    Q_OBJECT

    /// Makes the recording model.pt2 and data.safetensors.
    void use(const std::string& name) {
        std::filesystem::copy(pyTorchFixture(name + ".pt2"), path("model.pt2"));
        if (std::error_code ignored; std::filesystem::exists(pyTorchFixture(name + ".safetensors"), ignored))
            std::filesystem::copy(pyTorchFixture(name + ".safetensors"), path("data.safetensors"));
    }

    Weights recorded(const std::string& prefix) const {
        return withPrefix(loadSafetensors(path("data.safetensors")), prefix);
    }

    std::map<std::string, Config> checkedLayers(const QString& options) {
        std::map<std::string, Config> layers;
        for (Config& line : ProgramRun(*folder_, QProcess::splitCommand("check model.pt2 --json " + options)).lines()) {
            if (line.contains("layer")) layers[line["layer"].as<std::string>()] = line;
        }
        return layers;
    }

private Q_SLOTS:
    void init() { folder_ = std::make_unique<TempDir>(); }

    void outputsAndGradientsArePyTorchs_data() { addRecordings(".safetensors"); }
    void outputsAndGradientsArePyTorchs() {
        QFETCH(const std::string, name);
        use(name);
        VERIFY_RUNS("predict model.pt2 --data data.safetensors --out y.npz");
        const Weights outputs = withPrefix(loadNpz(path("y.npz")));
        QCOMPARE(outputs.size(), recorded("eval.").size());
        for (const auto& [key, wanted] : recorded("eval.")) {
            QVERIFY2(wanted.shape.empty() || outputs.at(key).shape == wanted.shape, key.c_str());
            QVERIFY2(largestDifference(outputs.at(key), wanted) <= 1e-4 * largestMagnitude(wanted), key.c_str());
        }

        // At this rate the change of a weight is its gradient, to nearly all its digits.
        VERIFY_RUNS(
            "train model.pt2 --data data.safetensors --steps 1 --no-shuffle --no-twin --no-probes --save w.safetensors "
            "--set training.optimizer.class=SGD --set training.optimizer.config={} --set "
            "training.optimizer.config.learning_rate=1048576");
        const Weights trained = withPrefix(loadSafetensors(path("w.safetensors"))), before = recorded("before."),
                      after = recorded("after.");
        QCOMPARE(trained.size(), after.size());
        for (const auto& [key, wanted] : after) {
            QCOMPARE(trained.at(key).shape, wanted.shape);
            // A gradient of exactly 0, such as that of a bias before a normalization, is left with some rounding.
            const double allowed =
                1e-3 * largestDifference(before.at(key), wanted) +
                (key.find("running_") == std::string::npos && !key.ends_with("tracked") && !key.ends_with(".mean")
                     ? 0.25
                     : 0);
            QVERIFY2(largestDifference(trained.at(key), wanted) <= allowed, key.c_str());
        }
    }

    void dtypesAreThoseOnCuda_data() { addRecordings(".dtypes.json"); }
    void dtypesAreThoseOnCuda() {
        QFETCH(const std::string, name);
        use(name);
        const Value byPolicy = parseJson(contentsOf(pyTorchFixture(name + ".dtypes.json")));
        for (const auto& [policy, dtypes] : byPolicy.as<Config>()) {
            int compared = 0;
            for (auto& [layer, line] : checkedLayers(QString("--policy ") + policy.c_str())) {
                if (!dtypes.as<Config>().contains(layer)) continue;
                QVERIFY2(line["output_dtype"] == dtypes.as<Config>().at(layer),
                         fmt::format("{} under {}", layer, policy).c_str());
                ++compared;
            }
            QVERIFY(compared >= 3);
        }
    }

    void aMaskIsNoCauseForAlarm() {
        use("2.13/decoder");
        for (const QString policy : {"mixed_float16", "mixed_bfloat16", "bfloat16"}) {
            VERIFY_RUNS(
                "train model.pt2 --data data.safetensors --steps 3 --json --set variants.0.loss_scale.initial=16 "
                "--policy " +
                policy);
            QCOMPARE(lastLine()["skipped_steps"].number(), 0);
            QVERIFY2(!output_.contains("overflow"), qPrintable(output_));
        }
    }

    void anOverflowIsNamedByItsModuleAndFixed() {
        VERIFY_RUNS(
            "train example:pytorch-transformer --variant half --steps 2 --set training.optimizer.config.epsilon=0.001");
        VERIFY_CONTAINS(output_ + errors_, "in patch_norm, a value inside it reached");
        VERIFY_RUNS("advise example:pytorch-transformer --variant half --inference --json");
        QCOMPARE(lastLine()["layers"], Value(Value::List{"patch_norm"}));
    }

    void aPolicyTakesAModuleWithItsSubmodulesOrAClass() {
        use("2.13/decoder");
        auto layers =
            checkedLayers("--policy bfloat16 --layer-policy model.layers.1=float32 --layer-policy Norm=float64");
        QCOMPARE(layers["model.layers.0.qkv"]["policy"], Value("bfloat16"));
        QCOMPARE(layers["model.layers.1.qkv"]["policy"], Value("float32"));
        QCOMPARE(layers["model.layers.4.norm"]["policy"], Value("float64"));
    }

    void rangesAreThoseOfEvaluation() {
        use("2.13/decoder");
        auto layers = checkedLayers("--data data.safetensors --ranges");
        const Array logits = recorded("eval.").at("logits");
        VERIFY_NEAR(std::max(layers["model.head"]["highest"].number(), -layers["model.head"]["lowest"].number()),
                    largestMagnitude(logits), 1e-4);
        VERIFY_REFUSED("check model.pt2 --ranges", "needs data");
    }

    void aSavedProjectAndAResumedRunGiveTheSameWeights() {
        use("2.13/decoder");
        const QString data = " --data data.safetensors --policy mixed_bfloat16 --no-shuffle";
        VERIFY_RUNS("train model.pt2 --steps 4 --save whole.safetensors" + data);
        VERIFY_RUNS("train model.pt2 --steps 2 --save half.mantissa" + data);
        std::filesystem::remove(path("model.pt2"));
        VERIFY_RUNS("train half.mantissa --steps 2 --save parts.safetensors");
        QVERIFY(read("parts.safetensors") == read("whole.safetensors"));
        VERIFY_RUNS("export 1 --out stored.safetensors");
        QVERIFY(read("stored.safetensors") == read("whole.safetensors"));
        VERIFY_RUNS("train half.mantissa --steps 2 --no-backup");
        QCOMPARE(run("export last --out none.safetensors"), 2);
    }

    void dataIsNeverReplacedByWeights() {
        use("2.13/decoder");
        std::filesystem::copy(path("data.safetensors"), path("other.safetensors"));
        QCOMPARE(run("train model.pt2 --data data.safetensors --steps 1 --save other.safetensors"), 2);
        QVERIFY(read("other.safetensors") == read("data.safetensors"));
        VERIFY_REFUSED("train example:pytorch-transformer --steps 0 --save x.keras", "Keras");
    }

    void aFixedBatchSizeTakesAnyNumberOfRows() {
        use("2.13/convnet");
        const Array x = recorded("input.").at("x"), wanted = recorded("eval.").at("logits");
        saveNpz(path("seven.npz"),
                {{"x", selectRows({4, {{"x", x}}}, std::vector<int64_t>{0, 1, 2, 3, 0, 1, 2}).inputs.at("x")}});
        VERIFY_RUNS("predict model.pt2 --data seven.npz --out y.npz");
        const Array found = withPrefix(loadNpz(path("y.npz"))).at("logits");
        QCOMPARE(found.shape, (Shape{7, 3}));
        for (int64_t i = 0; i < found.size(); ++i) VERIFY_NEAR(found.at(i), wanted.at(i % wanted.size()), 1e-5);
        VERIFY_RUNS("train model.pt2 --data seven.npz --steps 3");
        VERIFY_REFUSED("train model.pt2 --data seven.npz --batch-size 6", "exported for batches of 4 rows only");
    }

    void sizesThatTheExportRulesOutAreRefused() {
        use("2.13/decoder");
        const auto ones = [](int64_t steps) { return Array{{2, steps}, std::vector<int32_t>(2 * steps, 1)}; };
        saveNpz(path("uneven.npz"), {{"input_ids", ones(4)}, {"attention_mask", ones(4)}, {"labels", ones(6)}});
        VERIFY_REFUSED("train model.pt2 --data uneven.npz", "the model was exported for");
        saveNpz(path("unlabelled.npz"), {{"input_ids", ones(4)}, {"attention_mask", ones(4)}});
        VERIFY_RUNS("predict model.pt2 --data unlabelled.npz --out y.npz");
        QCOMPARE(arrayNamesIn(path("y.npz")), std::vector<std::string>{"logits"});
    }

    void everyUnsupportedOperationIsNamedWithItsModules() {
        use("2.13/unsupported");
        VERIFY_REFUSED("check model.pt2",
                       "aten.cummax in model.call.third_; aten.lgamma in model.call.first_, model.call.second_");
    }

    void aDecomposedProgramIsToldApart() {
        copyWithReplacement(pyTorchFixture("2.13/convnet.pt2"), "convnet/models/model.json", "aten.batch_norm.",
                            "aten.native_batch_norm.", path("model.pt2"));
        VERIFY_REFUSED("check model.pt2", "without run_decompositions()");
    }

    void aFillThatPyTorchRefusesIsNotCalledSafe() {
        use("2.13/large_mask");
        saveNpz(path("x.npz"), {{"x", {{2, 6}, std::vector<float>(12, 1)}}});
        VERIFY_REFUSED("advise model.pt2 --data x.npz --inference --policy mixed_float16",
                       "'model.call.weights_': PyTorch would raise an error");
        VERIFY_RUNS("predict model.pt2 --data x.npz --out y.npz --policy mixed_bfloat16");
        VERIFY_RUNS(
            "predict model.pt2 --data x.npz --out y.npz --policy mixed_float16 --layer-policy "
            "model.call.weights_=float32");
    }

    void nothingIsUnpickled() {
        copyWithReplacement(pyTorchFixture("2.13/convnet.pt2"), "convnet/data/weights/model_weights_config.json",
                            R"("use_pickle": false)", R"("use_pickle": true)", path("model.pt2"));
        VERIFY_REFUSED("check model.pt2", "it is pickled");
    }

    void aModelThatWillNotFitIsRefusedWithWhatWould() {
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
        QSKIP("A sanitizer cannot start under a limit on the address space.");
#endif
        folder_->write("wide.mantissa", R"({"mantissa_project": 1, "data": {"generated": "spirals"},
            "model": {"outputs": ["y"], "layers": [
                {"name": "x", "class": "InputLayer", "config": {"batch_shape": [null, 2]}},
                {"name": "hidden", "class": "Dense", "inputs": ["x"], "config": {"units": 2000000}},
                {"name": "y", "class": "Dense", "inputs": ["hidden"], "config": {"units": 3}}]},
            "training": {"batch_size": 1024, "steps": 1, "losses": [{"output": "y", "class": "SparseCategoricalCrossentropy"}]}})");
        const QStringList inTwoGigabytes{"prlimit", "--data=2000000000"};
        QCOMPARE(run("train wide.mantissa --backend cpu", inTwoGigabytes), 2);
        const QRegularExpressionMatch advice =
            QRegularExpression(R"(needs [\d.]+ GB of memory.* would fit with batches of (\d+) rows)").match(errors_);
        QVERIFY2(advice.hasMatch(), qPrintable(errors_));
        QVERIFY(advice.captured(1).toInt() >= 16);
        VERIFY_RUNS("check wide.mantissa --batch-size " + advice.captured(1), inTwoGigabytes);
        saveNpz(path("x.npz"), {{"x", {{1024, 2}, std::vector<float>(2048)}}});
        QCOMPARE(run("predict wide.mantissa --backend cpu --data x.npz --out y.npz", inTwoGigabytes), 2);
        VERIFY_CONTAINS(errors_, "A batch size of about");
        QCOMPARE(
            run("train wide.mantissa --backend cpu --batch-size 2 --set model.layers.hidden.config.units=400000000",
                inTwoGigabytes),
            2);
        VERIFY_CONTAINS(errors_, "GB of memory");
    }
};

REGISTER_TEST_CLASS(PyTorchTest)
#include "pytorch_test.moc"
