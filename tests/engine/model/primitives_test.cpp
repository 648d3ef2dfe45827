// The graph's primitives and tied weights. keras_recorded has Keras's own results for each primitive.

#include "engine/io/file_formats.h"
#include "engine/io/keras/export/save_model.h"
#include "engine/io/project/project_file.h"
#include "engine/model/primitives/primitive.h"
#include "engine/ops/instruction.h"
#include "engine/project/editing/graph_editor.h"
#include "engine/project/editing/project_analysis.h"
#include "tests/support/on_every_backend.h"
#include "tests/support/suites.h"

using namespace mantissa;
using namespace mantissa::testing;

namespace {

using Numbers = std::vector<double>;

/// Returns a language model whose head reads the transposed embeddings.
Graph tiedLanguageModel() {
    return chain({2},
                 {{"embedding", "Embedding", {{"input_dim", 3}, {"output_dim", 2}}},
                  {"head", "Dense", {{"units", 3}, {"use_bias", false}, {"tied_to", "embedding/embeddings.T"}}}},
                 "int32");
}

/// Returns RMS normalisation and a rotation, written as loose arithmetic between two Dense layers.
Task looseArithmetic() {
    Graph graph = chain({5, 8}, {{"first", "Dense", {{"units", 8}}},
                                 {"squares", "Square"},
                                 {"mean", "Mean", {{"axis", -1}, {"keepdims", true}}},
                                 {"shifted", "BroadcastAdd", {{"x2", 0.01}}},
                                 {"factor", "Rsqrt"}});
    const Source normal = graph.add({"normal", "BroadcastMultiply"}, {{"first"}, {"factor"}});
    const Source third = graph.add({"third", "Divide", {{"x2", 3}}}, {normal});
    const Source turned = graph.add({"turned", "BroadcastSubtract"}, {graph.add({"sine", "Sin"}, {third}), normal});
    graph.outputs = {{"out", graph.add({"out", "Dense", {{"units", 2}}}, {turned})}};
    return {graph, {{"out", {}}}, kSgd};
}

}  // namespace

class PrimitivesTest : public OnEveryBackend {
    Q_OBJECT

    Weights gradientsIn(Mode mode, Runner& runner, const Batch& batch) {
        const Runner::Result result = runner.run(mode, batch);
        Weights gradients;
        for (const auto& [name, tensor] : result.plan().gradients) gradients[name] = result.read(tensor);
        return gradients;
    }

private Q_SLOTS:
    void everyPrimitiveGivesTheReferencesResult() {
        const auto reference = makeReferenceBackend();
        Arena referenceArena(*reference);
        for (const LayerSpec& spec : layerCatalogue()) {
            if (findPrimitive(spec.className) == nullptr) continue;
            Graph graph;
            Batch batch{2};
            std::vector<Source> inputs;
            for (const Shape& sample : spec.exampleInputs) {
                inputs.push_back(graph.add(inputLayer(fmt::format("x{}", inputs.size()), sample)));
                batch.inputs[inputs.back().node] = randomArray(withBatch(2, sample), inputs.size(), 0.1, 1.4);
            }
            graph.outputs = {{"layer", graph.add({"layer", spec.className, spec.initialConfig()}, inputs)}};
            // Its initial shape suits only a batch of one.
            if (spec.className == "BroadcastTo") graph.layers.back().config["shape"] = Value::List{nullptr, 4, 3};
            const auto outputIn = [&](Arena& place) {
                Runner runner({graph}, underKeras({}), {}, place);
                const Runner::Result result = runner.run(Mode::Infer, batch);
                return valuesOf(result.read(result.plan().outputs[0].tensor));
            };
            const Numbers wanted = outputIn(referenceArena), found = outputIn(arena());
            for (size_t i = 0; i < wanted.size(); ++i)
                QVERIFY2(std::abs(found.at(i) - wanted[i]) <= 1e-6 * (1 + std::abs(wanted[i])), spec.className.c_str());
        }
    }

