// The augmentation preview, without the window.

#include "engine/diagnostics/preview/preview.h"

#include <QImage>
#include <set>

#include "engine/data/dataset.h"
#include "engine/data/inference_rows.h"
#include "engine/diagnostics/preview/image_pipeline.h"
#include "engine/io/project/project_file.h"
#include "tests/support/program.h"
#include "tests/support/suites.h"

using namespace mantissa;
using namespace mantissa::testing;

namespace {

Graph augmenting(const Shape& sample) {
    return chain(sample, {{"resize", "Resizing", {{"height", 20}, {"width", 30}}},
                          {"zoom", "RandomZoom", {{"height_factor", 0.3}}},
                          {"through", "Identity"},
                          {"turn", "RandomRotation", {{"factor", Value::List{-0.05, 0.1}}}},
                          {"rescale", "Rescaling", {{"scale", 1.0 / 255}}},
                          {"pad", "ZeroPadding2D"},
                          {"conv", "Conv2D", {{"filters", 2}, {"kernel_size", 1}}},
                          {"late", "GaussianNoise", {{"stddev", 0.1}}}});
}

PreviewRequest requestFor(const Graph& graph, const PreviewSampleSource& choice = {}) {
    const Graph pipeline = extractImagePipeline(graph);
    return {pipeline,
            std::make_shared<const Weights>(),
            {kMixedBfloat16},
            std::make_shared<const PreviewSamples>(loadSamples(pipeline, choice)),
            7};
}

std::vector<std::string> namesOf(const Preview& preview) {
    std::vector<std::string> names;
    names.reserve(preview.stages.size());
    for (const auto& stage : preview.stages) names.push_back(stage->node);
    return names;
}

std::vector<double> allValuesOf(const PreviewStage& stage, std::shared_ptr<const FloatImage> PreviewFrame::* side) {
    std::vector<double> values;
    for (const PreviewFrame& frame : stage.frames)
        values.insert(values.end(), (frame.*side)->values.begin(), (frame.*side)->values.end());
    return values;
}

}  // namespace

class PreviewTest : public QObject {
    Q_OBJECT

    TempDir folder_;
    PreviewBackends backends_{makeCpuBackend({.threads = 1}), makeCpuBackend({.threads = 1})};

    Path saveImage(const std::string& name, int width, int height) {
        QImage image(width, height, QImage::Format_RGB32);
        for (int i = 0; i < width * height; ++i) image.setPixel(i % width, i / width, qRgb(i * 7 % 256, i % 256, 90));
        std::filesystem::create_directories((folder_ / name).parent_path());
        image.save((folder_ / name).c_str());
        return folder_ / name;
    }

private Q_SLOTS:
    void thePipelineEndsWhereLearningBegins() {
        const Graph pipeline = extractImagePipeline(augmenting({12, 12, 3}));
        QCOMPARE(namesOf(makePreview(requestFor(augmenting({12, 12, 3})), backends_)),
                 (std::vector<std::string>{"x", "resize", "zoom", "turn", "rescale"}));
        QCOMPARE(pipeline.nodes.back().name, "rescale");
        QCOMPARE(lastNodeInDataUnits(pipeline), "turn");
        const std::vector<AugmentationStrength> strengths = augmentationStrengths(pipeline);
        QVERIFY(strengths.size() == 2 && strengths[0].amount() == 0.3 &&
                strengths[1].at(0.5) == Value(Value::List{-0.25, 0.5}));
        QVERIFY(extractImagePipeline(chain({12, 4}, {{"noise", "GaussianNoise", {{"stddev", 1}}}})).nodes.empty());

        const Graph grey =
            chain({6, 8}, {{"shape", "Reshape", {{"target_shape", Value::List{6, 8, 1}}}}, {"flip", "RandomFlip"}});
        QCOMPARE(namesOf(makePreview(requestFor(grey), backends_)), (std::vector<std::string>{"x", "flip"}));
    }

    void itShowsWhatTheFirstStepOfTrainingComputes() {
        const PreviewRequest request = requestFor(augmenting({12, 14, 3}));
        const Preview preview = makePreview(request, backends_);
        const Batch batch{8,
                          {{"x", arrayOf({8, 12, 14, 3}, allValuesOf(*preview.stages[0], &PreviewFrame::reference))}}};
        Graph whole = augmenting({12, 14, 3});
        whole.outputs.push_back({"rescale", {"rescale"}});
        Arena arena(*backends_[0]);
        for (const auto& [policy, side] :
             {std::pair{Policy{}, &PreviewFrame::reference}, {kMixedBfloat16, &PreviewFrame::variant}}) {
            Runner runner({.graph = whole, .seed = 7}, {policy}, {}, arena);
            const Runner::Result result = runner.run(Mode::InferAsInTraining, batch, {.step = 1});
            QCOMPARE(allValuesOf(*preview.stages.back(), side),
                     valuesOf(result.read(result.plan().outputs.back().tensor)));
        }
    }

