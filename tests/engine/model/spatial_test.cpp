// 3-D layers, channels_first, ConvLSTM and StochasticDepth. keras_recorded has Keras's own results for them in float32.

#include <set>

#include "engine/model/catalogue.h"
#include "engine/ops/instruction.h"
#include "tests/support/on_every_backend.h"
#include "tests/support/suites.h"

using namespace mantissa;
using namespace mantissa::testing;

namespace {

Policies underFramework(Framework framework, const char* policy) {
    return {.global = Policy::parse(policy), .framework = framework};
}

Layer withChannelsFirst(Layer layer) {
    layer.config["data_format"] = "channels_first";
    return layer;
}

}  // namespace

class SpatialTest : public OnEveryBackend {
    Q_OBJECT

    std::vector<double> valuesAfter(const Layer& layer, const Policies& policies, const Array& x,
                                    const Weights& weights = {}, Mode mode = Mode::Infer) {
        return valuesOf(outputOf(chain(withoutBatch(x.shape), {layer}), policies, x, weights, mode));
    }

private Q_SLOTS:
    void aConvolutionOfVolumesRoundsOnce() {
        // In bfloat16, 256 + 1 is 256, so a sum that was rounded after each plane would never reach 258.
        const Array x = arrayOf({1, 3, 1, 1, 1}, {256, 1, 1});
        const Weights ones{{"layer/kernel", arrayOf({3, 1, 1, 1, 1}, {1, 1, 1})}};
        const Config config{{"filters", 1}, {"kernel_size", Value::List{3, 1, 1}}, {"use_bias", false}};
        const Policies narrow = underFramework(Framework::Keras, "mixed_bfloat16");
        QCOMPARE(valuesAfter({"layer", "Conv3D", config}, narrow, x, ones), std::vector{258.0});
        QCOMPARE(valuesAfter({"layer", "Conv3DTranspose", config}, narrow, x, ones).at(2), 258.0);
    }

    void kerasSumsAWholeBlockInTheComputeFormat() {
        // No plane's sum overflows float16, but the block's does.
        const Array x = randomArray({1, 2, 2, 2, 1}, 0, 10240, 10240);
        const Layer pool{"layer", "AveragePooling3D"};
        QCOMPARE(valuesAfter(pool, underFramework(Framework::Ideal, "mixed_float16"), x), std::vector{10240.0});
        QVERIFY(std::isinf(valuesAfter(pool, underFramework(Framework::Keras, "mixed_float16"), x).at(0)));
    }

    void paddingCountsTowardsNoAverageOfABlock() {
        const Layer pool{"layer", "AveragePooling3D", {{"pool_size", 3}, {"strides", 1}, {"padding", "same"}}};
        for (const Framework framework : {Framework::Ideal, Framework::Keras}) {
            QCOMPARE(
                valuesAfter(pool, underFramework(framework, "mixed_bfloat16"), arrayOf({1, 3, 1, 1, 1}, {2, 4, 12})),
                (std::vector<double>{3, 6, 8}));
        }
    }

    void aMaximumThatUsesNoMaskAcceptsOneOverTheChannels() {
        const Layer pool = withChannelsFirst({"pool", "GlobalMaxPooling1D", {{"use_mask", false}}});
        const Graph graph = chain({2, 3}, {{"mask", "Masking"}, pool});
        const Array x = arrayOf({1, 2, 3}, {0, 0, 0, -3, -1, -2});
        QCOMPARE(valuesOf(outputOf(graph, underFramework(Framework::Keras, "float32"), x)), (std::vector{0.0, -1.0}));
    }

