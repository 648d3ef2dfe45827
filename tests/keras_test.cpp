// Keras files in and out: by the engine, the command line and the window. keras/check_import.py holds the numbers to
// Keras's own.

#include <QApplication>
#include <QClipboard>

#include "engine/editing/loss_fitting.h"
#include "engine/files/array_files.h"
#include "engine/files/export/keras_export.h"
#include "engine/files/export/variant_code.h"
#include "engine/files/fresh_start.h"
#include "engine/files/keras/hdf5_file.h"
#include "engine/files/project_file.h"
#include "engine/files/project_json.h"
#include "engine/files/zip_archive.h"
#include "engine/model/catalogue.h"
#include "tests/driver/window_driver.h"
#include "tests/support/program.h"

using namespace mantissa;
using namespace mantissa::testing;

namespace {

Path sample(const std::string& name) {
    return Path(MANTISSA_SOURCE_DIR) / "tests/data/keras" / name;
}

std::string entryOf(const Path& archive, const std::string& name) {
    return ZipReader(archive, "a model").read(name, kMaxJsonBytes);
}

std::map<std::string, Array> storedUnder(const Path& archive, const std::string& group) {
    std::map<std::string, Array> arrays = readHdf5(entryOf(archive, "model.weights.h5")).arrays;
    std::erase_if(arrays, [&](const auto& entry) { return !entry.first.starts_with(group); });
    return arrays;
}

Value savedSetting(const Path& archive, const std::string& layer, const std::string& key) {
    const Value config = parseJson(entryOf(archive, "config.json"));
    for (const JsonPlace& entry : JsonPlace(config)["config"]["layers"].items()) {
        if (entry["name"].string() == layer) return entry["config"].config().at(key);
    }
    return "no such layer";
}

QString noticesText(const Project& project) {
    return qs(joined(noticesOf(project), " "));
}

}  // namespace

class KerasFilesTest : public QObject {
    Q_OBJECT

    Scratch folder_;

    Path exported() const { return folder_ / "exported.keras"; }
    QString notesOnExport(const Project& project) {
        return qs(joined(saveKerasModel(project, project.variants[0], exported()), " "));
    }

    Path withConfig(const Path& archive, const char* from, const char* to) {
        const QByteArray config = QByteArray::fromStdString(entryOf(archive, "config.json")).replace(from, to);
        saveZip(folder_ / "changed.keras", {{"config.json", config.toStdString()},
                                            {"metadata.json", entryOf(archive, "metadata.json")},
                                            {"model.weights.h5", entryOf(archive, "model.weights.h5")}});
        return folder_ / "changed.keras";
    }

private Q_SLOTS:
    void anExportStoresWeightsAndSlotsWhereKerasDid() {
        for (const Path& path : {oracleCase("merge_graph") / "model.keras", oracleCase("shared_layer") / "model.keras",
                                 oracleCase("../vision/mbconv") / "model.keras", sample("3.16/loss_scale.keras"),
                                 sample("3.16/rmsprop.keras"), sample("3.16/merges.keras")}) {
            notesOnExport(openModel(path));
            QVERIFY2(storedUnder(exported(), "/layers") == storedUnder(path, "/layers"), path.c_str());
            if (!openModel(path).optimizerState) continue;
            QVERIFY2(storedUnder(exported(), "/optimizer") == storedUnder(path, "/optimizer"), path.c_str());
        }
    }

    void everyLayerAndEachSmallExampleIsExportedAndOpensAgain() {
        std::vector<Project> projects = exampleProjects();
        std::erase_if(projects, [](const Project& large) { return large.graph.nodes.size() > 100; });
        for (const LayerSpec& spec : layerCatalogue()) {
            if (spec.ports.empty()) continue;
            Graph graph;
            std::vector<Source> inputs;
            inputs.reserve(spec.exampleInputs.size());
            for (const Shape& shape : spec.exampleInputs)
                inputs.push_back(graph.add(inputLayer(text('x', inputs.size()), shape)));
            graph.outputs = {{"layer", graph.add({"layer", spec.className, spec.initialConfig()}, inputs)}};
            projects.push_back({.title = spec.className, .graph = graph, .variants = {{"float32"}}});
        }
        for (const Project& project : projects) {
            notesOnExport(project);
            const LoweredModel before = lowerSound(project.graph, {}), after = lower(openModel(exported()).graph, {});
            QVERIFY2(after.diagnostics.empty() && after.variables.size() == before.variables.size(),
                     project.title.c_str());
            QCOMPARE(after.program.shape(after.outputs.at(0).tensor), before.program.shape(before.outputs[0].tensor));
        }
    }

