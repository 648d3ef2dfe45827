// Each hazard is found where it holds, is not found where it does not, and goes with its fix.

#include "engine/diagnostics/hazards/hazards.h"

#include "tests/support/models.h"
#include "tests/support/suites.h"

using namespace mantissa;
using namespace mantissa::testing;

namespace {

/// A classifier in mixed float16 with nothing wrong.
struct Scene {
    Graph graph = chain({4}, {{"a", "Dense", {{"units", 8}}}, {"b", "ReLU"}, {"out", "Dense", {{"units", 3}}}});
    TrainingConfig training{.losses = {{"out", {"SparseCategoricalCrossentropy", {{"from_logits", true}}}}}};
    Variant variant{"", {kMixedFloat16}};
    DataRanges data{{{"x", {.lowest = -1, .highest = 1, .allIntegers = false}}}, {}};
    bool standardize = false;
    Weights weights{};

    std::vector<Hazard> hazards() const {
        const LoweredModel model = lowerChecked(graph, variant.policies, {.training = true});
        return findHazards({graph, model, weights, training, variant, data, makeReferenceBackend()->info()});
    }

    std::string serious() const {
        std::vector<std::string> ids;
        for (const Hazard& hazard : hazards()) {
            if (hazard.serious) ids.push_back(kHazardKinds.of(hazard.kind));
        }
        return joined(ids);
    }

    void regressOn(const ValueRange& targets) {
        training.losses[0].loss = {"MeanSquaredError"};
        data.targets["out"] = targets;
    }
};

using SceneEdit = std::function<void(Scene&)>;

}  // namespace

Q_DECLARE_METATYPE(SceneEdit)

class HazardsTest : public QObject {
    Q_OBJECT

private Q_SLOTS:
    void aWeightThatItsFormatCannotHoldIsFoundAndFixed() {
        Scene scene;
        scene.graph.layers[2].className = "Normalization";
        scene.weights["b/variance"] = randomArray({8}, 1, 1e5, 2e5);
        QCOMPARE(scene.serious(), "");
        scene.variant.policies.overrides["b"] = Policy::parse("float16");
        QCOMPARE(scene.serious(), "weight-range");
        scene.hazards().front().fix({scene.variant, scene.training, scene.standardize});
        QCOMPARE(scene.serious(), "");
    }