    void channelsFirstIsChannelsLastBetweenTransposes() {
        int layers = 0;
        for (const LayerSpec& spec : layerCatalogue()) {
            if (!spec.hasField("data_format")) continue;
            const Shape sample = spec.exampleInputs.front();
            const int64_t rank = std::ssize(sample), channels = spec.has(LayerTrait::Recurrent) ? 2 : 1;
            Value::List toFirst;
            for (int64_t axis = 1; axis < rank; ++axis) toFirst.emplace_back(axis);
            toFirst.insert(toFirst.begin() + channels - 1, rank);
            const Layer layer{"layer", spec.className, spec.initialConfig()};
            const Graph last = chain(sample, {layer, {"flat", "Flatten"}});
            const Graph first = chain(sample, {{"move", "Permute", {{"dims", toFirst}}},
                                               withChannelsFirst(layer),
                                               withChannelsFirst({"flat", "Flatten"})});
            const Array x = randomArray(withBatch(2, sample), 1);
            const Policies policies = underFramework(Framework::Keras, "mixed_bfloat16");
            QVERIFY2(valuesOf(outputOf(first, policies, x, {}, Mode::InferAsInTraining)) ==
                         valuesOf(outputOf(last, policies, x, {}, Mode::InferAsInTraining)),
                     spec.className.c_str());
            ++layers;
        }
        QVERIFY(layers > 40);
    }

    void transposesBetweenChannelsFirstLayersCancel() {
        const Config conv{{"filters", 3}, {"kernel_size", 2}};
        const Graph graph =
            chain({2, 6, 7}, {withChannelsFirst({"a", "Conv2D", conv}), withChannelsFirst({"b", "MaxPooling2D"}),
                              withChannelsFirst({"c", "Conv2D", conv})});
        Runner runner({graph}, {}, {}, arena());
        const Runner::Result result = runner.run(Mode::Infer, {1, {{"x", randomArray({1, 2, 6, 7}, 1)}}});
        const auto transposes = [](const Instruction& each) { return isOneOf<Transpose>(each.operation); };
        QCOMPARE(std::ranges::count_if(result.plan().program.instructions, transposes), 2);
    }

    void stochasticDepthDropsWholeSamplesInTraining() {
        constexpr int64_t kRows = 1000;
        const Layer layer{"layer", "StochasticDepth", {{"drop_path_rate", 0.75}}};
        const Array x = randomArray({kRows, 2}, 0, 1, 1);
        QCOMPARE(valuesAfter(layer, {}, x), valuesOf(x));
        const std::vector<double> y = valuesAfter(layer, {}, x, {}, Mode::InferAsInTraining);
        QCOMPARE(std::set(y.begin(), y.end()), (std::set<double>{0, 4}));
        for (int64_t row = 0; row < kRows; ++row) QCOMPARE(y[2 * row], y[2 * row + 1]);
        VERIFY_NEAR(static_cast<double>(std::ranges::count(y, 0)) / (2 * kRows), 0.75, 0.05);
    }

    void aStatefulConvLstmCarriesOnFromTheBatchBefore() {
        Layer layer{"layer", "ConvLSTM1D", {{"filters", 2}, {"kernel_size", 2}}};
        const std::vector<double> whole = valuesAfter(layer, {}, arrayOf({1, 2, 3, 1}, {1, -2, 3, 0.5, 2, -1}));
        layer.config["stateful"] = true;
        Runner runner({chain({1, 3, 1}, {layer})}, {}, {}, arena());
        runner.run(Mode::Infer, {1, {{"x", arrayOf({1, 1, 3, 1}, {1, -2, 3})}}});
        const Runner::Result second = runner.run(Mode::Infer, {1, {{"x", arrayOf({1, 1, 3, 1}, {0.5, 2, -1})}}});
        QCOMPARE(valuesOf(second.read(second.plan().outputs[0].tensor)), whole);
    }

    void whatIsUnrolledHasALimit() {
        const auto refusal = [](const Shape& sample, const char* className, const Value& size) {
            const Layer layer{"layer", className, {{"filters", 1}, {"kernel_size", size}}};
            return refusalOf([&] { lowerChecked(chain(sample, {layer}), {}); });
        };
        VERIFY_CONTAINS(refusal({1'000'000, 2, 2, 1}, "ConvLSTM2D", 1), "1000000 steps, but it is unrolled");
        VERIFY_CONTAINS(refusal({20'000, 1, 1, 1}, "Conv3D", Value::List{20'000, 1, 1}), "the limit is 128");
    }
};

REGISTER_TEST_CLASS(SpatialTest)
#include "spatial_test.moc"
