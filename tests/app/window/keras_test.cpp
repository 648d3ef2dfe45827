// Keras files in and out: by the engine, the command line and the window. keras/check_import.py holds the numbers to
// Keras's own.

#include <QApplication>
#include <QClipboard>

#include "engine/io/array_files.h"
#include "engine/io/hdf5/hdf5_file.h"
#include "engine/io/keras/export/keras_export.h"
#include "engine/io/keras/export/variant_code.h"
#include "engine/io/project/project_file.h"
#include "engine/io/project/project_json.h"
#include "engine/io/zip_archive.h"
#include "engine/model/catalogue.h"
#include "engine/project/editing/loss_fitting.h"
#include "engine/project/editing/project_analysis.h"
#include "engine/project/reinitialize.h"
#include "tests/support/program.h"
#include "tests/support/suites.h"
#include "tests/support/window/window_driver.h"

using namespace mantissa;
using namespace mantissa::testing;

namespace {

Path sample(const std::string& name) {
    return Path(MANTISSA_SOURCE_DIR) / "tests/fixtures/keras" / name;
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

Path withEntry(const Path& archive, const std::string& name, const std::string& bytes, const Path& copy) {
    std::vector<ZipEntry> entries;
    for (const char* each : {"config.json", "metadata.json", "model.weights.h5"})
        entries.push_back({each, each == name ? bytes : entryOf(archive, each)});
    saveZip(copy, entries);
    return copy;
}

Path withReplaced(const Path& archive, const std::string& name, const char* from, const char* to, const Path& copy) {
    return withEntry(archive, name, QByteArray::fromStdString(entryOf(archive, name)).replace(from, to).toStdString(),
                     copy);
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
        return withReplaced(archive, "config.json", from, to, folder_ / "changed.keras");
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
                inputs.push_back(graph.add(inputLayer(fmt::format("x{}", inputs.size()), shape)));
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
        project.training.rateChanges = {{1, 0.5}};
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
        edited.training.optimizer = {"SGD", {{"momentum", 0.9}}};
        settleEdit(project, edited);
        QVERIFY(!fresh.optimizerState && !other.optimizerState && !edited.optimizerState);
        loadWeights(other);
        QVERIFY(!other.optimizerState && other.weights->size() == 3);

        const Project misfit =
            openModel(withConfig(sample("3.16/loss_scale.keras"), R"("amsgrad": false)", R"("amsgrad": true)"));
        QVERIFY(!misfit.optimizerState);
        VERIFY_CONTAINS(noticesText(misfit), "The optimizer starts afresh");
    }

    void theSavedVariablesShowWhetherTheLossWasScaled() {
        const Path wrapped = sample("3.15/auto_scale_adam.keras"), plain = sample("3.16/rmsprop.keras");
        QVERIFY(!qs(entryOf(wrapped, "config.json")).contains("LossScaleOptimizer"));
        const Project unasked = openModel(wrapped);
        const LossScaler::State scaler = unasked.optimizerState->scaler.value_or(LossScaler::State{});
        QVERIFY(unasked.optimizerState->iterations == 4 && scaler.scale == 32768 && scaler.goodSteps == 4);
        QVERIFY(unasked.optimizerState->slots.at("hidden/kernel/momentum") ==
                storedUnder(wrapped, "/optimizer").at("/optimizer/vars/6"));
        for (const Path& path : {wrapped, sample("2.15-windows/auto_scale_adam.keras")})
            QCOMPARE(openModel(path).variants[0].lossScale.mode, LossScaleMode::Dynamic);

        // As with auto_scale_loss=False.
        const Project unscaled = openModel(withConfig(plain, R"("name": "float32")", R"("name": "mixed_float16")"));
        QCOMPARE(unscaled.optimizerState->iterations, 4);
        QCOMPARE(unscaled.variants[0].lossScale.mode, LossScaleMode::Off);
        VERIFY_CONTAINS(noticesText(unscaled), "trained without loss scaling");

        // The settings name a wrapper whose variables are not there.
        Project project = openModel(plain);
        project.variants[0].lossScale.mode = LossScaleMode::Dynamic;
        notesOnExport(project);
        const Project bare = openModel(
            withEntry(exported(), "model.weights.h5", entryOf(plain, "model.weights.h5"), folder_ / "bare.keras"));
        QVERIFY(bare.optimizerState->slots == project.optimizerState->slots && !bare.optimizerState->scaler);
    }

    void codeIsValidPythonWhateverTheNames() {
        using namespace std::string_literals;
        for (const std::string& name : {"Positional encoding: learned"s, "coding=utf-16"s, "a\nb\rc\fd"s, "a\0b"s,
                                        "\"\"\" ' \\"s, "caf\xe9 \xed\xa0\x80"s, "😀\u2028"s}) {
            const Project project{.title = name,
                                  .graph = chain({3}, {{name, "Dense", {{"units", 2}}}}),
                                  .variants = {{name, {{}, {{name, Policy::parse("mixed_e4m3")}}}}}};
            for (const Framework framework : {Framework::Keras, Framework::PyTorch}) {
                const Path code = folder_.write("code.py", variantCode(project, project.variants[0], framework));
                // Running a file is stricter about its bytes than compiling it is.
                QCOMPARE(QProcess::execute("python3", {"-c",
                                                       "import sys; code = open(sys.argv[1], 'rb').read(); "
                                                       "code.decode(); compile(code, 'code', 'exec')",
                                                       code.c_str()}),
                         0);
            }
        }
    }

    void aModelIsSavedWithItsOptimizersStateAndWeightsWithout() {
        for (const char* name : {"out.npz", "out.mantissa", "out.keras"}) {
            ProgramRun run(
                folder_, {"train", sample("2.13/amsgrad.h5").c_str(), "--data", sample("2.13/amsgrad.data.npz").c_str(),
                          "--steps", "2", "--no-twin", "--save", name});
            QCOMPARE(run.finish(), 0);
            VERIFY_CONTAINS(run.output, "Training carries on");
        }
        QCOMPARE(loadNpz(folder_ / "out.npz").size(), 7U);
        QCOMPARE(openModel(folder_ / "out.mantissa").optimizerState->iterations, 6);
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
        QVERIFY(project.training.losses.at(0).loss.isOn("from_logits"));
        VERIFY_CONTAINS(noticesText(project), "saved without a loss");
        project.data = DataSpec::at(sample("3.16/uncompiled.data.npz"));
        fitProposedLosses(project);
        QCOMPARE(project.training.losses.at(0).loss.className, "MeanSquaredError");
        VERIFY_CONTAINS(noticesText(project), "proposed with MeanSquaredError");
    }
};

/// What a model's data was coded with travels in its export. keras/tables.py runs such exports in Keras.
class KerasCodingTest : public QObject {
    Q_OBJECT

