#include "engine/data/proposal.h"

#include <algorithm>
#include <cmath>

#include "engine/model/catalogue.h"
#include "engine/numerics/number.h"

namespace mantissa {
namespace {

/// Rounds to three significant digits, which is enough for a constant that people will read.
double tidy(double value) {
    return std::isnormal(value) ? parseNumber(fmt::format("{:.3g}", value)) : 0;
}

/// Returns the standard deviation, or 1 if that is too small to divide by.
double spreadOf(const ValueRange& range) {
    return std::isnormal(range.deviation) && range.deviation > 1e-100 ? range.deviation : 1;
}

bool isNearUnit(const ValueRange& range) {
    return range.deviation < 4 && spreadOf(range) > 0.2 && std::abs(range.mean) < 2;
}

Value::List listOf(const Shape& shape) {
    return {shape.begin(), shape.end()};
}

class Proposer {
public:
    explicit Proposer(const DataSurvey& survey) : survey_(survey) {}

    Graph run() && {
        if (isForText(survey_.task)) {
            addTextLayers();
        } else {
            addNumberLayers();
        }
        graph_.outputs = {{last_.node, last_}};
        return std::move(graph_);
    }

    bool convolves() const { return survey_.holdsImages() && survey_.task != DataTask::Reconstruction; }

private:
    void addNumberLayers() {
        Shape sample = survey_.sample;
        if (survey_.task == DataTask::Forecast) sample[0] = kOpenSize;
        last_ = graph_.add({"input", kInputClass, {{"batch_shape", batchShapeOf(sample)}}});
        scaleInputs();
        if (survey_.task == DataTask::Forecast) {
            add("lstm", "LSTM", {{"units", 32}});
        } else if (convolves()) {
            addConvolutions();
        } else {
            addDenseLayers();
        }
        if (survey_.task == DataTask::Classification) {
            add("logits", "Dense", {{"units", std::ssize(survey_.classes)}});
        } else {
            addRegressionHead();
        }
    }

    void addCharacters(const std::string& name, const std::u32string& alphabet) {
        last_ = graph_.add({name, kInputClass, {{"batch_shape", batchShapeOf({kOpenSize})}, {"dtype", "int32"}}});
        add(name + "_embedding", "Embedding", {{"input_dim", std::ssize(alphabet)}, {"output_dim", 32}});
    }

    /// Adds a character-level LSTM. For translation, the decoder starts from the encoder's final states.
    void addTextLayers() {
        constexpr int kUnits = 128;
        const Vocabulary& vocabulary = survey_.vocabulary;
        const bool translates = survey_.task == DataTask::Translation;
        if (translates) {
            addCharacters("sentence", vocabulary.source);
            add("encoder", "LSTM", {{"units", kUnits}, {"return_state", true}});
        }
        addCharacters(translates ? "so_far" : "text", vocabulary.target);
        add(translates ? "decoder" : "lstm", "LSTM", {{"units", kUnits}, {"return_sequences", true}});
        if (translates) graph_.nodes.back().ports[kStatePort] = {{"encoder", 1}, {"encoder", 2}};
        add("logits", "Dense", {{"units", std::ssize(vocabulary.target)}});
    }

    void add(const std::string& name, const char* className, Config config = {}) {
        last_ = graph_.add({name, className, std::move(config)}, {last_});
    }

    void scaleInputs() {
        if (survey_.kind == DataKind::Table) return;  // DataSpec::standardize scales a table.
        const std::vector<ValueRange> ranges =
            survey_.features.empty() ? std::vector{survey_.inputs} : survey_.features;
        if (std::ranges::all_of(ranges, isNearUnit)) return;
        Value::List scales, offsets;
        for (const ValueRange& range : ranges) {
            const double scale = scales.emplace_back(tidy(1 / spreadOf(range))).number();
            offsets.emplace_back(std::round(-range.mean * scale * 100) / 100);
        }
        const bool one = ranges.size() == 1;
        add("rescale", "Rescaling", {{"scale", one ? scales[0] : scales}, {"offset", one ? offsets[0] : offsets}});
    }

    void addConvolutions() {
        constexpr int64_t kSmallestMap = 8, kMostFilters = 128;
        int64_t side = std::min(survey_.sample[0], survey_.sample[1]), filters = 16;
        for (int block = 1; side >= kSmallestMap; ++block, side /= 2, filters = std::min(2 * filters, kMostFilters)) {
            add(fmt::format("conv_{}", block), "Conv2D",
                {{"filters", filters}, {"kernel_size", 3}, {"padding", "same"}, {"use_bias", false}});
            // At Keras's default momentum of 0.99, the moving statistics lag for hundreds of steps.
            add(fmt::format("norm_{}", block), "BatchNormalization", {{"momentum", 0.9}});
            add(fmt::format("relu_{}", block), "ReLU");
            add(fmt::format("pool_{}", block), "MaxPooling2D");
        }
        add("flatten", "Flatten");
        add("dropout", "Dropout", {{"rate", 0.3}});
    }

