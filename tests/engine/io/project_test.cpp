#include <QRegularExpression>
#include <ranges>

#include "engine/io/bundled_files.h"
#include "engine/io/json.h"
#include "engine/io/keras/import/compile_config.h"
#include "engine/io/project/project_file.h"
#include "engine/io/project/project_json.h"
#include "engine/io/zip_archive.h"
#include "engine/numerics/random.h"
#include "engine/training/preflight_checks.h"
#include "tests/support/models.h"
#include "tests/support/suites.h"

using namespace mantissa;
using namespace mantissa::testing;

namespace {

const char* const kLastValue = "(\"[^\"]*\"|[\\w.]+)(?=,?$)";

bool sameProject(Project first, const Project& second) {
    const bool sameWeights = *first.weights == *second.weights;
    first.weights = second.weights;
    first.weightsPath = second.weightsPath;
    first.openedFrom = second.openedFrom;
    return sameWeights && first == second;
}

std::string replaced(const std::string& whole, const char* from, const char* to) {
    return QByteArray::fromStdString(whole).replace(from, to).toStdString();
}

}  // namespace

class ProjectTest : public QObject {
    Q_OBJECT

    TempDir folder_;
    Project project_ = smallProject(folder_.path());

    QString refusalToOpen(const std::string& name, const std::string& bytes) {
        return refusalOf([&] { openModel(folder_.write(name, bytes)); });
    }

    /// Writes a copy of one of the oracle's models, with each zip entry passed through `change`.
    Path changedKeras(const std::string& name,
                      const std::function<std::string(const std::string&, const std::string&)>& change) {
        const ZipReader archive(oracleCase(name) / "model.keras", "a model");
        std::vector<ZipEntry> entries;
        for (const std::string& entry : archive.names())
            entries.push_back({entry, change(entry, archive.read(entry, kMaxJsonBytes))});
        saveZip(folder_ / "changed.keras", entries);
        return folder_ / "changed.keras";
    }

    Path kerasWith(const char* from, const char* to) {
        return changedKeras("adam", [&](const auto& entry, const auto& bytes) {
            return entry == "config.json" ? replaced(bytes, from, to) : bytes;
        });
    }

private Q_SLOTS:
    void everySettingSurvivesSaving() {
        Project project = project_;
        project.description = "Größe \"1\"\n";
        project.graph.layers[1].trainable = false;
        project.graph.nodes[6].training = true;
        project.training.rateChanges = {{1.5, 0.1}};
        project.training.steps = 7;
        project.training.warmupSteps = 3;
        project.training.replicas = 2;
        project.training.earlyStopping = Config{};
        project.graph.layers[2].inputDtype = "float16";
        project.variants[0].policies = {Policy::parse("mxfp8_from_e6m3+slots:float32+rounding:zero+flush"),
                                        {{"relu", {.infers = true}}},
                                        UpdateMode::Kahan};
        project.training.losses[0].weight = 0x1p-20;
        project.variants[1].policies.overrides["head"] = {};
        project.variants[1].lossScale = {LossScaleMode::Dynamic, 4, 5, 1.5, 0.25, 1, 64, 9};
        saveProject(project, folder_ / "a.mantissa");
        QVERIFY(sameProject(openModel(folder_ / "a.mantissa"), project));
        QCOMPARE(projectJson(openModel(folder_ / "a.mantissa"), folder_.path()), contentsOf(folder_ / "a.mantissa"));
    }

    void everyKerasModelSurvivesSavingAsAProject() {
        for (const auto& entry : std::filesystem::directory_iterator(oracleCase(""))) {
            Project imported = openModel(entry.path() / "model.keras");
            imported.notes.clear();  // They are not saved.
            saveProject(imported, folder_ / "imported.mantissa");
            QVERIFY2(sameProject(openModel(folder_ / "imported.mantissa"), imported), entry.path().c_str());
        }
    }

    void theExamplesAreTrainableAndAsSavingWritesThem() {
        for (const Path& path : bundledProjects()) {
            Project example = openModel(path);
            QCOMPARE(parseJson(projectJson(example, path.parent_path())), parseJson(contentsOf(path)));
            if (isForText(example.data.task)) example.data.path = "the user's own.txt";
            QCOMPARE(refusalOf([&] { checkTrainable(example); }), QString());
        }
    }

    void aProjectFindsItsDataAfterBothHaveMoved() {
        saveProject(project_, folder_ / "a.mantissa");
        const TempDir elsewhere;
        QCOMPARE(openModel(elsewhere.write("a.mantissa", contentsOf(folder_ / "a.mantissa"))).data.path,
                 elsewhere / "data.npz");
    }