    Scratch folder_;

    ProgramRun run(const QString& arguments) const { return {folder_, arguments.split(' ')}; }

    Array predicted(const QString& arguments) const {
        std::filesystem::remove(folder_ / "y.npz");
        run("predict " + arguments + " --out y.npz").finish();
        return loadNpz(folder_ / "y.npz").at(0).array;
    }

    /// Returns the notes on the export.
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

    void aTablesCodingComesBackWithTheModel() {
        const QString notes =
            trainBoth("--data table.csv --target kind --policy mixed_float16 --validation-split 0.2 --steps 9");
        VERIFY_CONTAINS(notes, "in order: mass, colour=blue, colour=red, size.");
        QCOMPARE(savedSetting(folder_ / "m.keras", "standardize_columns", "dtype"), Value("float32"));
        QVERIFY(!qs(contentsOf(folder_ / "m.keras")).contains("table.csv"));

        const Project own = openModel(folder_ / "m.mantissa"), back = openModel(folder_ / "m.keras");
        DataSpec coding = own.data;
        std::tie(coding.path, coding.validationSplit) = std::pair(Path(), 0);
        QVERIFY(back.data == coding && *back.weights == *own.weights);
        QCOMPARE(back.graph.layers.size(), own.graph.layers.size());
        QCOMPARE(back.optimizerState->slots.size(), 2 * own.weights->size());
        const Array wanted = predicted("m.mantissa --data other.csv");
        QVERIFY(predicted("m.keras --data other.csv") == wanted);
        QCOMPARE(run("train m.keras --steps 0 --save twice.keras").finish(), 0);
        QVERIFY(predicted("twice.keras --data other.csv") == wanted);
        QCOMPARE(entryOf(folder_ / "twice.keras", "config.json").find("standardize_columns_1"), std::string::npos);
        QCOMPARE(run("train m.keras --data table.csv --steps 2 --no-twin --save more.keras").finish(), 0);
        QVERIFY(openModel(folder_ / "more.keras").data == coding);
    }

