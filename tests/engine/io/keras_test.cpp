// Importing and exporting Keras files. tests/keras/check_import.py compares the numbers with Keras's own.

#include "engine/io/array_files.h"
#include "engine/io/bundled_files.h"
#include "engine/io/hdf5/hdf5_file.h"
#include "engine/io/keras/export/python_snippet.h"
#include "engine/io/keras/export/save_model.h"
#include "engine/io/project/project_file.h"
#include "engine/io/project/project_json.h"
#include "engine/model/catalogue.h"
#include "engine/model/modules.h"
#include "engine/project/editing/fit_losses_to_data.h"
#include "engine/project/editing/graph_editor.h"
#include "engine/project/reinitialize.h"
#include "tests/support/keras_files.h"
#include "tests/support/program.h"
#include "tests/support/suites.h"

using namespace mantissa;
using namespace mantissa::testing;

namespace {

/// Returns the datasets of the archive's model.weights.h5 whose paths begin with `group`.
std::map<std::string, Array> arraysUnder(const Path& archive, const std::string& group) {
    std::map<std::string, Array> arrays = readHdf5(readKerasEntry(archive, "model.weights.h5")).arrays;
    std::erase_if(arrays, [&](const auto& entry) { return !entry.first.starts_with(group); });
    return arrays;
}

QString noticesText(const Project& project) {
    return QString::fromStdString(joined(projectNotices(project), " "));
}

}  // namespace

class KerasFilesTest : public QObject {
    Q_OBJECT

    TempDir folder_;

    Path exported() const { return folder_ / "exported.keras"; }
    /// Exports the project to exported(), and returns the export's notes.
    QString notesOnExport(const Project& project) {
        return QString::fromStdString(joined(saveKerasModel(project, project.variants[0], exported()), " "));
    }

    /// Returns a copy of the archive, with `from` replaced by `to` in its config.json.
    Path withConfig(const Path& archive, const char* from, const char* to) {
        return copyWithReplacement(archive, "config.json", from, to, folder_ / "changed.keras");
    }

private Q_SLOTS:
    void anExportStoresWeightsAndSlotsWhereKerasDid() {
        for (const Path& path : {oracleCase("merge_graph") / "model.keras", oracleCase("shared_layer") / "model.keras",
                                 oracleCase("../vision/mbconv") / "model.keras", kerasFixture("3.16/loss_scale.keras"),
                                 kerasFixture("3.16/rmsprop.keras"), kerasFixture("3.16/merges.keras")}) {
            notesOnExport(openModel(path));
            QVERIFY2(arraysUnder(exported(), "/layers") == arraysUnder(path, "/layers"), path.c_str());
            if (!openModel(path).optimizerState) continue;
            QVERIFY2(arraysUnder(exported(), "/optimizer") == arraysUnder(path, "/optimizer"), path.c_str());
        }
    }

    void everyLayerAndEachSmallExampleIsExportedAndOpensAgain() {
        std::vector<Project> projects;
        std::ranges::transform(bundledProjects(), std::back_inserter(projects), openModel);
        QVERIFY(!projects.empty());
        std::erase_if(projects,
                      [](const Project& each) { return each.graph.nodes.size() > 100 || hasModules(each.graph); });
        for (const LayerSpec& spec : layerCatalogue()) {
            if (spec.ports.empty() || spec.has(LayerTrait::KerasLacks)) continue;
            Graph graph;
            std::vector<Source> inputs;
            inputs.reserve(spec.exampleInputs.size());
            for (const Shape& shape : spec.exampleInputs)
                inputs.push_back(graph.add(inputLayer(fmt::format("x{}", inputs.size()), shape)));
            graph.outputs = {{"layer", graph.add({"layer", spec.className, spec.initialConfig()}, inputs)}};
            projects.push_back({.title = spec.className, .graph = graph, .variants = {{"float32"}}});
        }
        for (const Project& project : projects) {
            notesOnExport(project);
            const LoweredModel before = lowerChecked(project.graph, {}), after = lower(openModel(exported()).graph, {});
            QVERIFY2(after.diagnostics.empty() && after.variables.size() == before.variables.size(),
                     project.title.c_str());
            QCOMPARE(after.program.shape(after.outputs.at(0).tensor), before.program.shape(before.outputs[0].tensor));
        }
    }

