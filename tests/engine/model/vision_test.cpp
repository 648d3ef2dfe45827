// Preprocessing, augmentation and the layers of convolutional networks. The oracle has Keras's own results for them.

#include <numeric>
#include <set>

#include "engine/model/catalogue.h"
#include "engine/ops/operations.h"
#include "engine/project/editing/palette_blocks.h"
#include "engine/project/reinitialize.h"
#include "tests/support/on_every_backend.h"
#include "tests/support/suites.h"

using namespace mantissa;
using namespace mantissa::testing;

namespace {

constexpr Mode kTraining = Mode::InferAsInTraining;

/// Returns a batch in which the values of each image are 0, 1, 2 and so on.
Array counting(const Shape& shape) {
    std::vector<double> values(elementCount(shape));
    for (size_t i = 0; i < values.size(); ++i) values[i] = static_cast<double>(i % (values.size() / shape[0]));
    return arrayOf(shape, values);
}

Array filledWith(const Shape& shape, double value) {
    return randomArray(shape, 0, value, value);
}

Value fixedAt(double factor) {
    return Value::List{factor, factor};
}

std::map<std::vector<double>, int> countDistinctRows(const std::vector<double>& values, int64_t rows) {
    std::map<std::vector<double>, int> counts;
    const int64_t width = std::ssize(values) / rows;
    for (int64_t row = 0; row < rows; ++row)
        ++counts[{values.begin() + row * width, values.begin() + (row + 1) * width}];
    return counts;
}

/// Returns a layer of this class, with settings under which it changes a small image.
Layer layerThatChangesImages(const LayerSpec& spec) {
    Layer layer{"layer", spec.className, spec.initialConfig()};
    if (spec.hasField("height")) layer.config = {{"height", 3}, {"width", 4}};
    if (spec.hasField("value_range")) layer.config["value_range"] = Value::List{0, 4};
    if (spec.className == "Normalization") layer.config = {{"mean", 2}, {"variance", 1.7}};
    if (spec.className == "Rescaling") layer.config = {{"scale", 0.7}};
    return layer;
}

std::vector<Policy> everyKindOfPolicy() {
    std::vector<Policy> all;
    for (const std::vector<Policy>& group : commonPolicies()) all.insert(all.end(), group.begin(), group.end());
    for (const char* name :
         {"float64", "mixed_e4m3+gradients:e5m2+saturate", "mixed_bfloat16+rounding:stochastic", "_infer"})
        all.push_back(Policy::parse(name));
    return all;
}

}  // namespace

class VisionTest : public OnEveryBackend {
    Q_OBJECT

    Weights gradientsOf(const Task& task, const Policy& policy, const Batch& batch, Mode mode) {
        Trainer trainer = trainerOf(task, {policy}, 1, {});
        Runner& runner = trainer.runner();
        const Runner::Result result = runner.run(mode, batch, {.step = 1});
        Weights gradients;
        for (const auto& [name, tensor] : result.plan().gradients) gradients[name] = result.read(tensor);
        return gradients;
    }

private Q_SLOTS:
    void everyPreprocessingLayerTakesEveryDtypeUnderEveryPolicy() {
        // Whole numbers up to 4, which every format holds, so that the only error is the result's own rounding.
        std::vector<double> levels = valuesOf(randomArray({3, 5, 7, 2}, 1, 0, 4.99));
        for (double& level : levels) level = std::floor(level);
        const Array x = arrayOf({3, 5, 7, 2}, levels);
        int layers = 0;
        for (const LayerSpec& spec : layerCatalogue()) {
            if (!spec.has(LayerTrait::Preprocesses)) continue;
            ++layers;
            for (const Mode mode : {kTraining, Mode::Infer}) {
                const std::vector<double> exact = outputOf(layerThatChangesImages(spec), {}, x, mode);
                for (const char* dtype : {"uint8", "int32", "float16", "bfloat16", "float32", "float64"}) {
                    for (const Policy& policy : everyKindOfPolicy()) {
                        const QByteArray context =
                            fmt::format("{} on {} under {}", spec.className, dtype, policy.name()).c_str();
                        const Graph graph = chain({5, 7, 2}, {layerThatChangesImages(spec)}, dtype);
                        const LoweredModel model = lowerChecked(graph, {policy}, {3, mode == kTraining});
                        const Format compute = model.policies.at("layer").compute;
                        QVERIFY2(dtypeOf(model.program.type(model.outputs[0].tensor)) == compute.name(), context);
                        const std::vector<double> actual = valuesOf(outputOf(graph, {policy}, x, {}, mode));
                        QCOMPARE(actual.size(), exact.size());
                        for (size_t i = 0; i < actual.size(); ++i) {
                            const double gap =
                                std::max(2 * compute.unitRoundoff() * std::abs(exact[i]), compute.smallestSubnormal());
                            QVERIFY2(roundTo(actual[i], compute) == actual[i] &&
                                         std::abs(actual[i] - exact[i]) <= gap + 1e-5,
                                     context);
                        }
                    }
                }
            }
        }
        QCOMPARE(layers, 12);
    }