    void theErrorStatisticsMatchTheImages() {
        Preview preview = makePreview(requestFor(augmenting({12, 14, 3})), backends_);
        preview.countLevels();
        for (const auto& stage : std::span(preview.stages).subspan(1)) {
            const std::vector<double> reference = allValuesOf(*stage, &PreviewFrame::reference),
                                      variant = allValuesOf(*stage, &PreviewFrame::variant);
            double largest = 0, squares = 0;
            for (size_t i = 0; i < reference.size(); ++i) {
                largest = std::max(largest, std::abs(variant[i] - reference[i]));
                squares += (variant[i] - reference[i]) * (variant[i] - reference[i]);
            }
            const double peak = stage->node == "rescale" ? 1 : 255;
            VERIFY_NEAR(stage->differences.largest, largest, 1e-7 * largest);
            VERIFY_NEAR(stage->psnr(), 10 * std::log10(peak * peak * static_cast<double>(reference.size()) / squares),
                        1e-5);
            VERIFY_NEAR(std::sqrt(squares / static_cast<double>(reference.size())) * stage->gain() / peak, 0.375,
                        0.125);
            const PreviewStage::Levels levels = stage->levels.value_or(PreviewStage::Levels{});
            QCOMPARE(levels.reference, std::ssize(std::set(reference.begin(), reference.end())));
            QCOMPARE(levels.variant, std::ssize(std::set(variant.begin(), variant.end())));
        }
    }

    void aNanInTheDataIsNotTakenForAgreement() {
        PreviewRequest request = requestFor(chain({2, 2, 1}, {{"contrast", "RandomContrast", {{"factor", 0.1}}}}));
        const FloatImage damaged{2, 2, 1, {1, std::numeric_limits<float>::quiet_NaN(), 3, 4}};
        request.samples =
            std::make_shared<const PreviewSamples>(PreviewSamples{{std::make_shared<const FloatImage>(damaged)}});
        QCOMPARE(makePreview(request, backends_).stages[1]->differences.notFinite, 4);
    }

    void eachRandomDrawIsDescribed() {
        const Value::List quarter{0.25, 0.25}, back{-0.5, -0.5};
        const Graph graph =
            chain({8, 20, 1}, {{"turn", "RandomRotation", {{"factor", quarter}}},
                               {"zoom", "RandomZoom", {{"height_factor", back}}},
                               {"shift", "RandomTranslation", {{"height_factor", quarter}, {"width_factor", back}}}});
        const Preview preview = makePreview(requestFor(graph), backends_);
        QCOMPARE(preview.stages[1]->frames[3].drawDescription, "90.0° anticlockwise");
        QCOMPARE(preview.stages[2]->frames[3].drawDescription, "zoom ×2.00");
        QCOMPARE(preview.stages[3]->frames[3].drawDescription, "10.0 px left, 2.0 px down");
    }

    void narrowCoordinatesSpoilOnlyTheVariant() {
        PreviewRequest request =
            requestFor(chain({kDynamicSize, kDynamicSize, 3}, {{"zoom", "RandomZoom", {{"height_factor", 0}}}}));
        const Preview wide = makePreview(request, backends_);
        QCOMPARE(wide.stages[1]->differences.largest, 0.0);
        request.narrowCoordinates = true;
        const Preview damaged = makePreview(request, backends_, &wide);
        QVERIFY(damaged.stages[1]->differences.largest > 100);
        QVERIFY(*damaged.stages[1]->frames[0].reference == *wide.stages[1]->frames[0].reference);

        request.policies = {Policy::parse("mixed_e4m3")};  // The largest e4m3 value is 240.
        QVERIFY(makePreview(request, backends_).stages[1]->differences.notFinite > 0);
    }

    void onlyTheStagesFromAChangeOnAreRecomputed() {
        PreviewRequest request = requestFor(augmenting({12, 14, 3}));
        const Preview first = makePreview(request, backends_);
        request.pipeline.findLayer("turn")->config["factor"] = 0.4;
        const Preview second = makePreview(request, backends_, &first), fresh = makePreview(request, backends_);
        QVERIFY(second.stages[2] == first.stages[2] && second.stages[3] != first.stages[3]);
        for (size_t i = 1; i < fresh.stages.size(); ++i)
            QCOMPARE(allValuesOf(*second.stages.at(i), &PreviewFrame::variant),
                     allValuesOf(*fresh.stages[i], &PreviewFrame::variant));
        ++request.seed;
        QVERIFY(makePreview(request, backends_, &second).stages[2]->frames[0].drawDescription !=
                second.stages[2]->frames[0].drawDescription);
    }