    void aDivisionRoundsOnceAndNotLikeAProduct() {
        // In float16, a third rounds to 1365 / 4096.
        const Array x = arrayOf({1, 2}, {3, 5});
        const Graph graph = chain({2}, {{"layer", "Divide", {{"x2", 3}}}});
        QCOMPARE(valuesOf(outputOf(graph, underKeras(kMixedFloat16), x)), (Numbers{1, 1707.0 / 1024}));
        const Graph product = chain({2}, {{"layer", "Affine", {{"scale", 1.0 / 3}}}});
        QCOMPARE(valuesOf(outputOf(product, underKeras(kMixedFloat16), x)), (Numbers{1, 1706.0 / 1024}));
    }

    void aNumberTakesItsOperandsFormatAndAnArrayPromotesIt() {
        Graph graph = chain({1}, {{"narrow", "Cast"}, {"weak", "BroadcastMultiply", {{"x2", 300}}}});
        const Source array = graph.add({"array", kConstantClass, {{"value", Value::List{300}}, {"dtype", "float32"}}});
        graph.add({"strong", "BroadcastMultiply"}, {{"narrow"}, array});
        const Policies policies{{.infers = true}, {{"narrow", kMixedFloat16}}};
        const Array x = arrayOf({1, 1}, {300});
        QVERIFY(std::isinf(outputOf(graph, policies, x).at(0)));
        graph.outputs = {{"strong", {"strong"}}};
        QCOMPARE(outputOf(graph, policies, x).at(0), 90'000.0);
        QVERIFY(lowerChecked(graph, policies).policies.at("strong") == Policy{});
    }

    void integerArithmeticIsExactUnderAnyPolicy() {
        const Graph graph =
            chain({2},
                  {{"times", "BroadcastMultiply", {{"x2", 10'001}}},
                   {"totals", "Cumsum", {{"axis", 1}}},
                   {"back", "GetItem", {{"key", ":, ::-1"}}},
                   {"padded",
                    "Pad",
                    {{"pad_width", Value::List{Value::List{0, 0}, Value::List{0, 1}}}, {"constant_values", -7}}},
                   {"half", "FloorDivide", {{"x2", 2}}}},
                  "int32");
        QCOMPARE(valuesOf(outputOf(graph, underKeras(kMixedBfloat16), arrayOf({1, 2}, {10'001, 2}))),
                 (Numbers{50'020'001, 50'010'000, -4}));
    }

    void aScalarFlowsBetweenPrimitives() {
        Graph graph = chain({2}, {{"total", "Sum"}, {"root", "Sqrt"}});
        VERIFY_CONTAINS(refusalOf([&] { lowerChecked(graph, {}); }), "does not have the batch");
        graph.outputs = {{"out", graph.add({"out", "Divide"}, {{"x"}, {"root"}})}};
        QCOMPARE(valuesOf(outputOf(graph, {}, arrayOf({2, 2}, {1, 2, 3, 10}))), (Numbers{0.25, 0.5, 0.75, 2.5}));
        graph.add({"flat", "Flatten"}, {{"root"}});
        VERIFY_CONTAINS(refusalOf([&] { lowerChecked(graph, {}); }), "'root' is a scalar");
    }

    void kerasSquaresInTheComputeFormat() {
        for (const Layer& layer : {Layer{"layer", "Norm", {{"axis", 1}}}, Layer{"layer", "Std", {{"axis", 1}}}}) {
            const Array x = arrayOf({1, 2}, {400, -400});
            QVERIFY(std::isinf(outputOf(chain({2}, {layer}), underKeras(kMixedFloat16), x).at(0)));
            QCOMPARE(outputOf(chain({2}, {layer}), {kMixedFloat16}, x).at(0), layer.className == "Std" ? 400 : 565.5);
        }
    }

    void anIndexOutOfRangeReadsNanAndWritesNothing() {
        const Value indices = Value::List{Value(Value::List{-1, 3, 2})};
        const Array x = arrayOf({1, 3}, {1, 2, 4});
        const Numbers read = outputOf({"layer", "TakeAlongAxis", {{"axis", 1}, {"indices", indices}}}, {}, x);
        QVERIFY(read[0] == 4 && std::isnan(read[1]) && read[2] == 4);
        const Config scatter{{"indices", indices}, {"updates", Value::List{10, 20, 40}}};
        QCOMPARE(outputOf({"layer", "ScatterAdd", scatter}, {}, x), (Numbers{1, 2, 54}));
    }

    void aParameterCanBeStretchedOverTheBatch() {
        Graph graph = chain({1, 2}, {});
        const Source token = graph.add({"token", "Parameter", {{"shape", Value::List{1, 2}}}});
        const Source each = graph.add({"each", "BroadcastTo", {{"shape", Value::List{nullptr, 1, 2}}}}, {token});
        graph.outputs = {{"out", graph.add({"out", "Concatenate", {{"axis", 1}}}, {each, {"x"}})}};
        QCOMPARE(
            valuesOf(outputOf(graph, {}, arrayOf({2, 1, 2}, {1, 2, 3, 4}), {{"token/value", arrayOf({1, 2}, {8, 9})}})),
            (Numbers{8, 9, 1, 2, 8, 9, 3, 4}));
    }

    void stopGradientHoldsItsInputFixed() {
        Graph graph = chain({1}, {{"w", "Dense", {{"units", 1}, {"use_bias", false}}}, {"fixed", "StopGradient"}});
        graph.outputs = {{"out", graph.add({"out", "BroadcastMultiply"}, {{"w"}, {"fixed"}})}};
        Runner runner({graph, {{"out", {LossKind::MeanAbsoluteError}}}, kSgd}, {}, {{"w/kernel", arrayOf({1, 1}, {3})}},
                      arena());
        QCOMPARE(gradientsIn(Mode::Train, runner, withGradient({1})).at("w/kernel").at(0), 3.0);
    }

    void fusionKeepsTheBitsOfAnUnfusedChain() {
        const Task task = looseArithmetic();
        const Batch batch{3, {{"x", randomArray({3, 5, 8}, 1)}}, {{"out", randomArray({3, 5, 2}, 2)}}};
        const auto isChain = [](const Instruction& each) {
            const auto* const fused = std::get_if<FusedPointwise>(&each.operation);
            return fused != nullptr && fused->steps.size() >= 4;
        };
        for (const Policy& policy : {kMixedFloat16, kMixedBfloat16}) {
            const Policies policies = underKeras(policy);
            Runner runner(task, policies, initialWeights(lowerChecked(task.graph, policies).variables, {}, 1), arena());
            QVERIFY(std::ranges::any_of(runner.run(Mode::Train, batch).plan().program.instructions, isChain));
            QVERIFY(std::ranges::none_of(runner.run(Mode::Watch, batch).plan().program.instructions, isChain));
            QVERIFY(gradientsIn(Mode::Train, runner, batch) == gradientsIn(Mode::Watch, runner, batch));
        }
    }

    void productsTakeOperandFormats() {
        // With a largest value of 448, or of 1.75 in its block, E4M3 rounds 17 / 16 to 1.
        for (const auto& [name, largest] : {std::pair{"float8_from_float32", 448.0}, {"mxfp8_from_float32", 1.75}}) {
            for (const Layer& layer :
                 {Layer{"out", "Dot", {{"axes", 1}}}, Layer{"out", "Einsum", {{"subscripts", "bi,bi->b"}}}}) {
                Graph graph = chain({2}, {});
                graph.outputs = {{"out", graph.add(layer, {{"x"}, {"x"}})}};
                const Array x = arrayOf({1, 2}, {largest, 17.0 / 16});
                QCOMPARE(outputOf(graph, {Policy::parse(name)}, x).at(0), largest * largest + 1);
                QVERIFY(outputOf(graph, {}, x).at(0) > largest * largest + 1.1);
            }
        }
    }

    void tiedLayersShareOneVariableAndCastItEachForItself() {
        const Weights table{{"embedding/embeddings", arrayOf({3, 2}, {1, 0, 0, 1, 257, 2})}};
        const Array ids = arrayOf({1, 2}, {0, 1});
        QCOMPARE(lowerChecked(tiedLanguageModel(), {}).variables.size(), 1U);
        QCOMPARE(valuesOf(outputOf(tiedLanguageModel(), {}, ids, table)), (Numbers{1, 0, 257, 0, 1, 2}));
        QCOMPARE(outputOf(tiedLanguageModel(), {{}, {{"head", kMixedBfloat16}}}, ids, table).at(2), 256.0);
    }

    void aTieFollowsEditsAndFiles() {
        const TempDir folder;
        Project project{.graph = tiedLanguageModel(), .variants = {{"float32"}}};
        VERIFY_CONTAINS(refusalOf([&] { requireExportable(project, project.variants[0]); }),
                        "layer 'head': a Keras file cannot tie");
        GraphEditor(project).rename("embedding", "block/words");
        saveProject(project, folder / "tied.mantissa");
        project = openModel(folder / "tied.mantissa");
        QCOMPARE(project.graph.findLayer("head")->config["tied_to"], Value("block/words/embeddings.T"));
        QCOMPARE(analyzeProject(project, {}, arena().backend().info()).parameters, 6);

        Project pasted = project;
        GraphEditor(pasted).paste(extractSubgraph(project, {"block/words", "head"}), true);
        QCOMPARE(lowerChecked(pasted.graph, {}).variables.size(), 2U);
        QCOMPARE(pasted.graph.findLayer("head_2")->config["tied_to"], Value("block/words_2/embeddings.T"));

        project.removeLayer("block/words");
        QCOMPARE(lowerChecked(project.graph, {}).variables.at(0).name, "head/kernel");
    }

    void mistakesAreRefusedByName() {
        using List = Value::List;
        const std::vector<std::pair<Layer, const char*>> cases{
            {{"layer", "Divide"}, "its operands are x1, x2"},
            {{"layer", "Divide", {{"x2", List{1, 2}}}}, "cannot broadcast [1, 4, 3] with [2]"},
            {{"layer", "Max", {{"axis", 3}}}, "axis names axis 3"},
            {{"layer", "Split", {{"indices_or_sections", 2}, {"axis", -1}}}, "into 2 equal parts"},
            {{"layer", "Split", {{"indices_or_sections", List{2, 2}}, {"axis", 1}}}, "must rise"},
            {{"layer", "Tile", {{"repeats", List{1 << 30, 1 << 30}}}}, "past the limit"},
            {{"layer", "Pad", {{"pad_width", 1}, {"mode", "reflect"}}}, "too wide for axis 0"},
            {{"layer", "View", {{"newshape", List{-1, 5}}}}, "cannot turn [1, 4, 3] into [-1, 5]"},
            {{"layer", "Take", {{"indices", 0.5}, {"axis", 1}}}, "indices must hold whole numbers"},
            {{"layer", "Einsum", {{"subscripts", "bii->b"}}}, "a letter of its own"},
            {{"layer", "Einsum", {{"subscripts", "bij->bk"}}}, "no input has the axis 'k'"},
            {{"layer", "Dense", {{"units", 2}, {"tied_to", "other/kernel"}}}, "no layer has such a weight"},
        };
        for (const auto& each : cases)
            VERIFY_CONTAINS(refusalOf([&] { lowerChecked(chain({4, 3}, {each.first}), {}); }), each.second);
        Graph untransposed = tiedLanguageModel();
        untransposed.findLayer("head")->config["tied_to"] = "embedding/embeddings";
        VERIFY_CONTAINS(refusalOf([&] { lowerChecked(untransposed, {}); }), "gives [3, 2], but the layer needs [2, 3]");
    }
};

REGISTER_TEST_CLASS(PrimitivesTest)
#include "primitives_test.moc"