    void anExportKeepsWhatKerasNeedsToLoadAndRunALayer() {
        notesOnExport(openModel(kerasFixture("3.16/conv_lstm.keras")));
        QCOMPARE(savedSetting(exported(), "conv_lstm2d", "unroll"), Value(true));
        notesOnExport(openModel(kerasFixture("3.16/application_layers.keras")));
        VERIFY_CONTAINS(QString::fromStdString(readKerasEntry(exported(), "config.json")),
                        "keras.src.applications.inception_resnet_v2");
    }

    void anExportKeepsEachPolicyOrSaysWhyNot() {
        Project project = smallProject(folder_.path());
        GraphEditor(project).rename("drop", "block/drop");
        project.graph.findLayer("block/drop")->config["rate"] = 0;
        project.variants[0].policies = {
            kMixedFloat16,
            {{"head", {}}, {"relu", {.infers = true}}, {"norm", Policy::parse("mixed_e4m3")}},
            UpdateMode::Kahan};
        project.training.rateChanges = {{1, 0.5}};
        const QString notes = notesOnExport(project);
        for (const char* part :
             {"mixed_bfloat16 stands in for it. This concerns norm.", "no kahan updates", "rate_changes", "_infer"})
            VERIFY_CONTAINS(notes, part);
        QCOMPARE(savedSetting(exported(), "drop", "dtype"), Value("mixed_float16"));
        QCOMPARE(savedSetting(exported(), "head", "dtype"), Value("float32"));
        QCOMPARE(savedSetting(exported(), "relu", "dtype"), Value("mixed_bfloat16"));
        QVERIFY(savedSetting(exported(), "drop", "rate").is<double>());
        VERIFY_CONTAINS(QString::fromStdString(readKerasEntry(exported(), "config.json")), "LossScaleOptimizer");

        project.graph = chain({3, 2}, {{"cell", "LSTM", {{"units", 2}, {"activation", "gelu_tanh"}}}});
        VERIFY_CONTAINS(refusalOf([&] { requireExportable(project, project.variants[0]); }),
                        "layer 'cell': activation is 'gelu_tanh'");
    }

    void theOptimizersStateFollowsItsWeights() {
        Project project = openModel(kerasFixture("3.16/loss_scale.keras"));
        const OptimizerState state = *project.optimizerState;
        const LossScaler::State scaler = state.scaler.value_or(LossScaler::State{});
        QVERIFY(state.iterations == 4 && scaler.scale == 16 && scaler.goodSteps == 1 && state.slots.size() == 10);
        VERIFY_CONTAINS(noticesText(project), "Training carries on where loss_scale.keras stopped");
        applySetting(project, "training.optimizer.config.learning_rate=0.5");
        GraphEditor(project).rename("head", "top");
        project.removeLayer("norm");
        saveProject(project, folder_ / "kept.mantissa");
        project = openModel(folder_ / "kept.mantissa");
        QVERIFY(project.optimizerState->iterations == 4 &&
                project.optimizerState->scaler.value_or(LossScaler::State{}).scale == 16);
        QVERIFY(project.optimizerState->slots.size() == 6 && project.weights->size() == 3);
        QVERIFY(project.optimizerState->slots.at("top/kernel/velocity") == state.slots.at("head/kernel/velocity"));

        Project fresh = project, other = project, edited = project;
        reinitializeWeights(fresh);
        applySetting(other, R"(training.optimizer={"class": "RMSprop"})");
        edited.training.optimizer = {"SGD", {{"momentum", 0.9}}};
        reconcileAfterEdit(project, edited);
        QVERIFY(!fresh.optimizerState && !other.optimizerState && !edited.optimizerState);
        loadWeights(other);
        QVERIFY(!other.optimizerState && other.weights->size() == 3);

        const Project mismatched =
            openModel(withConfig(kerasFixture("3.16/loss_scale.keras"), R"("amsgrad": false)", R"("amsgrad": true)"));
        QVERIFY(!mismatched.optimizerState);
        VERIFY_CONTAINS(noticesText(mismatched), "The optimizer starts afresh");
    }