    void whatWindowsEditorsSaveReadsTheSame() {
        const std::string json = projectJson(project_, {});
        const QString crlf = QString::fromStdString(replaced(json, "\n", "\r\n"));
        const std::string utf16(reinterpret_cast<const char*>(crlf.utf16()), crlf.size() * 2);
        for (const std::string& bytes : {"\xEF\xBB\xBF" + crlf.toStdString(), "\xFF\xFE" + utf16}) {
            QVERIFY(sameProject(openModel(folder_.write("a.mantissa", bytes)), project_));
        }
    }

    void aWrongProjectSaysWhereAndWhat() {
        const std::string json = projectJson(project_, {});
        const auto refusal = [&](const char* from, const char* to) {
            return refusalToOpen("a.mantissa", replaced(json, from, to));
        };
        VERIFY_CONTAINS(refusal("\"mantissa_project\": 1", "\"mantissa_project\": 2"),
                        "a.mantissa: it was saved by a newer Mantissa");
        VERIFY_CONTAINS(refusal("\"epochs\"", "\"epoch\""), "unknown key training.epoch");
        VERIFY_CONTAINS(refusal("\"batch_size\": 32", "\"batch_size\": \"32\""),
                        "training.batch_size is '32', but must be a whole number");
        VERIFY_CONTAINS(refusal("\"seed\"", "\"batch_size\""), "'batch_size' appears twice");
        VERIFY_CONTAINS(refusal("mixed_float16", "half"), "variants.1.policy: unknown policy 'half'");
        VERIFY_CONTAINS(refusal("4194304.0", "0"), "variants.1.loss_scale");
        VERIFY_CONTAINS(refusal("Small", "Gr\xF6\xDF"), "UTF-8");
        VERIFY_CONTAINS(refusalToOpen("a.mantissa", json.substr(0, 200)), "cut off");
        VERIFY_CONTAINS(refusalToOpen("a.mantissa", "[1]"), "not a Mantissa project");
        VERIFY_CONTAINS(refusalToOpen("a.mantissa", std::string(1'000'000, '[')), "nested past the limit");
    }

    void aSettingIsChangedByItsPath() {
        Project project = project_;
        for (const char* assignment : {"training.optimizer.class=SGD", "model.layers.conv.config.kernel_size=[1,2]",
                                       "variants.1.loss_scale.initial=8"}) {
            applySetting(project, assignment);
        }
        QCOMPARE(project.training.optimizer.className, "SGD");
        QVERIFY(project.graph.layers[1].config["kernel_size"] == Value(Value::List{1, 2}));
        QCOMPARE(project.variants[1].lossScale.initial, 8.0);
        VERIFY_CONTAINS(refusalOf([&] { applySetting(project, "training.epoch=1"); }), "unknown key");
        VERIFY_CONTAINS(refusalOf([&] { applySetting(project, "model.layers.nope.config.units=1"); }),
                        "no item 'nope'");
    }

    void aKerasModelsCommonestPolicyBecomesTheGlobalOne() {
        const Path path = changedKeras("adam", [](const auto& entry, const std::string& bytes) {
            if (entry != "config.json") return bytes;
            std::string changed = replaced(bytes, R"({"name": "float32"})", R"({"name": "mixed_float16"})");
            return changed.replace(changed.rfind("mixed_float16"), 13, "float64");
        });
        QCOMPARE(openModel(path).variants[0].policies,
                 (Policies{kMixedFloat16, {{"head", {kFloat64, kFloat64}}}, UpdateMode::Nearest, Framework::Keras}));
    }

    void aKerasDtypeIsUnderstoodInEveryForm() {
        const auto withHead = [&](const Value& dtype) {
            return openModel(changedKeras("adam", [&](const auto& entry, const std::string& bytes) {
                if (entry != "config.json") return bytes;
                std::string changed = replaced(bytes, "{\"name\": \"float32\"}", "{\"name\": \"mixed_bfloat16\"}");
                const size_t start = changed.rfind("\"dtype\": {", changed.rfind("mixed_bfloat16")) + 9;
                return changed.replace(start, changed.find(", \"units\"", start) - start, writeJson(dtype));
            }));
        };
        const Policies overridden{kMixedBfloat16, {{"head", kMixedFloat16}}, UpdateMode::Nearest, Framework::Keras};
        QCOMPARE(withHead("mixed_float16").variants[0].policies, overridden);
        QCOMPARE(withHead(nullptr).variants[0].policies,
                 (Policies{.global = kMixedBfloat16, .framework = Framework::Keras}));
        QVERIFY(withHead("_infer").variants[0].policies.of("head").infers);
        for (const char* className : {"Policy", "DTypePolicy", "FloatDTypePolicy", "PolicyV1"}) {
            const Project project = withHead(ClassConfig{className, {{"name", "mixed_float16"}}}.asValue());
            QVERIFY(project.variants[0].policies == overridden && project.notes.empty());
        }
        const Value scale = ClassConfig{"FixedLossScale", {{"loss_scale_value", 2.0}}}.asValue();
        const Project old =
            withHead(ClassConfig{"PolicyV1", {{"name", "mixed_float16"}, {"loss_scale", scale}}}.asValue());
        QVERIFY(old.variants[0].policies == overridden && old.variants[0].lossScale == LossScaleSettings{});
        VERIFY_CONTAINS(QString::fromStdString(projectNotices(old).at(0)), "loss scale of a PolicyV1 is dropped");
        VERIFY_CONTAINS(refusalOf([&] { withHead(ClassConfig{"QuantizedDTypePolicy"}.asValue()); }),
                        "layer 'head': its dtype is a QuantizedDTypePolicy");
    }

