// Seeded random edits: nothing crashes, undo is exact, and every state is saved and loaded whole.

#include <QApplication>
#include <random>

#include "app/window/document.h"
#include "engine/data/starter_model.h"
#include "engine/diagnostics/dry_run.h"
#include "engine/io/project/project_file.h"
#include "engine/model/catalogue.h"
#include "tests/support/models.h"
#include "tests/support/suites.h"
#include "widgets/model/graph/diagram.h"
#include "widgets/model/graph_edits.h"
#include "widgets/settings/layer_settings.h"

using namespace mantissa;
using namespace mantissa::testing;

namespace {

/// A monkey tester: it makes the edits that the window can make, at random.
class Monkey {
public:
    Monkey(Project start, uint32_t seed) : random_(seed) {
        QObject::connect(&editor_, &EditorState::editRequested, &document, &Document::edit);
        QObject::connect(&document, &Document::changed, &editor_, [this] {
            editor_.setAnalysis(std::make_shared<ProjectAnalysis>(
                                    analyzeProject(document.project(), {}, makeReferenceBackend()->info())),
                                false);
        });
        document.replace(std::move(start), {});
    }

    void makeRandomEdit() {
        const std::string className = randomItem(layerCatalogue()).className;
        if (graph().nodes.empty()) return edits_.addAtSelection(className, false);
        const Node node = randomItem(graph().nodes);
        const std::string other = randomItem(graph().nodes).name;
        const Wire wire{node.name, kMainPort, randomIndex(2)};
        editor_.select(randomIndex(3) == 0 ? NodeNames{node.name, other} : NodeNames{node.name});
        const std::vector<std::function<void()>> actions{
            [&] { edits_.addAtSelection(className, randomIndex(3) == 0); },
            [&] { edits_.add(className, {.on = wire}); },
            [&] { edits_.add(className, {.at = NodeOffset{40, -7}}); },
            [&] { edits_.connect(other, node.name); },
            [&] { edits_.changeSource(wire, other); },
            [&] { edits_.changeTarget(wire, randomIndex(2) == 0 ? std::nullopt : std::optional(other)); },
            [&] {
                edits_.rename(node.layer, randomItem(std::vector<std::string>{other, "", "a/b", "a/c", "<b>\"é\"",
                                                                              "=1+1", "dense"}));
            },
            [&] { edits_.remove(); },
            [&] { edits_.duplicate(); },
            [&] { edits_.share(); },
            [&] { edits_.copy(), edits_.paste(); },
            [&] { edits_.toggleOutputs(); },
            [&] { edits_.move({{node.name, {static_cast<int>(randomIndex(99)), 5}}}); },
            [&] { changeSetting(node.layer); },
            [&] { changeSetting(node.layer); },
            [&] { changePolicy(node.layer); },
            [&] { fixSomething(); }};
        randomItem(actions)();
    }

    const ProjectAnalysis& analysis() const { return editor_.analysis(); }

    Document document;

private:
    const Graph& graph() const { return document.project().graph; }
    size_t randomIndex(size_t count) { return random_() % count; }

    template <class Item>
    Item randomItem(const std::vector<Item>& items) {
        return items.at(randomIndex(items.size()));
    }

    void changeSetting(const std::string& layer) {
        const LayerSettings settings = flattenLayerSettings(*graph().findLayer(layer), true);
        const Field field = randomItem(settings.main + settings.learning);
        const Value value = field.kind == FieldKind::Flag ? Value(randomIndex(2) == 0)
                            : !field.choices.empty()
                                ? randomItem(field.choices)
                                : randomItem(Value::List{0, 1, 2, 7, -1, 0.1, 1e9, "float16", Value::List{2, 3},
                                                         Value::List{nullptr, 6, 6, 2}});
        document.edit({{}, [&](Project& edited) {
                           std::ignore = Settings({field}, {{field.key, value}});
                           setLayerSetting(*edited.graph.findLayer(layer), field.key, value);
                       }});
    }