    void theSavedVariablesShowWhetherTheLossWasScaled() {
        const Path wrapped = kerasFixture("3.15/auto_scale_adam.keras"), plain = kerasFixture("3.16/rmsprop.keras");
        QVERIFY(!QString::fromStdString(readKerasEntry(wrapped, "config.json")).contains("LossScaleOptimizer"));
        const Project autoScaled = openModel(wrapped);
        const LossScaler::State scaler = autoScaled.optimizerState->scaler.value_or(LossScaler::State{});
        QVERIFY(autoScaled.optimizerState->iterations == 4 && scaler.scale == 32768 && scaler.goodSteps == 4);
        QVERIFY(autoScaled.optimizerState->slots.at("hidden/kernel/momentum") ==
                arraysUnder(wrapped, "/optimizer").at("/optimizer/vars/6"));
        for (const Path& path : {wrapped, kerasFixture("2.15-windows/auto_scale_adam.keras")})
            QCOMPARE(openModel(path).variants[0].lossScale.mode, LossScaleMode::Dynamic);

        // As with auto_scale_loss=False.
        const Project unscaled = openModel(withConfig(plain, R"("name": "float32")", R"("name": "mixed_float16")"));
        QCOMPARE(unscaled.optimizerState->iterations, 4);
        QCOMPARE(unscaled.variants[0].lossScale.mode, LossScaleMode::Off);
        VERIFY_CONTAINS(noticesText(unscaled), "compiled without loss scaling");

        // The settings name a wrapper whose variables are not there.
        Project project = openModel(plain);
        project.variants[0].lossScale.mode = LossScaleMode::Dynamic;
        notesOnExport(project);
        const Project bare = openModel(copyWithEntry(
            exported(), "model.weights.h5", readKerasEntry(plain, "model.weights.h5"), folder_ / "bare.keras"));
        QVERIFY(bare.optimizerState->slots == project.optimizerState->slots && !bare.optimizerState->scaler);
    }

    void variantCodeIsValidPythonWhateverTheNames() {
        using namespace std::string_literals;
        for (const std::string& name : {"Positional encoding: learned"s, "coding=utf-16"s, "a\nb\rc\fd"s, "a\0b"s,
                                        "\"\"\" ' \\"s, "caf\xe9 \xed\xa0\x80"s, "😀\u2028"s}) {
            const Project project{.title = name,
                                  .graph = chain({3}, {{name, "Dense", {{"units", 2}}}}),
                                  .variants = {{name, {{}, {{name, Policy::parse("mixed_e4m3")}}}}}};
            for (const CodeTarget target : {CodeTarget::Keras, CodeTarget::PyTorch}) {
                const Path code = folder_.write("code.py", variantCode(project, project.variants[0], target));
                // Running a file is stricter about its bytes than compiling it is.
                QCOMPARE(QProcess::execute("python3", {"-c",
                                                       "import sys; code = open(sys.argv[1], 'rb').read(); "
                                                       "code.decode(); compile(code, 'code', 'exec')",
                                                       code.c_str()}),
                         0);
            }
        }
    }

    void savedModelsKeepTheOptimizerStateAndSavedWeightsDoNot() {
        for (const char* name : {"out.npz", "out.mantissa", "out.keras"}) {
            ProgramRun run(
                folder_, {"train", kerasFixture("2.13/amsgrad.h5").c_str(), "--data",
                          kerasFixture("2.13/amsgrad.data.npz").c_str(), "--steps", "2", "--no-twin", "--save", name});
            QCOMPARE(run.finish(), 0);
            VERIFY_CONTAINS(run.output, "Training carries on");
        }
        QCOMPARE(loadNpz(folder_ / "out.npz").size(), 7U);
        QCOMPARE(openModel(folder_ / "out.mantissa").optimizerState->iterations, 6);
        QCOMPARE(openModel(folder_ / "out.keras").optimizerState->iterations, 6);
    }

