// Checks the catalogue's traits against what the layers really do.

#include <numeric>

#include "engine/model/primitives/primitive.h"
#include "tests/support/models.h"
#include "tests/support/suites.h"

using namespace mantissa;
using namespace mantissa::testing;

namespace {

/// Adds a test row for each class that takes inputs, or only for those that have `trait`. The row's tag is the class.
void addClassRows(std::optional<LayerTrait> trait = std::nullopt) {
    QTest::addColumn<QString>("className");
    for (const LayerSpec& spec : layerCatalogue()) {
        if (!spec.ports.empty() && (!trait || spec.has(*trait)))
            QTest::newRow(spec.className.c_str()) << QString::fromStdString(spec.className);
    }
}

const LayerSpec& specOfCurrentRow() {
    return layerSpec(QTest::currentDataTag());
}

/// Returns a model of one layer at its initial settings, with the inputs "x0", "x1" and so on.
Graph modelOfOneLayer(const LayerSpec& spec, const std::vector<Shape>& samples) {
    Graph graph{"model"};
    std::vector<Source> inputs;
    inputs.reserve(samples.size());
    for (const Shape& sample : samples)
        inputs.push_back(graph.add(inputLayer(fmt::format("x{}", inputs.size()), sample)));
    graph.outputs = {{"layer", graph.add({"layer", spec.className, spec.initialConfig()}, inputs)}};
    return graph;
}

/// Returns the layer's output at inference, for inputs of one row each.
std::vector<double> inferOneRow(const LayerSpec& spec, const std::vector<Array>& inputs) {
    Batch batch{1};
    std::vector<Shape> samples;
    for (const Array& input : inputs) {
        batch.inputs[fmt::format("x{}", samples.size())] = input;
        samples.push_back(withoutBatch(input.shape));
    }
    const auto backend = makeReferenceBackend();
    Arena arena(*backend);
    Runner runner({modelOfOneLayer(spec, samples)}, {}, {}, arena);
    const Runner::Result result = runner.run(Mode::Infer, batch);
    return valuesOf(result.read(result.plan().outputs[0].tensor));
}

/// Returns the steps [first, first + count) of a fixed sequence for each input of the layer.
std::vector<Array> sequencesFor(const LayerSpec& spec, int64_t first, int64_t count) {
    constexpr int64_t kFeatures = 6;
    if (spec.has(LayerTrait::LooksUpIds)) {
        std::vector<double> ids(count);
        std::iota(ids.begin(), ids.end(), static_cast<double>(first));
        return {arrayOf({1, count}, ids)};
    }
    std::vector<Array> inputs;
    // Roots and logarithms need positive values.
    const double low = findPrimitive(spec.className) == nullptr ? -1 : 0.1;
    for (int64_t input = 0; input < std::ssize(spec.exampleInputs); ++input) {
        const std::vector<double> all = valuesOf(randomArray({(first + count) * kFeatures}, input, low));
        inputs.push_back(arrayOf({1, count, kFeatures}, {all.begin() + first * kFeatures, all.end()}));
    }
    return inputs;
}

}  // namespace

class LayerTraitsTest : public QObject {
    Q_OBJECT

private Q_SLOTS:
    void aPerTimeStepLayerGivesTheSameResultStepByStep_data() { addClassRows(LayerTrait::PerTimeStep); }

    void aPerTimeStepLayerGivesTheSameResultStepByStep() {
        constexpr int64_t kSteps = 4;
        const LayerSpec& spec = specOfCurrentRow();
        std::vector<double> stepByStep;
        for (int64_t step = 0; step < kSteps; ++step)
            std::ranges::copy(inferOneRow(spec, sequencesFor(spec, step, 1)), std::back_inserter(stepByStep));
        QCOMPARE(stepByStep, inferOneRow(spec, sequencesFor(spec, 0, kSteps)));
    }

    void aPassThroughLayerChangesNoValue_data() { addClassRows(LayerTrait::PassesValuesThrough); }

    void aPassThroughLayerChangesNoValue() {
        const LayerSpec& spec = specOfCurrentRow();
        const Shape shape = withBatch(1, spec.exampleInputs.front());
        std::vector<double> values(elementCount(shape));
        std::iota(values.begin(), values.end(), -2.5);
        QCOMPARE(inferOneRow(spec, {arrayOf(shape, values)}), values);
    }

    void probabilitiesSumToOne_data() { addClassRows(LayerTrait::OutputsProbabilities); }

    void probabilitiesSumToOne() {
        const std::vector<double> values = inferOneRow(specOfCurrentRow(), {randomArray({1, 6}, 1)});
        QVERIFY(std::ranges::min(values) > 0);
        VERIFY_NEAR(std::reduce(values.begin(), values.end()), 1, 1e-6);
    }

    void aLayerThatKeepsTheMaskPassesItOn_data() { addClassRows(LayerTrait::KeepsMask); }

    void aLayerThatKeepsTheMaskPassesItOn() {
        const LayerSpec& spec = specOfCurrentRow();
        const LoweredModel model = lowerChecked(
            chain(spec.exampleInputs.front(), {{"mask", "Masking"}, {"layer", spec.className, spec.initialConfig()}}),
            {});
        const MaskedTensor &input = model.results[1][0], &output = model.results[2][0];
        QVERIFY(input.mask != kNoTensor);
        QCOMPARE(output.mask, input.mask);
        QCOMPARE(Shape(output.shape.begin(), output.shape.end() - 1), model.program.shape(input.mask));
    }

    void aRecurrentLayerReturnsAsManyStatesAsItDeclares_data() { addClassRows(LayerTrait::Recurrent); }

    void aRecurrentLayerReturnsAsManyStatesAsItDeclares() {
        const LayerSpec& spec = specOfCurrentRow();
        Graph graph = modelOfOneLayer(spec, spec.exampleInputs);
        graph.findLayer("layer")->config["return_state"] = true;
        QCOMPARE(lowerChecked(graph, {}).results.back().size(), 1 + spec.stateCount());
    }

    void noLayerOmitsATraitThatItsLoweringShows_data() { addClassRows(); }

    void noLayerOmitsATraitThatItsLoweringShows() {
        const LayerSpec& spec = specOfCurrentRow();
        const LoweredModel model = lowerChecked(modelOfOneLayer(spec, spec.exampleInputs), {}, {.training = true});
        const auto isMovingStatistic = [](const Variable& variable) { return variable.pending != kNoTensor; };
        QCOMPARE(spec.has(LayerTrait::UsesBatchStatistics), std::ranges::any_of(model.variables, isMovingStatistic));
        QCOMPARE(spec.has(LayerTrait::LooksUpIds), model.vocabularySizeOf(model.inputs.front().tensor).has_value());
        QCOMPARE(spec.has(LayerTrait::Recurrent), spec.hasField("return_state"));
    }
};

REGISTER_TEST_CLASS(LayerTraitsTest)
#include "layer_traits_test.moc"