    void aKerasOptimizersStaticScaleIsFixedAndItsAccumulatedScheduleIsKept() {
        const Project scaled = openModel(kerasWith("\"loss_scale_factor\": null", "\"loss_scale_factor\": 64"));
        QCOMPARE(scaled.variants[0].lossScale, (LossScaleSettings{LossScaleMode::Fixed, 64}));
        QCOMPARE(optimizerRule(scaled.training.optimizer).kind, OptimizerKind::Adam);
        const Path path = changedKeras("../precision/schedule", [](const auto& entry, const std::string& bytes) {
            return entry == "config.json" ? replaced(bytes, "accumulation_steps\": null", "accumulation_steps\": 4")
                                          : bytes;
        });
        const Project scheduled = openModel(path);
        QCOMPARE(optimizerRule(scheduled.training.optimizer).batchesPerUpdate, 4);
        QVERIFY(!optimizerSettings(scheduled.training.optimizer).value("learning_rate").isNumber());
        QCOMPARE(scheduled.variants[0].policies.framework, Framework::Keras);  // Whose schedules count batches.
    }

    void aFloat8KerasModelWithoutItsScalesIsRefused() {
        const Path path = changedKeras("adam", [&](const auto& entry, const std::string& bytes) {
            if (entry != "config.json") return bytes;
            std::string changed = replaced(bytes, "\"quantization_config\": null", "\"unused\": null");
            const size_t start = changed.rfind("\"dtype\": {", changed.rfind("\"units\"")) + 9;
            return changed.replace(
                start, changed.find(", \"units\"", start) - start,
                R"({"class_name": "QuantizedFloat8DTypePolicy", "config": {"source_name": "float32"}},
                                      "quantization_config": {"class_name": "Float8QuantizationConfig", "config": {}})");
        });
        VERIFY_CONTAINS(refusalOf([&] { openModel(path); }), "head/inputs_scale");
    }

    void aLossScaleOptimizerThatKerasDidNotAddIsDynamic() {
        const Value compiled =
            Config{{"optimizer", ClassConfig{"LossScaleOptimizer", {{"inner_optimizer", "sgd"}}}.asValue()}};
        for (const bool narrowRange : {false, true}) {
            TrainingConfig training;
            LossScaleSettings scaling;
            readCompileConfig(JsonCursor(compiled), {}, narrowRange, training, scaling);
            QCOMPARE(scaling.mode, narrowRange ? LossScaleMode::Auto : LossScaleMode::Dynamic);
        }
    }

    void weightsStayThroughAnEditWhereverTheyStillFit() {
        Project project = openModel(oracleCase("adam") / "model.keras");
        const Weights before = *project.weights;
        Config& head = project.graph.layers.back().config;
        head["units"] = -1;
        project.dropMismatchedWeights();
        QCOMPARE(*project.weights, before);
        head["units"] = 77;
        project.dropMismatchedWeights();
        QVERIFY(project.weights->size() == before.size() - 2 && !project.weights->contains("head/kernel"));
        VERIFY_CONTAINS(QString::fromStdString(projectNotices(project).at(0)),
                        "Drawn from the seed: head/kernel, head/bias");
    }