    void theFormatIsRecognisedByContentNotExtension() {
        const std::string whole = contentsOf(kerasFixture("2.13/amsgrad.h5"));
        for (const char* name : {"model", "model.keras", "model.bin"})
            QCOMPARE(openModel(folder_.write(name, whole)).weights->size(), 7U);
        QCOMPARE(openModel(folder_.write("model.zip", contentsOf(kerasFixture("3.16/rmsprop.keras")))).weights->size(),
                 7U);
        const auto refusal = [&](const std::string& bytes) {
            return refusalOf([&] { openModel(folder_.write("a.h5", bytes)); });
        };
        VERIFY_CONTAINS(refusal(readKerasEntry(kerasFixture("3.16/rmsprop.keras"), "model.weights.h5")),
                        "holds only weights");
        VERIFY_CONTAINS(refusal(whole.substr(0, whole.size() / 2)), "damaged or cut off");
        VERIFY_CONTAINS(refusal("words"), "this is not a Keras model");
    }

    void anArchiveIsNotTakenForTheHdf5FileInsideIt() {
        const auto withWeightsAt4096 = [](std::string start) {
            start.resize(4096);
            return start + "\x89HDF\r\n\x1a\n";
        };
        QVERIFY(isHdf5(withWeightsAt4096("a user block")));
        QVERIFY(!isHdf5(withWeightsAt4096(contentsOf(kerasFixture("3.16/rmsprop.keras")))));
    }

    void whatMantissaLacksIsRefusedByName() {
        const auto refusal = [&](const char* model, const char* from, const char* to) {
            return refusalOf([&] { lowerChecked(openModel(withConfig(kerasFixture(model), from, to)).graph, {}); });
        };
        VERIFY_CONTAINS(refusal("3.16/rmsprop.keras", R"("use_bias": true)", R"("sparsity": 2)"),
                        "layer 'head': unknown setting 'sparsity'");
        VERIFY_CONTAINS(
            refusal("3.16/rmsprop.keras", R"("keras.layers", "class_name": "Dense")", R"(null, "class_name": "Dense")"),
            "layers 'hidden', 'head': Mantissa has no layer class 'custom Dense'");
        VERIFY_CONTAINS(refusal("3.16/application_layers.keras", "keras.src.applications.convnext", "keras_cv.layers"),
                        "no layer class 'custom LayerScale'");
        VERIFY_CONTAINS(refusal("3.16/operators.keras", R"("Subtract")", R"("Arctan2")"), "keras.ops.Arctan2");
        VERIFY_CONTAINS(refusal("3.16/axis_ops.keras", R"("initial": null)", R"("initial": 1)"), "(with initial)");
        for (const char* model : {"3.16/unsupported.keras", "2.13/unsupported.h5"}) {
            ProgramRun run(folder_, {"check", kerasFixture(model).c_str()});
            QCOMPARE(run.finish(), 2);
            QCOMPARE(run.errors.count('\n'), 1);
            VERIFY_CONTAINS(run.errors, "layer 'code': Mantissa has no layer class 'Lambda'");
            VERIFY_CONTAINS(run.errors, "layer 'block/own': Mantissa has no layer class 'Doubler'");
        }
    }

    void aModelWithoutALossIsProposedOneThatSuitsItsData() {
        Project project = openModel(kerasFixture("3.16/uncompiled.keras"));
        QVERIFY(project.training.losses.at(0).loss.isOn("from_logits"));
        VERIFY_CONTAINS(noticesText(project), "saved without a loss");
        project.data = DataSpec::at(kerasFixture("3.16/uncompiled.data.npz"));
        fitProposedLosses(project);
        QCOMPARE(project.training.losses.at(0).loss.className, "MeanSquaredError");
        VERIFY_CONTAINS(noticesText(project), "proposed with MeanSquaredError");
    }
};

REGISTER_TEST_CLASS(KerasFilesTest)
#include "keras_test.moc"