    void addDenseLayers() {
        if (survey_.sample.size() > 1) add("flatten", "Flatten");
        const int64_t inputs = elementCount(survey_.sample), units = inputs > 64 ? 128 : 64;
        add("dense_1", "Dense", {{"units", units}, {"activation", "relu"}});
        if (survey_.task == DataTask::Reconstruction)
            add("code", "Dense", {{"units", std::clamp<int64_t>(inputs / 2, 1, 32)}});
        add("dense_2", "Dense", {{"units", units}, {"activation", "relu"}});
    }

    /// The network learns values near 1, and a last layer gives them the targets' own units.
    void addRegressionHead() {
        const bool reshapes = survey_.target.size() > 1, rescales = !isNearUnit(survey_.targets);
        add(reshapes || rescales ? "head" : "prediction", "Dense", {{"units", elementCount(survey_.target)}});
        if (reshapes) add(rescales ? "reshape" : "prediction", "Reshape", {{"target_shape", listOf(survey_.target)}});
        if (rescales) add("prediction", "Rescaling", outputScalingFor(survey_));
    }

    const DataSurvey& survey_;
    Graph graph_{"model"};
    Source last_;
};

std::string titleOf(const DataSpec& spec) {
    if (spec.generator) return kGenerators.of(*spec.generator);
    const Path path = std::filesystem::absolute(spec.path).lexically_normal();
    return (path.has_filename() ? path : path.parent_path()).stem().string();
}

}  // namespace

Configured lossFor(const DataSurvey& survey) {
    if (survey.task != DataTask::Classification && !isForText(survey.task)) return {"MeanSquaredError"};
    return {survey.target.empty() ? "SparseCategoricalCrossentropy" : "CategoricalCrossentropy",
            {{"from_logits", true}}};
}

Config outputScalingFor(const DataSurvey& survey) {
    const double spread = spreadOf(survey.targets), step = std::pow(10, std::floor(std::log10(spread)) - 2);
    return {{"scale", tidy(spread)},
            {"offset", parseNumber(fmt::format("{:.12g}", std::round(survey.targets.mean / step) * step))}};
}

double lossWeightFor(const DataSurvey& survey) {
    const bool weighs =
        survey.task != DataTask::Classification && !isForText(survey.task) && !isNearUnit(survey.targets);
    return weighs ? tidy(std::pow(spreadOf(survey.targets), -2)) : 1;
}

Project proposeProject(const DataSurvey& survey) {
    if (!survey.problem.empty()) throw InputError(survey.problem);
    const bool convolves = Proposer(survey).convolves();
    Project project = emptyProject();
    project.title = titleOf(survey.spec);
    project.graph = Proposer(survey).run();
    project.data = survey.spec;
    // A layer's input is cast before it computes, which would lose the digits that rescaling is meant to bring out. So
    // the Rescaling layer runs in float32, unless its inputs are bytes, which 16 bits hold exactly.
    const bool areBytes = survey.inputs.whole && survey.inputs.magnitude() <= 256;
    for (Variant& variant : project.variants) {
        if (project.graph.findLayer("rescale") != nullptr && !areBytes && survey.kind != DataKind::Images)
            variant.policies.overrides["rescale"] = {};
    }
    TrainingConfig& training = project.training;
    training.optimizer.config["learning_rate"] = convolves ? 0.001 : 0.002;
    training.batchSize = survey.trainingRows > 30'000 ? 128 : survey.trainingRows > 10'000 ? 64 : 32;
    const int64_t steps = convolves ? 1000 : 3000,
                  stepsPerEpoch = (survey.trainingRows + training.batchSize - 1) / training.batchSize;
    training.epochs = std::clamp<int64_t>(steps / stepsPerEpoch, 2, convolves ? 30 : 60);
    if (isForText(survey.task)) {
        project.data.padLeft = survey.task == DataTask::Translation;
        training.optimizer.config = {{"learning_rate", 0.005}, {"global_clipnorm", 1}};
        training.batchSize = survey.task == DataTask::Translation ? 64 : 32;
        const int64_t rows =
            survey.trainingRows / (survey.task == DataTask::Translation ? 1 : survey.vocabulary.targetLength);
        training.epochs = std::clamp<int64_t>(1500 / (1 + rows / training.batchSize), 2, 100);
    }
    training.losses = {{project.graph.outputs.front().name, lossFor(survey), lossWeightFor(survey)}};
    return project;
}

void adoptProposal(Project& project, const DataSurvey& survey) {
    const Project proposal = proposeProject(survey);
    if (project.graph.nodes.empty()) project.training = proposal.training;
    if (project.title.empty()) project.title = proposal.title;
    project.graph = proposal.graph;
    project.training.losses = proposal.training.losses;
    project.data = proposal.data;
    project.dropAllWeights();
    project.offsets.clear();
    for (Variant& variant : project.variants) {
        std::erase_if(variant.policies.overrides,
                      [&](const auto& entry) { return project.graph.findLayer(entry.first) == nullptr; });
        for (const auto& [layer, policy] : proposal.variants.front().policies.overrides)
            variant.policies.overrides[layer] = policy;
    }
}

Project emptyProject() {
    return {.graph = {"model"},
            .training = {.epochs = 10},
            .variants = {{"bfloat16", {kMixedBfloat16}}, {"float16", {kMixedFloat16}}}};
}

}  // namespace mantissa