    void everyPreprocessingLayerPassesGradientsUnderEveryPolicy() {
        for (const LayerSpec& spec : layerCatalogue()) {
            if (!spec.has(LayerTrait::Preprocesses)) continue;
            const Task task{chain({5, 7, 1}, {{"early", "Dense", {{"units", 1}, {"kernel_initializer", "ones"}}},
                                              layerThatChangesImages(spec),
                                              {"out", "GlobalAveragePooling2D"}}),
                            {{"out", {LossKind::MeanAbsoluteError}, 32}},
                            kSgd};
            const Batch batch{1, {{"x", randomArray({1, 5, 7, 1}, 2, 1, 2)}}, {{"out", filledWith({1, 1}, -9)}}};
            const double exact = gradientsOf(task, {}, batch, Mode::Watch).at("early/bias").at(0);
            QVERIFY(exact > 5);
            for (const Policy& policy : everyKindOfPolicy()) {
                const double actual = gradientsOf(task, policy, batch, Mode::Watch).at("early/bias").at(0);
                QVERIFY2(std::abs(actual / exact - 1) <= 4 * policy.gradientFormat().unitRoundoff() + 1e-5,
                         fmt::format("{} {} {}", spec.className, policy.name(), actual).c_str());
            }
        }
    }

    void samplingCoordinatesStayExactUnderBfloat16() {
        std::vector<double> stripes(size_t{512} * 512);
        for (size_t i = 0; i < stripes.size(); ++i) stripes[i] = static_cast<double>(i % 2 + (i / 512 == 301 ? 2 : 0));
        const Array x = arrayOf({1, 512, 512, 1}, stripes);
        QCOMPARE(outputOf({"zoom", "RandomZoom", {{"height_factor", 0}}}, kMixedBfloat16, x, kTraining), stripes);
        std::ranges::reverse(stripes);
        for (const char* interpolation : {"nearest", "bilinear"})
            QCOMPARE(outputOf({"turn", "RandomRotation", {{"factor", fixedAt(0.5)}, {"interpolation", interpolation}}},
                              kMixedBfloat16, x, kTraining),
                     stripes);
    }

    void eachFillModeExtendsTheImageInItsOwnWay() {
        const std::map<std::string, std::vector<double>> wanted{{"reflect", {1.5, 0.5, 0, 0.5}},
                                                                {"wrap", {1.5, 2.5, 1.5, 0.5}},
                                                                {"nearest", {0, 0, 0, 0.5}},
                                                                {"constant", {9, 9, 4.5, 0.5}}};
        for (const auto& [mode, values] : wanted) {
            const Config config{
                {"height_factor", 0}, {"width_factor", fixedAt(0.625)}, {"fill_mode", mode}, {"fill_value", 9}};
            QCOMPARE(outputOf({"shift", "RandomTranslation", config}, {}, counting({1, 1, 4, 1}), kTraining), values);
        }
    }

    void aTwoAxisFlipDrawsEachAxisIndependently() {
        const auto outcomes = [&](const char* mode) {
            return countDistinctRows(outputOf({"flip", "RandomFlip", {{"mode", mode}}}, kMixedBfloat16,
                                              counting({4000, 2, 2, 1}), kTraining),
                                     4000);
        };
        auto both = outcomes("horizontal_and_vertical");
        for (const std::vector<double>& image :
             {std::vector<double>{0, 1, 2, 3}, {1, 0, 3, 2}, {2, 3, 0, 1}, {3, 2, 1, 0}})
            VERIFY_NEAR(both[image], 1000, 110);
        auto across = outcomes("horizontal"), down = outcomes("vertical");
        QVERIFY(across.size() == 2 && down.size() == 2);
        VERIFY_NEAR((across[{1, 0, 3, 2}]), 2000, 130);
        VERIFY_NEAR((down[{2, 3, 0, 1}]), 2000, 130);
    }

