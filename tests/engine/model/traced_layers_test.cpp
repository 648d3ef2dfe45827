// The class Traced. tests/python holds the tracer, and these layers with it, to real Keras.

#include "engine/io/project/project_json.h"
#include "engine/model/lowering.h"
#include "engine/project/proposed_losses.h"
#include "engine/project/reinitialize.h"
#include "tests/support/on_every_backend.h"
#include "tests/support/suites.h"

using namespace mantissa;
using namespace mantissa::testing;

namespace {

/// Returns a model of one traced layer "own", which has the weight "gain", reads %x and gives %y.
Project projectWithTracedCode(const std::string& operations, const std::string& outputs = R"("%y")") {
    constexpr const char* kText = R"({{"mantissa_project": 1, "model": {{"outputs": ["own"], "layers": [
        {{"name": "x", "class": "InputLayer", "config": {{"batch_shape": [null, 1]}}}},
        {{"name": "own", "class": "Traced", "config": {{"type": "Own", "weights": [{{"name": "gain", "shape": [1]}}]}},
          "calls": [{{"inputs": ["x"],
                      "code": {{"stack": ["own"], "inputs": ["%x"], "outputs": [{}], "operations": [{}]}}}}]}}]}}}})";
    return parseProject(fmt::format(fmt::runtime(kText), outputs, operations), ".");
}

std::string tracedStep(const char* result, const char* name, const char* arguments) {
    return fmt::format(R"({{"name": "{}", "results": ["{}"], "arguments": {{{}}}}})", name, result, arguments);
}

std::string tracedSteps(const std::vector<std::string>& steps) {
    return joined(steps);
}

}  // namespace

class TracedLayersTest : public OnEveryBackend {
    Q_OBJECT

    static Format outputFormat(const Project& project, const Policies& policies, bool training = false) {
        const LoweredModel model = lowerChecked(project.graph, policies, {.training = training});
        return model.program.format(model.outputs.front().tensor);
    }

private Q_SLOTS:
    void aCastFollowsThePolicyUnlessItNamesAFormat() {
        const auto castTo = [](const char* format) {
            const std::string arguments = fmt::format(R"("inputs": ["%half"], "format": "{}")", format);
            return projectWithTracedCode(
                tracedSteps({tracedStep("%half", "Cast", R"("inputs": ["%x"], "format": "compute:own")"),
                             tracedStep("%y", "Cast", arguments.c_str())}));
        };
        QCOMPARE(outputFormat(castTo("compute:own"), underKeras(kMixedFloat16)), kFloat16);
        QCOMPARE(outputFormat(castTo("compute:own"), underKeras(kMixedFloat16, {{"own", {}}})), kFloat32);
        QCOMPARE(outputFormat(castTo("variable:own"), underKeras(kMixedFloat16)), kFloat32);
        QCOMPARE(outputFormat(castTo("%half"), underKeras(kMixedBfloat16)), kBfloat16);
        QCOMPARE(outputFormat(castTo("float32"), underKeras(kMixedFloat16)), kFloat32);
    }

    void aChoiceGoesByTheModeOrTheFormat() {
        const auto choosing = [](const char* when) {
            const std::string arguments = fmt::format(R"("inputs": ["%wide", "%x"], "when": "{}")", when);
            return projectWithTracedCode(
                tracedSteps({tracedStep("%wide", "Cast", R"("inputs": ["%x"], "format": "float64")"),
                             tracedStep("%y", "Choose", arguments.c_str())}));
        };
        QCOMPARE(outputFormat(choosing("training"), {}, true), kFloat64);
        QCOMPARE(outputFormat(choosing("training"), {}, false), kFloat32);
        QCOMPARE(outputFormat(choosing("float16"), underKeras(kMixedFloat16)), kFloat64);
        QCOMPARE(outputFormat(choosing("float16"), underKeras(kMixedBfloat16)), kFloat32);
    }

    // With x = 2 and gain = 3 the squared error is 36, whose gradient is 24. The added loss is -3, whose gradient is
    // -1.
    void anAddedLossCountsWithItsSign() {
        const Project project =
            projectWithTracedCode(tracedSteps({tracedStep("%y", "BroadcastMultiply", R"("inputs": ["%x", "@gain"])"),
                                               tracedStep("%sum", "Sum", R"("inputs": ["@gain"])"),
                                               tracedStep("%term", "Negative", R"("inputs": ["%sum"])"),
                                               tracedStep("%loss", "AddLoss", R"("inputs": ["%term"])")}),
                                  R"("%y", "%loss")");
        Trainer trainer =
            trainerOf({project.graph, {{"own", {}}}, kSgd}, underKeras({}), 1, {{"own/gain", arrayOf({1}, {3})}});
        const StepResult result = trainer.step({1, {{"x", arrayOf({1, 1}, {2})}}, {{"own", arrayOf({1, 1}, {0})}}}, 1);
        QCOMPARE(result.loss, 33.0);
        QCOMPARE(valuesOf(weightOf(trainer, "own/gain")), std::vector{3.0 - 23});
    }

    void itSurvivesAProjectFileAndHasALossProposed() {
        Project project = projectWithTracedCode(
            tracedSteps({tracedStep("%odds", "Activation", R"("inputs": ["%x"], "activation": "sigmoid")"),
                         tracedStep("%y", "Cast", R"("inputs": ["%odds"], "format": "float32")")}));
        QVERIFY(parseProject(projectJson(project, "."), ".").graph == project.graph);
        QCOMPARE(proposeLosses(project.graph, lowerChecked(project.graph, {})).front().loss.className,
                 "BinaryCrossentropy");
        VERIFY_CONTAINS(refusalOf([&] { reinitializeWeights(project); }), "does not say how to draw");
    }

    void damagedCodeIsRefused() {
        const std::vector<std::pair<std::string, const char*>> cases{
            {tracedStep("%y", "Square", R"("inputs": ["%nothing"])"), "which nothing has computed"},
            {tracedStep("%y", "Square", R"("inputs": [1])"), "damaged"},
            {tracedStep("%y", "Square", ""), "nothing feeds it"},
            {tracedStep("%y", "Traced", R"("inputs": ["%x"])"), "not an operation"},
            {tracedStep("%y", "InputLayer", R"("batch_shape": [null, 1])"), "not an operation"},
            {tracedStep("%y", "Dense", R"("inputs": ["%x"], "units": 2)"), "needs a kernel"},
            {tracedStep("%y", "Choose", R"("inputs": ["%x"])"), "needs two inputs"},
            {tracedStep("%y", "Unstack", R"("inputs": ["%x"], "axis": 5)"), "names axis 5"},
            {tracedStep("%y", "AddLoss", R"("inputs": ["%x"])"), "not a scalar"},
            {tracedStep("%y", "RandomDraw", R"("shape": [null])"), "RandomDraw"},
            {tracedStep("%y", "TiedWeight", R"("weight": "other/kernel", "shape": [1])"), "no layer has such a weight"},
        };
        for (const auto& each : cases)
            VERIFY_CONTAINS(refusalOf([&] { lowerChecked(projectWithTracedCode(each.first).graph, {}); }), each.second);
        VERIFY_CONTAINS(refusalOf([] { lowerChecked(chain({1}, {{"own", "Traced"}}), {}); }), "each must");
    }
};

REGISTER_TEST_CLASS(TracedLayersTest)
#include "traced_layers_test.moc"
