// Which operand of which product a recipe's settings reach, on results worked out by hand.

#include <QTest>

#include "tests/support/on_every_backend.h"
#include "tests/support/suites.h"

using namespace mantissa;
using namespace mantissa::testing;

namespace {

Policies underRecipe(const std::string& name) {
    return {Policy::parse(name)};
}

Layer linearLayer(const char* name, int units) {
    return {name, "Dense", {{"units", units}, {"use_bias", false}}};
}

double relativeDistance(const Array& a, const Array& b) {
    double difference = 0, size = 0;
    for (int64_t i = 0; i < a.size(); ++i) {
        difference = std::hypot(difference, a.at(i) - b.at(i));
        size = std::hypot(size, b.at(i));
    }
    return difference / size;
}

}  // namespace

class OperandQuantizationTest : public OnEveryBackend {
    Q_OBJECT

    /// Returns each variable's gradient, and under "output" the prediction.
    Weights resultsOf(const Graph& graph, const Policies& policies, const Shape& x) {
        const Array inputs = randomArray(x, 1), output = outputOf(graph, policies, inputs);
        // This loss has the gradient ±1/size whatever the output is, times each row's weight.
        Runner runner({graph, {{"out", {}}}}, policies, {}, arena());
        Batch batch{x[0], {{"x", inputs}}, {{"out", randomArray(output.shape, 2, -1e6, 1e6)}}};
        const Runner::Result watched = runner.run(Mode::Watch, batch);
        Weights results{{"output", output}};
        for (const auto& [name, tensor] : watched.plan().gradients) results[name] = watched.read(tensor);
        return results;
    }

    std::string changedBy(const Graph& graph, const Policies& policies, const Shape& x) {
        Weights plain = resultsOf(graph, {}, x);
        std::vector<std::string> changed;
        for (const auto& [name, values] : resultsOf(graph, policies, x)) {
            if (relativeDistance(values, plain[name]) > 1e-4) changed.push_back(name);
        }
        return joined(changed);
    }

private Q_SLOTS:
    void eachOperandReachesOnlyItsOwnProduct() {
        const Config convolution{{"filters", 5}, {"kernel_size", 2}, {"use_bias", false}};
        for (const Layer& out :
             {linearLayer("out", 5), {"out", "Conv2D", convolution}, {"out", "Conv2DTranspose", convolution}}) {
            const Graph graph = chain({3, 3, 7}, {linearLayer("first", 6), out});
            for (const auto& [role, name] : kOperandNames.entries) {
                const Policy policy =
                    Policy::parse(fmt::format("mxfp4_from_float32+element:none+{}.element:e2m1fn", name));
                const char* const wanted = name.starts_with("fprop")   ? "output"
                                           : name.starts_with("dgrad") ? "first/kernel"
                                                                       : "out/kernel";
                QCOMPARE(changedBy(graph, {{}, {{"out", policy}}}, {3, 3, 3, 7}), wanted);
            }
        }
    }

    void aHadamardTransformLeavesTheProductAsItWas() {
        const Config convolution{{"filters", 20}, {"kernel_size", 2}};
        for (const Layer& out :
             {linearLayer("out", 20), {"out", "Conv2D", convolution}, {"out", "GRU", {{"units", 20}}}}) {
            const Shape x = out.className == "GRU" ? Shape{5, 9, 7} : Shape{5, 3, 3, 7};
            const Graph graph = chain(withoutBatch(x), {linearLayer("first", 35), out});
            Weights plain = resultsOf(graph, {}, x);
            for (const char* operands : {"", "weight.", "gradient."}) {
                const Policies policies =
                    underRecipe(fmt::format("mxfp8_from_float32+element:e5m10+{}hadamard:on", operands));
                for (const auto& [name, values] : resultsOf(graph, policies, x))
                    QVERIFY(relativeDistance(values, plain[name]) < 3e-3);
            }
        }
    }