    void imagesAreLoadedAtTheInputsSize() {
        const std::vector<Path> imagePaths{saveImage("wide.png", 50, 20), saveImage("huge.png", 2048, 100)};
        const auto sizes = [&](const Shape& sample, bool fullSize) {
            const PreviewSamples samples =
                loadSamples(extractImagePipeline(augmenting(sample)), {{}, imagePaths, fullSize});
            return Shape{samples.rows[0]->height, samples.rows[0]->width, samples.rows[1]->height,
                         samples.rows[1]->width, samples.rows[1]->channels};
        };
        QCOMPARE(sizes({9, 9, 1}, false), (Shape{9, 9, 9, 9, 1}));
        QCOMPARE(sizes({9, 9, 1}, true), (Shape{20, 50, 50, 1024, 1}));
        QCOMPARE(sizes({kDynamicSize, kDynamicSize, 3}, false), (Shape{20, 50, 50, 1024, 3}));
        QCOMPARE(makePreview(requestFor(augmenting({kDynamicSize, kDynamicSize, 3}), {{}, imagePaths}), backends_)
                     .stages[1]
                     ->frames.size(),
                 8U);
    }

    void aFolderGivesADynamicInputItsTypicalImageSize() {
        for (const auto& [name, width] : {std::pair{"set/a/1.png", 40}, {"set/a/2.png", 50}, {"set/b/1.png", 900}})
            saveImage(name, width, 70);
        const Project project{.graph = augmenting({kDynamicSize, kDynamicSize, 3}), .data = {folder_ / "set"}};
        std::vector<std::string> notices;
        const Batch all = openForInference(project).sets.at(0).read(std::vector<int64_t>{0, 1, 2}, notices).batch;
        QCOMPARE(all.inputs.at("x").shape, (Shape{3, 70, 50, 3}));
    }

    void theCommandWritesAnImageAndItsStatistics() {
        saveProject({.graph = augmenting({kDynamicSize, kDynamicSize, 3}), .variants = {{"own", {kMixedBfloat16}}}},
                    folder_ / "model.mantissa");
        const Path photo = saveImage("photo.jpg", 64, 48);
        std::vector<Config> lines = ProgramRun(folder_, {"preview", "model.mantissa", "--data", "photo.jpg", "--out",
                                                         "a.png", "--seed", "7", "--json"})
                                        .lines();
        const Preview preview =
            makePreview(requestFor(augmenting({kDynamicSize, kDynamicSize, 3}), {{}, {photo}}), backends_);
        QCOMPARE(lines.size(), 4U);
        QCOMPARE(lines[2]["layer"], "turn");
        VERIFY_NEAR(lines[2]["psnr"].number(), preview.stages[3]->psnr(), 1e-6);
        QCOMPARE(lines[2]["draws"].as<Value::List>().at(5), preview.stages[3]->frames[5].drawDescription);
        const QImage sheet((folder_ / "a.png").c_str());
        QVERIFY(sheet.width() > 13 * 180 && sheet.height() > 8 * 120);

        folder_.write("broken.png", "not a picture");
        saveProject(smallProject(folder_.path()), folder_ / "plain.mantissa");
        const std::vector<std::pair<QStringList, const char*>> refusals{
            {{"model.mantissa", "--data", "broken.png", "--out", "b.png"}, "broken.png: it is not an image"},
            {{"model.mantissa", "--data", "photo.jpg", "--out", "photo.jpg"}, "would destroy it"},
            {{"model.mantissa", "--data", "generated:spirals", "--out", "b.png"}, "generated:spirals"},
            {{"model.mantissa", "--out", "b.jpg"}, "ends in .png"},
            {{"plain.mantissa", "--out", "b.png"}, "nothing to preview"}};
        for (const auto& [arguments, cause] : refusals) {
            ProgramRun run(folder_, QStringList{"preview"} + arguments);
            QCOMPARE(run.finish(), 2);
            VERIFY_CONTAINS(run.errors, cause);
        }
        QVERIFY(!std::filesystem::exists(folder_ / "b.png"));
    }
};

REGISTER_TEST_CLASS(PreviewTest)
#include "preview_test.moc"