    void aRandomCropTakesAnyWindowInTrainingAndTheCentreOtherwise() {
        Layer crop{"crop", "RandomCrop", {{"height", 2}, {"width", 2}}};
        QCOMPARE(outputOf(crop, kMixedBfloat16, counting({1, 4, 4, 1})), (std::vector<double>{5, 6, 9, 10}));
        QCOMPARE(countDistinctRows(outputOf(crop, {}, counting({300, 3, 4, 1}), kTraining), 300).size(), 1U);
        crop.config["for_each_image"] = true;
        auto windows = countDistinctRows(outputOf(crop, {}, counting({300, 3, 4, 1}), kTraining), 300);
        for (const double corner : {0, 1, 2, 4, 5, 6})
            VERIFY_NEAR((windows[{corner, corner + 1, corner + 4, corner + 5}]), 50, 26);
        QCOMPARE(windows.size(), 6U);
        // The crop is as large as the image along one axis, and its position still varies along the other.
        QCOMPARE(countDistinctRows(outputOf(crop, {}, counting({300, 2, 4, 1}), kTraining), 300).size(), 3U);
        crop.config["at_inference"] = "largest_window";
        QCOMPARE(outputOf(crop, {}, counting({1, 4, 4, 1})), (std::vector{2.5, 4.5, 10.5, 12.5}));
    }

    void drawsAreUniformOverTheirRangeAndFinerThanTheComputeFormat() {
        const Layer bright{
            "layer", "RandomBrightness", {{"factor", Value::List{0.75, 0.25}}, {"value_range", Value::List{0, 1}}}};
        std::vector<double> drawn = outputOf(bright, {}, filledWith({2000, 1, 1, 1}, 0), kTraining);
        const std::vector<double> narrow = outputOf(bright, kMixedBfloat16, filledWith({2000, 1, 1, 1}, 0), kTraining);
        for (size_t i = 0; i < drawn.size(); ++i) QCOMPARE(narrow[i], roundTo(drawn[i], kBfloat16));
        std::ranges::sort(drawn);
        QVERIFY(std::set(drawn.begin(), drawn.end()).size() > 1990);
        for (size_t i = 0; i < drawn.size(); ++i) VERIFY_NEAR(drawn[i], 0.25 + static_cast<double>(i) / 4000, 0.022);
    }

    void contrastMovesEachChannelAboutItsOwnMean() {
        const Array x = arrayOf({1, 1, 3, 2}, {10, 100, 20, 150, 30, 200});
        std::set<bool> directions;
        for (int seed = 0; seed < 12; ++seed) {
            const std::vector<double> y = outputOf(
                {"layer", "RandomContrast", {{"factor", 0.5}, {"seed", seed}, {"value_range", Value::List{0, 201}}}},
                {}, x, kTraining);
            const double factor = (y[4] - 20) / 10;
            QVERIFY(factor >= 0.5 && factor <= 1.5 && y[2] == 20 && y[3] == 150);
            VERIFY_NEAR(y[1], 150 - 50 * factor, 1e-4);
            VERIFY_NEAR(y[5], std::min(201.0, 150 + 50 * factor), 1e-4);
            directions.insert(factor > 1);
        }
        QCOMPARE(directions.size(), 2U);
    }