    void aSeriousOneIsFoundAndFixed_data() {
        QTest::addColumn<QString>("id");
        QTest::addColumn<QString>("words");
        QTest::addColumn<SceneEdit>("change");
        const auto add = [](const char* id, const char* words, const SceneEdit& change) {
            QTest::newRow(words) << id << words << change;
        };
        add("shuffled-state", "comes from unrelated rows", [](Scene& s) {
            s.graph =
                chain({4, 2}, {{"a", "GRU", {{"units", 8}, {"stateful", true}}}, {"out", "Dense", {{"units", 3}}}});
        });
        add("input-range", "reach 70,000, which exceeds the range of float16",
            [](Scene& s) { s.data.inputs["x"] = {0, 70'000}; });
        add("input-integers", "float16 holds every integer only up to 2,048",
            [](Scene& s) { s.data.inputs["x"] = {0, 2049}; });
        add("input-integers", "include integers that reach 3,009", [](Scene& s) {
            std::vector<double> cells;
            for (int row = 0; row < 10; ++row) cells.insert(cells.end(), {row + 0.5, 3000.0 + row});
            s.data.inputs["x"] = rangeOfFeatures(arrayOf({10, 2}, cells));
        });
        add("target-range", "reach only 1e-09",
            [](Scene& s) { s.regressOn({.lowest = 0, .highest = 1e-9, .allIntegers = false}); });
        add("target-range", "targets of out reach 500,001", [](Scene& s) { s.regressOn({0, 500'001}); });
        add("target-integers", "bfloat16 holds every integer only up to 256", [](Scene& s) {
            s.regressOn({0, 300});
            s.variant.policies.global = kMixedBfloat16;
        });
        add("narrow-regression", "near 1,500, predictions move in steps of 1", [](Scene& s) {
            s.regressOn({.lowest = 1490, .highest = 1500, .mean = 1495, .deviation = 2, .allIntegers = false});
        });
        add("logits", "gives raw scores", [](Scene& s) { s.training.losses[0].loss.config.clear(); });
        add("narrow-loss", "has the dtype bfloat16", [](Scene& s) {
            s.variant.policies.framework = Framework::Keras;
            s.training.losses[0].loss.config["dtype"] = "bfloat16";
        });
        add("no-loss-scaling", "below 3e-08 become zero",
            [](Scene& s) { s.variant.lossScale.mode = LossScaleMode::Off; });
        add("lost-updates", "too small to move the weights of a, out", [](Scene& s) {
            s.variant.policies.global = Policy::parse("bfloat16");
            s.training.optimizer.config["learning_rate"] = 1e-5;
        });
        add("epsilon-underflow", "slots are in float16",
            [](Scene& s) { s.variant.policies.global = Policy::parse("float16"); });
        add("epsilon-underflow", "is zero in float32",
            [](Scene& s) { s.training.optimizer.config["epsilon"] = 1e-50; });
    }

    void aSeriousOneIsFoundAndFixed() {
        QFETCH(QString, id);
        QFETCH(QString, words);
        QFETCH(SceneEdit, change);
        Scene scene;
        change(scene);
        QCOMPARE(scene.serious(), id.toStdString());
        const Hazard hazard = scene.hazards().at(0);
        VERIFY_CONTAINS(QString::fromStdString(hazard.message), words);
        hazard.fix({scene.variant, scene.training, scene.standardize});
        QCOMPARE(scene.serious(), "");
    }

    void whatTheDataShowsToBeHarmlessIsOnlyANote() {
        const auto isNoted = [](const Scene& scene, HazardKind kind) {
            return scene.serious().empty() && std::ranges::count(scene.hazards(), kind, &Hazard::kind) == 1;
        };
        Scene softmax;
        softmax.graph.findLayer("out")->config["activation"] = "softmax";
        softmax.training.losses[0].loss.config.clear();
        QVERIFY(isNoted(softmax, HazardKind::NarrowSoftmax));
        Scene counts;
        counts.regressOn({.lowest = 0, .highest = 5000, .mean = 2000, .deviation = 900});
        QVERIFY(isNoted(counts, HazardKind::NarrowRegression));

        Scene columns;
        columns.data.inputs["x"] = {
            .lowest = 0, .highest = 30000, .allIntegers = false, .integerFeatures = {{30000, 1100}}};
        QCOMPARE(columns.serious(), "");
        columns.data.inputs["x"].integerFeatures.emplace_back(20260, 30);
        QCOMPARE(columns.serious(), "input-integers");
    }

    void diceOnRawScoresIsFound() {
        Scene scene;
        scene.training.losses[0].loss = {"Dice"};
        QCOMPARE(scene.serious(), "logits");
        scene.training.losses[0].loss = {"Hinge"};
        QCOMPARE(scene.serious(), "");
    }

    void whatOnlyKerasSuffersIsFoundAndFixed_data() {
        QTest::addColumn<QString>("id");
        QTest::addColumn<QString>("words");
        QTest::addColumn<SceneEdit>("change");
        const auto add = [](const char* id, const char* words, const SceneEdit& change) {
            QTest::newRow(words) << id << words << change;
        };
        add("rounded-ids", "cast to bfloat16 in flat, same", [](Scene& s) {
            s.graph = chain({2, 2}, {{"flat", "Flatten"},
                                     {"same", "Identity"},
                                     {"words", "Embedding", {{"input_dim", 258}, {"output_dim", 2}}},
                                     {"out", "Dense", {{"units", 3}}}});
            s.data.inputs["x"] = {0, 257};
            s.variant.policies.global = kMixedBfloat16;
        });
        add("epsilon-underflow", "times its bias correction rounds to 0", [](Scene& s) {
            s.variant.policies.global = Policy::parse("float16");
            s.variant.lossScale.mode = LossScaleMode::Dynamic;
            s.training.optimizer.className = "Adamax";
            s.training.optimizer.config["learning_rate"] = 0.01;
        });
        add("weight-range", "b casts it to float16", [](Scene& s) {
            s.graph.layers[2].className = "Normalization";
            s.weights["b/variance"] = randomArray({8}, 1, 1e5, 2e5);
        });
        add("weight-range", "A constant reaches 100,000",
            [](Scene& s) { s.graph.layers[2] = {"b", "Normalization", {{"mean", 0}, {"variance", 1e5}}}; });
    }

    void whatOnlyKerasSuffersIsFoundAndFixed() {
        QFETCH(QString, id);
        QFETCH(QString, words);
        QFETCH(SceneEdit, change);
        Scene scene;
        change(scene);
        QCOMPARE(scene.serious(), "");
        scene.variant.policies.framework = Framework::Keras;
        QCOMPARE(scene.serious(), id.toStdString());
        const Hazard hazard = scene.hazards().at(0);
        VERIFY_CONTAINS(QString::fromStdString(hazard.message), words);
        hazard.fix({scene.variant, scene.training, scene.standardize});
        QCOMPARE(scene.serious(), "");
    }

    void onlyIdealForetellsAnEpsilonThatUnderflowsElsewhere() {
        Scene scene;
        scene.graph.layers[2] = {"b", "LayerNormalization", {{"epsilon", 1e-12}}};
        for (const Framework framework : {Framework::Ideal, Framework::Keras}) {
            scene.variant.policies.framework = framework;
            const std::vector<Hazard> hazards = scene.hazards();
            QCOMPARE(std::ranges::count(hazards, HazardKind::EpsilonUnderflow, &Hazard::kind),
                     framework == Framework::Ideal ? 1 : 0);
        }
    }

    void whatIsSafeRaisesNone() {
        Scene scene;
        scene.data.inputs["x"] = {0, 2048};
        QCOMPARE(scene.serious(), "");
        scene.data.inputs["x"] = {.lowest = 0, .highest = 65'504, .allIntegers = false};
        QCOMPARE(scene.serious(), "");
        scene.variant = {"", {kMixedBfloat16}, {.mode = LossScaleMode::Off}};
        scene.training.optimizer.config["learning_rate"] = 1e-5;
        QCOMPARE(scene.serious(), "");
    }

    void aRangeIsFollowedThroughRescaling() {
        Scene scene{chain({4}, {{"scale", "Rescaling", {{"scale", 0.001}}}, {"out", "Dense", {{"units", 3}}}})};
        scene.data.inputs["x"] = {0, 1e6};
        QCOMPARE(scene.hazards().at(0).layers, std::vector<std::string>{"scale"});
        scene.variant.policies.overrides["scale"] = {};
        QCOMPARE(scene.serious(), "");
        scene.data.inputs["x"] = {.lowest = 0, .highest = 1e8, .allIntegers = false};
        QCOMPARE(scene.hazards().at(0).layers, std::vector<std::string>{"out"});
    }

    void noFixNarrowsALayerThatWasWidened() {
        for (const char* global : {"mixed_float16", "mixed_bfloat16", "float16", "bfloat16", "mixed_e4m3"}) {
            for (const auto& [layer, wide] : {std::pair{"b", "float32"}, {"b", "float64"}, {"a", "float64"}}) {
                Scene scene{chain({4}, {{"first", "Dense", {{"units", 8}}},
                                        {"a", "Dense", {{"units", 8}}},
                                        {"b", "ReLU"},
                                        {"out", "ReLU"}})};
                scene.regressOn({0, 300'000});
                scene.variant.policies = {Policy::parse(global), {{layer, Policy::parse(wide)}}};
                const std::vector<Hazard> hazards = scene.hazards();
                QCOMPARE(std::ranges::count(hazards, HazardKind::CastRoundTrip, &Hazard::kind), 1);
                for (const Hazard& hazard : hazards) {
                    Scene fixed = scene;
                    if (hazard.fix) hazard.fix({fixed.variant, fixed.training, fixed.standardize});
                    QCOMPARE(fixed.variant.policies.of(layer).name(), wide);
                }
            }
        }
    }

    void aLayerNarrowerThanItsModelIsOfferedTheModelsPolicy() {
        Scene scene;
        scene.variant.policies = {{}, {{"b", kMixedBfloat16}}};
        const Hazard hazard = scene.hazards().at(0);
        QCOMPARE(hazard.kind, HazardKind::CastRoundTrip);
        hazard.fix({scene.variant, scene.training, scene.standardize});
        QVERIFY(scene.variant.policies.overrides.empty());
    }

    void turningScalingOnKeepsALoweredInitialScale() {
        Scene scene;
        scene.variant.lossScale = {.mode = LossScaleMode::Off, .initial = 4};
        scene.hazards().at(0).fix({scene.variant, scene.training, scene.standardize});
        QVERIFY(scene.variant.lossScale.mode == LossScaleMode::Dynamic && scene.variant.lossScale.initial == 4);
    }

    void castsBackAndForthAndEmulationAreNotes() {
        Scene scene;
        const auto noteOn = [&](HazardKind kind) {
            for (const Hazard& hazard : scene.hazards()) {
                if (hazard.kind == kind && !hazard.serious) return QString::fromStdString(hazard.message);
            }
            return QString();
        };
        scene.variant.policies.overrides["out"] = {};
        QVERIFY(noteOn(HazardKind::CastRoundTrip).isEmpty());
        scene.variant.policies.overrides = {{"b", {}}};
        VERIFY_CONTAINS(noteOn(HazardKind::CastRoundTrip), "from float16 to float32 for b, and then back");
        VERIFY_CONTAINS(noteOn(HazardKind::Emulated), "float16");
        scene.training.optimizer.config["epsilon"] = 1e-8;
        VERIFY_CONTAINS(noteOn(HazardKind::EpsilonUnderflow), "1e-08, is zero in float16");
        scene.variant.policies = {};
        QVERIFY(scene.hazards().empty());
    }
};

REGISTER_TEST_CLASS(HazardsTest)
#include "hazards_test.moc"
