#include "tests/support/harmed_models.h"

#include <numeric>

#include "tests/support/models.h"

namespace mantissa::testing {
namespace {

constexpr int64_t kRows = 1024, kFeatures = 4;

Layer denseLayer(const char* name, int units, const char* activation = "linear") {
    return {name, "Dense", {{"units", units}, {"activation", activation}}};
}

Array features() {
    return randomArray({kRows, kFeatures}, 1);
}

/// Returns offset + scale × (the sum of a row's features, and a little noise).
Array linearTargets(double offset, double scale) {
    const std::vector<double> x = valuesOf(features());
    std::vector<double> y = valuesOf(randomArray({kRows}, 2, -0.3, 0.3));
    for (int64_t row = 0; row < kRows; ++row)
        y[row] = offset + scale * std::accumulate(&x[row * kFeatures], &x[row * kFeatures] + kFeatures, y[row]);
    return arrayOf({kRows, 1}, y);
}

ToyProblem withRate(ToyProblem problem, double rate) {
    problem.project.training.optimizer.config["learning_rate"] = rate;
    return problem;
}

}  // namespace

ToyProblem regression(Graph graph, const Array& x, const Array& y, const char* policy, int64_t steps) {
    const std::string output = graph.outputs.front().name;
    const Batch all{x.rows(), {{"x", x}}, {{output, y}}};
    const int64_t heldOut = all.rows / 4;
    ToyProblem problem{{.graph = std::move(graph),
                        .training = {.losses = {{output, {"MeanSquaredError"}}}, .steps = steps},
                        .variants = {{policy, underKeras(Policy::parse(policy))}}},
                       {sliceRows(all, heldOut, all.rows), sliceRows(all, 0, heldOut)}};
    problem.rows.training.sourceRows.clear();
    return problem;
}

ToyProblem healthyRegression(const char* policy) {
    const Graph graph = chain({kFeatures}, {denseLayer("hidden", 16, "tanh"), denseLayer("out", 1)});
    return withRate(regression(graph, features(), linearTargets(0, 1), policy, 480), 0.003);
}

ToyProblem mergedIds() {
    const std::vector<double> values = valuesOf(randomArray({1000}, 3));
    std::vector<double> ids(4 * kRows), y(ids.size());
    for (size_t row = 0; row < ids.size(); ++row) {
        ids[row] = static_cast<double>(row * 7 % values.size());
        y[row] = values[row * 7 % values.size()];
    }
    const Graph graph = chain({1}, {{"flat", "Flatten"},
                                    {"table", "Embedding", {{"input_dim", 1024}, {"output_dim", 4}}},
                                    {"row", "Flatten"},
                                    denseLayer("out", 1)});
    const Shape shape{std::ssize(ids), 1};
    return withRate(regression(graph, arrayOf(shape, ids), arrayOf(shape, y), "mixed_bfloat16", 400), 0.02);
}

ToyProblem offsetTargets() {
    Layer last = denseLayer("pressure", 1);
    last.config["bias_initializer"] = ClassConfig{"Constant", {{"value", 1013}}}.asValue();
    const Graph graph = chain({kFeatures}, {denseLayer("hidden", 16), last});
    return withRate(regression(graph, features(), linearTargets(1013, 3), "mixed_bfloat16", 480), 0.01);
}

ToyProblem stuckMovingMean() {
    const Graph graph =
        chain({1}, {{"norm", "BatchNormalization", {{"center", false}, {"scale", false}}}, denseLayer("out", 1)});
    ToyProblem problem =
        regression(graph, randomArray({kRows, 1}, 1, 8, 12), randomArray({kRows, 1}, 1), "bfloat16", 960);
    problem.project.variants[0].policies.overrides["out"] = {};
    problem.project.training.optimizer = {"SGD", {{"learning_rate", 0.01}}};
    return problem;
}

ToyProblem outlierRows() {
    std::vector<double> x = valuesOf(features());
    for (size_t i = 0; i < x.size(); ++i) x[i] *= i / kFeatures % 16 == 0 ? 1e6 : 1;
    Layer down = denseLayer("down", 16);
    down.config["use_bias"] = false;
    const Graph graph = chain({kFeatures}, {down, {"norm", "LayerNormalization"}, denseLayer("out", 1)});
    ToyProblem problem = regression(graph, arrayOf({kRows, kFeatures}, x), linearTargets(0, 1), "mixed_bfloat16", 240);
    problem.project.variants[0].policies.overrides["down"] = Policy::parse("float8_from_mixed_bfloat16");
    return withRate(problem, 0.01);
}

ToyProblem growingActivations() {
    const Graph graph = chain({kFeatures}, {denseLayer("first", 32, "relu"), denseLayer("second", 32, "relu"),
                                            denseLayer("third", 32, "relu"), denseLayer("out", 1)});
    ToyProblem problem = regression(graph, features(), linearTargets(3e5, 5e4), "mixed_float16", 1500);
    problem.project.training.losses[0].loss = {"MeanAbsoluteError"};
    return withRate(problem, 0.002);
}

}  // namespace mantissa::testing