    void noiseIsNormal() {
        const std::vector<double> y =
            outputOf({"noise", "GaussianNoise", {{"stddev", 0.5}}}, {}, filledWith({4, 50'000}, 3), kTraining);
        const auto fractionBelow = [&](double deviations) {
            return static_cast<double>(
                       std::ranges::count_if(y, [&](double value) { return value < 3 + deviations / 2; })) /
                   2e5;
        };
        for (const double deviations : {-3.0, -2.0, -0.5, 0.0, 1.0, 2.5, 3.5}) {
            const double wanted = std::erfc(-deviations / std::numbers::sqrt2) / 2;
            VERIFY_NEAR(fractionBelow(deviations), wanted, 4 * std::sqrt(wanted * (1 - wanted) / 2e5));
        }
    }

    void aNoiseShapeDropsValuesTogether() {
        const auto patterns = [&](const Value::List& noise) {
            const Layer drop{"drop", "Dropout", {{"rate", 0.5}, {"noise_shape", noise}}};
            return countDistinctRows(outputOf(drop, kMixedBfloat16, filledWith({400, 2, 1, 2}, 1), kTraining), 400);
        };
        auto images = patterns({nullptr, 1, 1, 1}), channels = patterns({nullptr, 1, 1, nullptr}),
             lines = patterns({400, 2, 1, 1});
        QVERIFY(images.size() == 2 && channels.size() == 4 && lines.size() == 4);
        VERIFY_NEAR((images[{2, 2, 2, 2}]), 200, 40);
        VERIFY_NEAR((channels[{2, 0, 2, 0}]), 100, 35);
        VERIFY_NEAR((lines[{2, 2, 0, 0}]), 100, 35);
        QCOMPARE(patterns({1, 2, 1, 2}).size(), 1U);
        const Layer spatial{"drop", "SpatialDropout2D", {{"rate", 0.5}}};
        QCOMPARE(countDistinctRows(outputOf(spatial, kMixedBfloat16, filledWith({400, 2, 1, 2}, 1), kTraining), 400),
                 channels);
    }

    void aShardOfABatchGetsTheSameRandomDrawsAsInTheWholeBatch() {
        const Graph graph = chain({5, 7, 1}, {{"flip", "RandomFlip"},
                                              {"turn", "RandomRotation", {{"factor", 0.2}}},
                                              {"crop", "RandomCrop", {{"height", 3}, {"width", 4}}},
                                              {"noise", "GaussianNoise", {{"stddev", 1}}}});
        Runner runner({graph}, {kMixedFloat16}, {}, arena());
        const auto lastTwo = [&](int64_t rows, double step) {
            const Runner::Result result = runner.run(kTraining, {rows, {{"x", counting({rows, 5, 7, 1})}}},
                                                     {.step = step, .firstRow = static_cast<double>(6 - rows)});
            const std::vector<double> all = valuesOf(result.read(result.plan().outputs[0].tensor));
            return std::vector(all.end() - 24, all.end());
        };
        QCOMPARE(lastTwo(2, 1), lastTwo(6, 1));
        QVERIFY(lastTwo(2, 1) != lastTwo(2, 2));
    }

    void integersTooLargeForAFloatAreRoundedOnce() {
        const Array x{{1, 3}, std::vector<int32_t>{255, (1 << 25) + (1 << 17) + 1, -7}};
        QCOMPARE(
            valuesOf(outputOf(chain({3}, {{"noise", "GaussianNoise", {{"stddev", 0}}}}, "int32"), {kMixedBfloat16}, x)),
            (std::vector<double>{255, (1 << 25) + (1 << 18), -7}));
    }

    void paddingAndActivationsAreFusedWithoutChangingAStep() {
        const Task task{
            chain({6, 5, 3},
                  {{"wide", "Conv2D", {{"filters", 24}, {"kernel_size", 1}}},
                   {"pad", "ZeroPadding2D", {{"padding", Value::List{Value::List{0, 1}, Value::List{2, 1}}}}},
                   {"depth", "DepthwiseConv2D", {{"kernel_size", 3}, {"strides", 2}, {"use_bias", false}}},
                   {"norm", "BatchNormalization"},
                   {"silu", "Activation", {{"activation", "silu"}}},
                   {"out", "GlobalAveragePooling2D"}}),
            {{"out", {}}},
            kSgd};
        const Batch batch{4, {{"x", randomArray({4, 6, 5, 3}, 1)}}, {{"out", randomArray({4, 24}, 2)}}};
        const auto plan = [&](Mode mode) {
            return makePlan(task, {{kMixedBfloat16}, 4, mode}, arena().backend())
                .operations(Pass::Forward, Pass::Backward);
        };
        QCOMPARE(std::ranges::count_if(plan(Mode::Watch), isOneOf<Pad>), 2);
        QCOMPARE(std::ranges::count_if(plan(Mode::Train), isOneOf<Pad>), 0);
        QCOMPARE(std::ranges::count_if(plan(Mode::Train), isOneOf<BatchNorm>), 2);

        const Weights unfused = gradientsOf(task, kMixedBfloat16, batch, Mode::Watch);
        Trainer trainer = trainerOf(task, {kMixedBfloat16}, 1, {});
        const Weights before = trainer.snapshot().state;
        trainer.step(batch, 1);
        for (const char* name : {"depth/kernel", "norm/gamma", "norm/beta"}) {
            const Array after = weightOf(trainer, name);
            for (int64_t i = 0; i < after.size(); ++i)
                VERIFY_NEAR(before.at(name).at(i) - after.at(i), unfused.at(name).at(i), 2e-7);
        }
    }

    void adaptedStatisticsSurviveReinitialization() {
        Project project{.graph = chain({2, 3}, {{"plain", "Normalization"},
                                                {"norm", "Normalization", {{"axis", Value::List{1, 2}}}}})};
        project.weights = sharedWeights({{"norm/mean", randomArray({2, 3}, 1)},
                                         {"norm/variance", randomArray({2, 3}, 2, 1, 9)},
                                         {"plain/mean", filledWith({3}, 0)},
                                         {"plain/variance", filledWith({3}, 1)}});
        const Array x = randomArray({4, 2, 3}, 3), before = outputOf(project.graph, {}, x, *project.weights);
        reinitializeWeights(project);
        QVERIFY(project.weights->empty() && project.graph.findLayer("plain")->config.empty());
        QCOMPARE(outputOf(project.graph, {}, x), before);
    }

    void wrongSettingsAreNamed() {
        const std::vector<std::pair<Layer, const char*>> cases{
            {{"l", "RandomZoom", {{"height_factor", 1.5}}},
             "height_factor is 1.5, but must be one or two numbers from -1 to 1"},
            {{"l", "RandomRotation", {{"factor", Value::List{0, 0.1, 0.2}}}}, "must be one or two numbers"},
            {{"l", "RandomRotation", {{"factor", 0.1}, {"fill_mode", "mirror"}}},
             "one of reflect, wrap, nearest, constant"},
            {{"l", "RandomBrightness", {{"factor", 0.1}, {"value_range", 255}}}, "the lowest value and the highest"},
            {{"l", "Cropping2D", {{"cropping", 3}}}, "leaves nothing of an image of 6 x 8"},
            {{"l", "ZeroPadding2D", {{"padding", Value::List{1, 2, 3}}}}, "[[top, bottom], [left, right]]"},
            {{"l", "ZeroPadding2D", {{"padding", Value::List{1, Value::List{2, 3}}}}}, "even lists of numbers"},
            {{"l", "ZeroPadding2D", {{"padding", 2'000'000'000}}}, "limit"},
            {{"l", "UpSampling2D", {{"size", 2'000'000'000}}}, "limit"},
            {{"l", "GroupNormalization", {{"groups", 2}}}, "must divide the 3 channels"},
            {{"l", "Normalization", {{"mean", 1}}}, "both mean and variance"},
            {{"l", "Normalization", {{"mean", Value::List{1, 2}}, {"variance", 1}}}, "mean has the shape [2]"},
            {{"l", "Dropout", {{"rate", 0.5}, {"noise_shape", Value::List{nullptr, 2, 1, 1}}}}, "each size must be 1"},
            {{"l", "Conv2DTranspose", {{"filters", 1}, {"kernel_size", 2}, {"output_padding", 1}}},
             "less than the stride"},
            {{"l",
              "Resizing",
              {{"height", 2}, {"width", 2}, {"crop_to_aspect_ratio", true}, {"pad_to_aspect_ratio", true}}},
             "both crop and pad"},
        };
        for (const auto& [layer, cause] : cases)
            VERIFY_CONTAINS(
                refusalOf([&, &wrong = layer] { lowerChecked(chain({6, 8, 3}, {wrong}), {}, {.training = true}); }),
                cause);
    }

    void eachBlockOfThePaletteFitsWhereItIsPut() {
        // EfficientNetB0's parameter count is Keras's, including the seven of its Normalization.
        const std::vector<std::tuple<const char*, Shape, Shape, int64_t>> blocks{
            {"ResidualBlock", {9, 9, 8}, {9, 9, 8}, 2 * (9 * 64 + 32)},
            {"MBConvBlock", {9, 9, 8}, {9, 9, 8}, 384 + 192 + 432 + 192 + 98 + 144 + 384 + 32},
            {"EfficientNetB0", {224, 224, 3}, {1280}, 4'049'571}};
        for (const auto& [name, given, result, parameters] : blocks) {
            Project project{.graph = chain(given, {{"entry", "Identity"}})};
            GraphEditor editor(project);
            findPaletteBlock(name)->expand(project, editor, "entry");
            const LoweredModel model = lowerChecked(project.graph, {kMixedBfloat16}, {.training = true});
            QCOMPARE(withoutBatch(model.program.shape(model.outputs.at(0).tensor)), result);
            QCOMPARE(std::transform_reduce(model.variables.begin(), model.variables.end(), int64_t{0}, std::plus(),
                                           [](const Variable& variable) { return variable.type.size(); }),
                     parameters);
        }
    }
};

REGISTER_TEST_CLASS(VisionTest)
#include "vision_test.moc"