    void removingALayerRemovesItsVariablesAndTheirSlots() {
        const auto backend = makeReferenceBackend();
        Arena arena(*backend);
        const auto stateAfterAStep = [&](const Project& project) {
            Trainer trainer(makeTask(project.graph, project.training), project.variants[0], LearningRate(0),
                            *project.weights, arena);
            trainer.step({2, {{"x", randomArray({2, 6, 6, 1}, 1)}}, {{"head", arrayOf({2}, {0, 1})}}}, 1);
            return trainer.snapshot().state;
        };
        Project project = project_;
        project.variants[0].policies.overrides["norm"] = {};
        Weights before = stateAfterAStep(project);
        project.weights = std::make_shared<const Weights>(initialWeights(lower(project.graph, {}).variables, {}, 0));
        project.removeLayer("norm");

        const auto ofNorm = [](const auto& entry) { return entry.first.starts_with("norm/"); };
        QCOMPARE(std::erase_if(before, ofNorm), 8U);
        const Weights after = stateAfterAStep(project);
        QVERIFY(std::ranges::equal(after | std::views::keys, before | std::views::keys));
        QVERIFY(project.weights->size() == 4 && project.variants[0].policies.overrides.empty());
        project.removeLayer("head");
        QCOMPARE(project.graph.outputs.at(0).source.node, "drop");
    }

    void aSavedTrainingArgumentCountsFromKeras316() {
        for (const char* version : {"3.15.0", "3.16.0"}) {
            const Path path = changedKeras("shared_layer", [&](const auto& entry, const auto& bytes) {
                if (entry == "metadata.json") return jsonLine({{"keras_version", version}});
                return entry == "config.json" ? replaced(bytes, R"("kwargs": {})", R"("kwargs": {"training": true})")
                                              : bytes;
            });
            QCOMPARE(openModel(path).graph.nodes.back().training.has_value(), version == std::string("3.16.0"));
        }
    }

    void anUnnamedKerasInputGoesByItsKey() {
        const Path path = changedKeras("nested_shared", [](const auto& entry, const std::string& bytes) {
            if (entry != "config.json") return bytes;
            const std::string unnamed = replaced(bytes, "\"first\"", "\"input_layer_2\"");
            return replaced(unnamed, "[[\"input_layer_2\", 0, 0], [\"second\", 0, 0]]",
                            "{\"a\": [\"input_layer_2\", 0, 0], \"b\": [\"second\", 0, 0]}");
        });
        const LoweredModel model = lower(openModel(path).graph, {});
        QCOMPARE(model.inputs.at(0).name + " " + model.inputs.at(1).name, "a second");
    }

    void whatOnlyTrainingNeedsDoesNotStopAKerasModelOpening() {
        const Project project = openModel(kerasWith(R"("class_name": "Adam")", R"("class_name": "Ftrl")"));
        VERIFY_CONTAINS(refusalOf([&] { checkTrainable(project); }), "unsupported optimizer 'Ftrl'");
    }

    void aWrongKerasModelSaysWhy() {
        const auto refusal = [&](const Path& path) {
            return refusalOf([&] { lowerChecked(openModel(path).graph, {}); });
        };
        VERIFY_CONTAINS(refusal(kerasWith(R"("Dense")", R"("Lambda")")),
                        "'head': Mantissa has no layer class 'Lambda'");
        VERIFY_CONTAINS(refusal(kerasWith(R"("Sequential")", R"("MyModel")")), "only Sequential and Functional");
        VERIFY_CONTAINS(refusal(kerasWith(R"("units": )", R"("units": 1)")),
                        "the weight 'hidden_a/kernel': it was saved as");
        VERIFY_CONTAINS(refusalToOpen("a.keras", contentsOf(oracleCase("adam") / "data.npz")), "not a Keras model");
        VERIFY_CONTAINS(refusalToOpen("a.keras", contentsOf(oracleCase("adam") / "model.keras").substr(0, 5000)),
                        "cut off");
        const auto halved = [](const auto& entry, const auto& bytes) {
            return entry.ends_with(".h5") ? bytes.substr(0, bytes.size() / 2) : bytes;
        };
        VERIFY_CONTAINS(refusal(changedKeras("adam", halved)), "model.weights.h5: the weights are damaged or cut off");
    }

    void randomDamageToAProjectIsReadOrRefused() {
        const QStringList lines = QString::fromStdString(projectJson(project_, {})).split('\n');
        const QStringList values{"null", "-1",   "0",    "1e300",  "\"\"",  "[]",
                                 "{}",   "true", "[[]]", "[null]", "\"x\"", "2147483648"};
        int refused = 0;
        for (int64_t trial = 0; trial < 1500; ++trial) {
            QStringList damaged = lines;
            QString& line = damaged[static_cast<qsizetype>(RandomKey(1).with(trial).bits64() % lines.size())];
            line.replace(QRegularExpression(kLastValue), values[trial % values.size()]);
            // Any exception other than an InputError fails the test.
            refused += refusalOf([&] { checkTrainable(parseProject(damaged.join('\n').toStdString(), {})); }).isEmpty()
                           ? 0
                           : 1;
        }
        QVERIFY(refused > 300 && refused < 1500);
    }
};

REGISTER_TEST_CLASS(ProjectTest)
#include "project_test.moc"