    void anExportHasEachPolicyOrSaysWhyNot() {
        Project project = smallProject(folder_.path());
        GraphEditor(project).rename("drop", "block/drop");
        project.graph.findLayer("block/drop")->config["rate"] = 0;
        project.variants[0].policies = {
            kMixedFloat16,
            {{"head", {}}, {"relu", {.infers = true}}, {"norm", Policy::parse("mixed_e4m3")}},
            UpdateMode::Kahan};
        project.recipe.rateChanges = {{1, 0.5}};
        const QString notes = notesOnExport(project);
        for (const char* part :
             {"mixed_bfloat16 stands in for it. This concerns norm.", "no kahan updates", "rate_changes", "_infer"})
            VERIFY_CONTAINS(notes, part);
        QCOMPARE(savedSetting(exported(), "drop", "dtype"), Value("mixed_float16"));
        QCOMPARE(savedSetting(exported(), "head", "dtype"), Value("float32"));
        QVERIFY(savedSetting(exported(), "relu", "dtype").isNull());
        QVERIFY(savedSetting(exported(), "drop", "rate").is<double>());
        VERIFY_CONTAINS(qs(entryOf(exported(), "config.json")), "LossScaleOptimizer");

        project.graph = chain({3, 2}, {{"cell", "LSTM", {{"units", 2}, {"activation", "gelu_tanh"}}}});
        VERIFY_CONTAINS(refusalOf([&] { requireExportable(project, project.variants[0]); }),
                        "layer 'cell': activation is 'gelu_tanh'");
    }

    void theOptimizersStateFollowsItsWeights() {
        Project project = openModel(sample("3.16/loss_scale.keras"));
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
        startAfresh(fresh);
        applySetting(other, R"(training.optimizer={"class": "RMSprop"})");
        edited.recipe.optimizer = {"SGD", {{"momentum", 0.9}}};
        settleEdit(project, edited);
        QVERIFY(!fresh.optimizerState && !other.optimizerState && !edited.optimizerState);
        loadWeights(other);
        QVERIFY(!other.optimizerState && other.weights->size() == 3);

        const Project misfit =
            openModel(withConfig(sample("3.16/loss_scale.keras"), R"("amsgrad": false)", R"("amsgrad": true)"));
        QVERIFY(!misfit.optimizerState);
        VERIFY_CONTAINS(noticesText(misfit), "The optimizer starts afresh");
    }

    void onlyAKerasFileIsSavedWithTheOptimizersState() {
        for (const char* name : {"out.npz", "out.mantissa", "out.keras"}) {
            ProgramRun run(
                folder_, {"train", sample("2.13/amsgrad.h5").c_str(), "--data", sample("2.13/amsgrad.data.npz").c_str(),
                          "--steps", "2", "--no-twin", "--save", name});
            QCOMPARE(run.finish(), 0);
            VERIFY_CONTAINS(run.output, "Training carries on");
        }
        QCOMPARE(loadNpz(folder_ / "out.npz").size(), 7U);
        QVERIFY(!openModel(folder_ / "out.mantissa").optimizerState);
        QCOMPARE(openModel(folder_ / "out.keras").optimizerState->iterations, 6);
    }

    void aFileIsKnownByWhatItHolds() {
        const std::string whole = contentsOf(sample("2.13/amsgrad.h5"));
        for (const char* name : {"model", "model.keras", "model.bin"})
            QCOMPARE(openModel(folder_.write(name, whole)).weights->size(), 7U);
        QCOMPARE(openModel(folder_.write("model.zip", contentsOf(sample("3.16/rmsprop.keras")))).weights->size(), 7U);
        const auto refusal = [&](const std::string& bytes) {
            return refusalOf([&] { openModel(folder_.write("a.h5", bytes)); });
        };
        VERIFY_CONTAINS(refusal(entryOf(sample("3.16/rmsprop.keras"), "model.weights.h5")), "holds only weights");
        VERIFY_CONTAINS(refusal(whole.substr(0, whole.size() / 2)), "damaged or cut off");
        VERIFY_CONTAINS(refusal("words"), "this is not a Keras model");
    }

    void whatMantissaLacksIsRefusedByName() {
        const auto refusal = [&](const char* model, const char* from, const char* to) {
            return refusalOf([&] { lowerSound(openModel(withConfig(sample(model), from, to)).graph, {}); });
        };
        VERIFY_CONTAINS(refusal("3.16/rmsprop.keras", R"("use_bias": true)", R"("lora_rank": 2)"),
                        "layer 'head': unknown setting 'lora_rank'");
        VERIFY_CONTAINS(
            refusal("3.16/rmsprop.keras", R"("keras.layers", "class_name": "Dense")", R"(null, "class_name": "Dense")"),
            "layers 'hidden', 'head': Mantissa has no layer class 'custom Dense'");
        VERIFY_CONTAINS(refusal("3.16/operators.keras", R"("Subtract")", R"("TrueDivide")"),
                        "keras.ops.TrueDivide (of two tensors)");
        for (const char* model : {"3.16/unsupported.keras", "2.13/unsupported.h5"}) {
            ProgramRun run(folder_, {"check", sample(model).c_str()});
            QCOMPARE(run.finish(), 2);
            QCOMPARE(run.errors.count('\n'), 1);
            VERIFY_CONTAINS(run.errors, "layer 'code': Mantissa has no layer class 'Lambda'");
            VERIFY_CONTAINS(run.errors, "layer 'block/own': Mantissa has no layer class 'Doubler'");
        }
    }