    void theLibrariesQuantizeMasterWeightsAndNotTheirCopies() {
        // In bfloat16 this is 1.0625, which is a tie in e4m3.
        const Weights weights = startingAt({1.063});
        const Graph graph = linearTask({}).graph;
        QCOMPARE(outputOf(graph, underRecipe("te_mxfp8+layers:all"), arrayOf({1, 1}, {1}), weights).at(0), 1.125);
        QCOMPARE(outputOf(graph, underRecipe("mxfp8"), arrayOf({1, 1}, {1}), weights).at(0), 1.0);
    }

    void aLibrarysRecipeTakesOnlyTheLayersThatItCouldConvert() {
        const Graph graph = chain({4, 32}, {{"conv", "Conv1D", {{"filters", 32}, {"kernel_size", 1}}},
                                            linearLayer("wide", 32),
                                            linearLayer("narrow", 16),
                                            linearLayer("out", 10)});
        const auto touched = [&](const char* recipe) {
            return joined(lower(graph, underRecipe(recipe)).quantizedLayers);
        };
        QCOMPARE(touched("te_current"), "narrow, wide");
        QCOMPARE(touched("te_mxfp8"), "wide");
        QCOMPARE(touched("mxfp8"), "conv, narrow, out, wide");
        QCOMPARE(touched("te_current+layers:all"), touched("mxfp8"));
        QCOMPARE(lower(graph, underRecipe("te_current")).policies.at("out"), kMixedBfloat16);
    }

    void attentionsOwnProductsAreQuantizedOnlyWhenAsked() {
        // No projection has a size that is a multiple of 16.
        Graph graph =
            chain({6, 5}, {{"out", "MultiHeadAttention", {{"num_heads", 2}, {"key_dim", 4}, {"use_bias", false}}}});
        graph.nodes.back().ports[kMainPort].push_back(graph.nodes.back().ports[kMainPort].front());
        QCOMPARE(changedBy(graph, underRecipe("te_current_from_float32"), {2, 6, 5}), "");
        QCOMPARE(changedBy(graph, underRecipe("te_current_from_float32+element:none+attention"), {2, 6, 5}), "");
        VERIFY_CONTAINS(changedBy(graph, underRecipe("te_current_from_float32+attention"), {2, 6, 5}).c_str(),
                        "output");
    }

    void aDelayedScaleFitsTheLargestValueOfTheLastSteps() {
        constexpr double kRate = 0x1p-12;
        Trainer trainer = trainerOf(linearTask(kSgd), underRecipe("te_delayed_from_float32+layers:all+history:2"),
                                    kRate, startingAt({0}));
        int64_t step = 0;
        const auto quantizedInput = [&](double x) {
            const double before = kernelOf(trainer)[0];
            trainer.step(withGradient({x}), ++step);
            return std::round((before - kernelOf(trainer)[0]) / kRate);
        };
        const auto history = [&] {
            return valuesOf(trainer.runner().state().read("out/product0_inputs_amax_history"));
        };
        QCOMPARE(quantizedInput(896), 448.0);  // The first scale is 1.
        QCOMPARE(quantizedInput(500), 512.0);
        QCOMPARE(history(), (std::vector{500.0, 896.0}));
        QCOMPARE(quantizedInput(112), 112.0);
        QCOMPARE(quantizedInput(896), 500.0);
        QCOMPARE(history(), (std::vector{896.0, 112.0}));

        trainer.runner().run(Mode::Evaluate, withGradient({3}));
        QCOMPARE(history(), (std::vector{896.0, 112.0}));
        trainer.runner().setPolicies(underRecipe("te_delayed_from_float32+layers:all+history:3"));
        QCOMPARE(history(), (std::vector{0.0, 0.0, 0.0}));
    }
};

REGISTER_TEST_CLASS(OperandQuantizationTest)
#include "operand_quantization_test.moc"