    void anExportTakesRawNumbersByItself() {
        trainBoth("--data table.csv --target kind --steps 9");
        const Array wanted = predicted("m.mantissa --data other.csv");
        const double meanSize = openModel(folder_ / "m.keras").data.coding.value_or(TableCoding{}).features.at(2).mean;
        saveNpz(folder_ / "raw.npz", {{"x", arrayOf({2, 4}, {180'000, 0, 1, 3, 110'000, 0, 1, meanSize})}});
        // As Keras leaves it when it saves the model again.
        withEntry(folder_ / "m.keras", "metadata.json", R"({"keras_version": "3.16.0"})", folder_ / "again.keras");
        const Array found = predicted("again.keras --data raw.npz"),
                    narrow = predicted("again.keras --data raw.npz --policy mixed_float16");
        QCOMPARE(found.shape, wanted.shape);
        for (int64_t i = 0; i < wanted.size(); ++i) {
            VERIFY_NEAR(found.at(i), wanted.at(i), 1e-5);
            VERIFY_NEAR(narrow.at(i), wanted.at(i), 1e-2);
        }

        const Project edited = openModel(withReplaced(folder_ / "m.keras", "config.json", R"("invert": false)",
                                                      R"("invert": true)", folder_ / "edited.keras"));
        QVERIFY(!edited.data.standardize && edited.data.coding && edited.graph.findLayer("standardize_columns"));
        VERIFY_CONTAINS(refusalOf([&] {
                            openModel(withReplaced(folder_ / "m.keras", "metadata.json", "deviation", "spread",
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

/// `check` refuses what `train` does, in the same words.
class CheckTest : public QObject {
    Q_OBJECT

    Scratch folder_;

private Q_SLOTS:
    void initTestCase() { saveProject(smallProject(folder_.path()), folder_ / "small.mantissa"); }

    void whatTrainRefusesIsRefused_data() {
        QTest::addColumn<QStringList>("settings");
        QTest::addColumn<QString>("reason");
        QTest::addColumn<bool>("needsData");
        const auto row = [](const char* reason, const QStringList& settings, bool needsData = false) {
            QTest::newRow(reason) << settings << QString(reason) << needsData;
        };
        row("unsupported loss 'Dice'", {"training.losses.0.class=Dice"});
        row("unsupported optimizer 'Lion'", {"training.optimizer.class=Lion"});
        row("use_ema", {"training.optimizer.config.use_ema=true"});
        row("unsupported schedule", {R"(training.optimizer.config.learning_rate={"class_name": "Own", "config": {}})"});
        row("monitor is 'auc'", {R"(training.early_stopping={"monitor": "auc"})"});
        row("central storage does not support", {"training.strategy=central-storage"});
        row("kernel_constraint", {"model.layers.head.config.kernel_constraint=max_norm"});
        row("unsupported regularizer", {"model.layers.head.config.kernel_regularizer=orthogonal_regularizer"});
        row("nothing to train", {"model.layers.conv.trainable=false", "model.layers.norm.trainable=false",
                                 "model.layers.head.trainable=false"});
        row("no validation data", {"training.early_stopping={}", "data.validation_split=0"}, true);
        row("leaves none of the 100 rows", {"data.validation_split=0.999"}, true);
        row("the classes of 'head' are 0 to 1", {"model.layers.head.config.units=2"}, true);
    }

    void whatTrainRefusesIsRefused() {
        QFETCH(const QStringList, settings);
        QFETCH(const QString, reason);
        QFETCH(const bool, needsData);
        QStringList arguments{"small.mantissa"};
        for (const QString& setting : settings) arguments << "--set" << setting;
        ProgramRun training(folder_, QStringList{"train"} + arguments),
            checking(folder_, QStringList{"check"} + arguments);
        QCOMPARE(training.finish(), 2);
        QCOMPARE(checking.finish(), 2);
        VERIFY_CONTAINS(training.errors, reason);
        QCOMPARE(checking.errors, training.errors);
        VERIFY_CONTAINS(checking.output, "Computes");
        if (needsData) return;

        ProgramRun alone(folder_, QStringList{"check"} + arguments + QStringList{"--set", "data={}"});
        QCOMPARE(alone.finish(), 2);
        QCOMPARE(alone.errors, training.errors);
        Project project = openModel(folder_ / "small.mantissa");
        for (const QString& setting : settings) applySetting(project, setting.toStdString());
        QString errors;  // Of the window's Problems panel.
        for (const auto& problem : analyzeProject(project, {}, {}).problems)
            errors += problem.severity == Severity::Error ? qs(problem.message) : "";
        VERIFY_CONTAINS(errors, reason);
    }

    void theWindowKnowsThatEarlyStoppingHasNothingToWatch() {
        Project project = openModel(folder_ / "small.mantissa");
        project.training.earlyStopping.emplace();
        for (const double split : {0.0, 0.2}) {
            project.data.validationSplit = split;
            const ProjectAnalysis analysis =
                analyzeProject(project, {std::make_shared<DataSurvey>(surveyData(project.data))}, {});
            QCOMPARE(std::ranges::count(analysis.problems, Severity::Error, &Problem::severity), split == 0 ? 1 : 0);
        }
    }

    void aModelForInferenceOrWithoutDataPasses() {
        const QString uncompiled = sample("3.16/uncompiled.keras").c_str();
        for (const QStringList& arguments :
             {QStringList{"small.mantissa"},
              {"small.mantissa", "--set", "data={}"},
              {"small.mantissa", "--set", "data.path=elsewhere.npz"},
              {"small.mantissa", "--set", "training.losses=[]"},
              {sample("3.16/rmsprop.keras").c_str()},
              {uncompiled, "--set", "model.layers.head.config.kernel_constraint=max_norm"}}) {
            ProgramRun run(folder_, QStringList{"check"} + arguments);
            QVERIFY2(run.finish() == 0, qPrintable(run.errors));
        }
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

REGISTER_TEST_CLASS(KerasFilesTest)
REGISTER_TEST_CLASS(KerasCodingTest)
REGISTER_TEST_CLASS(CheckTest)
REGISTER_TEST_CLASS(KerasWindowTest)

#include "keras_test.moc"