    void aModelWithoutALossIsProposedOneThatSuitsItsData() {
        Project project = openModel(sample("3.16/uncompiled.keras"));
        QVERIFY(project.recipe.losses.at(0).loss.isOn("from_logits"));
        VERIFY_CONTAINS(noticesText(project), "saved without a loss");
        project.data = DataSpec::at(sample("3.16/uncompiled.data.npz"));
        fitProposedLosses(project);
        QCOMPARE(project.recipe.losses.at(0).loss.className, "MeanSquaredError");
        VERIFY_CONTAINS(noticesText(project), "proposed with MeanSquaredError");
    }
};

class KerasWindowTest : public WindowDriver {
    Q_OBJECT

    void trigger(const char* action) { window_->findChild<QAction*>(action)->trigger(); }

private Q_SLOTS:
    void theWindowOpensTheRestForItsMarkedLayersToBeReplaced_data() {
        QTest::addColumn<std::string>("model");
        for (const char* model : {"3.16/unsupported.keras", "2.13/unsupported.h5"})
            QTest::newRow(model) << std::string(model);
    }

    void theWindowOpensTheRestForItsMarkedLayersToBeReplaced() {
        QFETCH(const std::string, model);
        open(sample(model));
        QTRY_VERIFY(problems().contains("'Lambda'") && problems().contains("'Doubler'"));
        QVERIFY(window_->document().path().empty());
        window_->editor().select({"code"});
        choose("replace_with", "Identity");
        window_->editor().select({"block/own"});
        trigger("delete");
        QTRY_VERIFY(!problems().contains("no layer class"));
        QCOMPARE(project().variants[0].policies.of("head").name(), "float64");

        const Path exported = *folder_ / "exported.keras";
        answerWithFile(exported);
        trigger("exportKeras");
        QTRY_VERIFY(std::filesystem::exists(exported));
        ProgramRun run(*folder_, {"predict", exported.c_str(), "--data",
                                  sample(model).replace_extension(".data.npz").c_str(), "--out", "y.npz"});
        QCOMPARE(run.finish(), 0);
        const Array found = loadNpz(*folder_ / "y.npz").at(0).array,
                    wanted = loadNpz(sample(model).replace_extension(".expected.npz")).at(0).array;
        QCOMPARE(found.shape, wanted.shape);
        for (int64_t i = 0; i < wanted.size(); ++i) VERIFY_NEAR(found.at(i), wanted.at(i), 1e-5);
    }

    void aVariantIsCopiedAsCode() {
        openSmallProject();
        choose("shownVariant", "fp16");
        trigger("copyKeras");
        VERIFY_CONTAINS(QGuiApplication::clipboard()->text(), R"(set_global_policy("mixed_float16"))");
        VERIFY_CONTAINS(QGuiApplication::clipboard()->text(), "LossScaleOptimizer");
        trigger("copyPyTorch");
        QCOMPARE(QGuiApplication::clipboard()->text(),
                 qs(variantCode(project(), project().variant("fp16"), Framework::PyTorch)));

        ProgramRun run(*folder_, {"check", "small.mantissa", "--code", "pytorch", "--policy", "mxfp8", "--layer-policy",
                                  "head=float32"});
        QCOMPARE(run.finish(), 0);
        for (const char* part : {"# PyTorch has no equivalent of mxfp8", "torch.autocast(device, dtype=torch.bfloat16)",
                                 R"(get_submodule("head"), torch.float32, torch.float32))"})
            VERIFY_CONTAINS(run.output, part);
        ProgramRun wrong(*folder_, {"check", "small.mantissa", "--code", "jax"});
        QCOMPARE(wrong.finish(), 2);
        VERIFY_CONTAINS(wrong.errors, "--code: unsupported framework 'jax'");
    }
};

int main(int argc, char** argv) {
    const QApplication application(argc, argv);
    KerasFilesTest files;
    KerasWindowTest window;
    return QTest::qExec(&files, argc, argv) + QTest::qExec(&window, argc, argv);
}

#include "keras_test.moc"