    void changePolicy(const std::string& layer) {
        document.edit({{}, [&](Project& edited) {
                           edited.variants[randomIndex(edited.variants.size())].policies.set(
                               randomIndex(4) == 0 ? "" : layer, randomItem(randomItem(commonPolicies())));
                       }});
    }

    void fixSomething() {
        if (analysis().problems.empty()) return;
        if (const Problem problem = randomItem(analysis().problems); problem.fix) document.edit({{}, problem.fix});
    }

    std::mt19937 random_;
    EditorState editor_;
    GraphEdits edits_{editor_};
};

}  // namespace

class RandomEditsTest : public QObject {
    Q_OBJECT

    TempDir folder_;

    Project startFor(uint32_t seed) {
        Project project = seed % 3 == 0 ? emptyProject() : smallProject(folder_.path());
        project.title = "Random";
        if (seed % 3 != 1) return project;
        project.weights = std::make_shared<const Weights>(initialWeights(lower(project.graph, {}).variables, {}, seed));
        project.weightsPath = folder_ / "imported.npz";
        return project;
    }

    void verifyRoundTrip(const Project& project) {
        saveProject(project, folder_ / "saved.mantissa");
        Project loaded = openModel(folder_ / "saved.mantissa");
        QCOMPARE(loaded.weights->size(), project.weights->size());
        for (const auto& [name, array] : *project.weights) {
            QCOMPARE(loaded.weights->at(name).shape, array.shape);
            QCOMPARE(valuesOf(loaded.weights->at(name)), valuesOf(array));
        }
        // The weights now come from the file beside the project.
        std::tie(loaded.weights, loaded.weightsPath) = std::tie(project.weights, project.weightsPath);
        loaded.openedFrom = project.openedFrom;
        QVERIFY(loaded.graph == project.graph);
        QVERIFY(loaded == project);
    }

    static void verifyItCanBeShown(const ProjectAnalysis& analysis) {
        for (const bool folded : {false, true}) {
            size_t nodes = 0;
            for (const NodeBox& box : makeDiagram(analysis, findBlocks(analysis.project.graph), 0, {folded}).boxes)
                nodes += box.nodes.size();
            QCOMPARE(nodes, analysis.project.graph.nodes.size());
        }
        if (analysis.parameters > 100'000 || analysis.variants[0].memory.total() > 1e7) return;
        const auto backend = makeReferenceBackend();
        refusalOf([&] {
            dryRunBatch({analysis.project.graph}, analysis.project.variants[0].policies, *analysis.project.weights, {},
                        *backend);
        });
    }

private Q_SLOTS:
    void undoIsExactAndEveryStateRoundTrips_data() {
        QTest::addColumn<uint32_t>("seed");
        const uint32_t seeds = std::max(24, qEnvironmentVariableIntValue("MANTISSA_SEEDS"));
        for (uint32_t seed = 0; seed < seeds; ++seed) QTest::addRow("%u", seed) << seed;
    }

    void undoIsExactAndEveryStateRoundTrips() {
        QFETCH(uint32_t, seed);
        Monkey monkey(startFor(seed), seed);
        QUndoStack& history = monkey.document.history();
        const Project& project = monkey.document.project();
        std::vector<Project> states{project};
        while (states.size() < 50 && !QTest::currentTestFailed()) {
            monkey.makeRandomEdit();
            if (history.count() < std::ssize(states)) {
                QVERIFY(project == states.back());  // It was refused, or changed nothing.
                continue;
            }
            states.push_back(project);
            verifyRoundTrip(project);
            verifyItCanBeShown(monkey.analysis());
        }
        while (history.canUndo()) {
            history.undo();
            QVERIFY(project == states.at(history.index()));
        }
        QVERIFY(!monkey.document.isModified());
        while (history.canRedo()) {
            history.redo();
            QVERIFY(project == states.at(history.index()));
        }
    }
};

REGISTER_TEST_CLASS(RandomEditsTest)
#include "random_edits_test.moc"
