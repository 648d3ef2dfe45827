#include "engine/data/starter_model.h"

#include <algorithm>
#include <cmath>

#include "engine/model/catalogue.h"
#include "engine/numerics/number_representation.h"

namespace mantissa {
namespace {

/// Rounds to three significant digits, which is enough for a constant that people will read.
double roundToThreeDigits(double value) {
    return std::isnormal(value) ? parseNumber(fmt::format("{:.3g}", value)) : 0;
}

/// Returns the standard deviation, or 1 if that is too small to divide by.
double safeDeviation(const ValueRange& range) {
    return std::isnormal(range.deviation) && range.deviation > 1e-100 ? range.deviation : 1;
}

bool isNearUnit(const ValueRange& range) {
    return range.deviation < 4 && safeDeviation(range) > 0.2 && std::abs(range.mean) < 2;
}

Value::List listOf(const Shape& shape) {
    return {shape.begin(), shape.end()};
}

class StarterModelBuilder {
public:
    explicit StarterModelBuilder(const DataSummary& summary) : summary_(summary) {}

    Graph run() && {
        if (isForText(summary_.task)) {
            addTextLayers();
        } else {
            addNumberLayers();
        }
        graph_.outputs = {{last_.node, last_}};
        return std::move(graph_);
    }

    bool isConvolutional() const { return summary_.holdsImages() && summary_.task != DataTask::Reconstruction; }

private:
    void addNumberLayers() {
        Shape sample = summary_.sample;
        if (summary_.task == DataTask::Forecast) sample[0] = kDynamicSize;
        last_ = graph_.add({"input", kInputClass, {{"batch_shape", batchShapeOf(sample)}}});
        scaleInputs();
        if (summary_.task == DataTask::Forecast) {
            add("lstm", "LSTM", {{"units", 32}});
        } else if (isConvolutional()) {
            addConvolutions();
        } else {
            addDenseLayers();
        }
        if (summary_.task == DataTask::Classification) {
            add("logits", "Dense", {{"units", std::ssize(summary_.classes)}});
        } else {
            addRegressionHead();
        }
    }

    void addCharacterInput(const std::string& name, const std::u32string& characters) {
        last_ = graph_.add({name, kInputClass, {{"batch_shape", batchShapeOf({kDynamicSize})}, {"dtype", "int32"}}});
        add(name + "_embedding", "Embedding", {{"input_dim", std::ssize(characters)}, {"output_dim", 32}});
    }

    /// Adds a character-level LSTM. For translation, the decoder starts from the encoder's final states.
    void addTextLayers() {
        constexpr int kUnits = 128;
        const Vocabulary& vocabulary = summary_.vocabulary;
        const bool translates = summary_.task == DataTask::Translation;
        if (translates) {
            addCharacterInput("sentence", vocabulary.source);
            add("encoder", "LSTM", {{"units", kUnits}, {"return_state", true}});
        }
        addCharacterInput(translates ? "so_far" : "text", vocabulary.target);
        add(translates ? "decoder" : "lstm", "LSTM", {{"units", kUnits}, {"return_sequences", true}});
        if (translates) graph_.nodes.back().ports[kStatePort] = {{"encoder", 1}, {"encoder", 2}};
        add("logits", "Dense", {{"units", std::ssize(vocabulary.target)}});
    }

    void add(const std::string& name, const char* className, Config config = {}) {
        last_ = graph_.add({name, className, std::move(config)}, {last_});
    }

    void scaleInputs() {
        if (summary_.kind == DataKind::Table) return;  // DataSpec::standardize scales a table.
        const std::vector<ValueRange> ranges =
            summary_.features.empty() ? std::vector{summary_.inputs} : summary_.features;
        if (std::ranges::all_of(ranges, isNearUnit)) return;
        Value::List scales, offsets;
        for (const ValueRange& range : ranges) {
            const double scale = scales.emplace_back(roundToThreeDigits(1 / safeDeviation(range))).number();
            offsets.emplace_back(std::round(-range.mean * scale * 100) / 100);
        }
        const bool one = ranges.size() == 1;
        add("rescale", "Rescaling", {{"scale", one ? scales[0] : scales}, {"offset", one ? offsets[0] : offsets}});
    }

    void addConvolutions() {
        constexpr int64_t kMinFeatureMapSide = 8, kMaxFilters = 128;
        int64_t side = std::min(summary_.sample[0], summary_.sample[1]), filters = 16;
        for (int block = 1; side >= kMinFeatureMapSide;
             ++block, side /= 2, filters = std::min(2 * filters, kMaxFilters)) {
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
        if (summary_.sample.size() > 1) add("flatten", "Flatten");
        const int64_t inputs = elementCount(summary_.sample), units = inputs > 64 ? 128 : 64;
        add("dense_1", "Dense", {{"units", units}, {"activation", "relu"}});
        if (summary_.task == DataTask::Reconstruction)
            add("code", "Dense", {{"units", std::clamp<int64_t>(inputs / 2, 1, 32)}});
        add("dense_2", "Dense", {{"units", units}, {"activation", "relu"}});
    }

    /// The network learns values near 1, and a last layer gives them the targets' own units.
    void addRegressionHead() {
        const bool reshapes = summary_.target.size() > 1, rescales = !isNearUnit(summary_.targets);
        add(reshapes || rescales ? "head" : "prediction", "Dense", {{"units", elementCount(summary_.target)}});
        if (reshapes) add(rescales ? "reshape" : "prediction", "Reshape", {{"target_shape", listOf(summary_.target)}});
        if (rescales) add("prediction", "Rescaling", suggestedOutputRescaling(summary_));
    }

    const DataSummary& summary_;
    Graph graph_{"model"};
    Source last_;
};

std::string titleOf(const DataSpec& spec) {
    if (spec.generator) return kGenerators.of(*spec.generator);
    const Path path = std::filesystem::absolute(spec.path).lexically_normal();
    return (path.has_filename() ? path : path.parent_path()).stem().string();
}

}  // namespace

ClassConfig suggestedLoss(const DataSummary& summary) {
    if (summary.task != DataTask::Classification && !isForText(summary.task)) return {"MeanSquaredError"};
    return {summary.target.empty() ? "SparseCategoricalCrossentropy" : "CategoricalCrossentropy",
            {{"from_logits", true}}};
}

Config suggestedOutputRescaling(const DataSummary& summary) {
    const double deviation = safeDeviation(summary.targets), step = std::pow(10, std::floor(std::log10(deviation)) - 2);
    return {{"scale", roundToThreeDigits(deviation)},
            {"offset", parseNumber(fmt::format("{:.12g}", std::round(summary.targets.mean / step) * step))}};
}

double suggestedLossWeight(const DataSummary& summary) {
    const bool isWeighted =
        summary.task != DataTask::Classification && !isForText(summary.task) && !isNearUnit(summary.targets);
    return isWeighted ? roundToThreeDigits(std::pow(safeDeviation(summary.targets), -2)) : 1;
}

Project makeStarterProject(const DataSummary& summary) {
    if (!summary.problem.empty()) throw InputError(summary.problem);
    const bool isConvolutional = StarterModelBuilder(summary).isConvolutional();
    Project project = emptyProject();
    project.title = titleOf(summary.spec);
    project.graph = StarterModelBuilder(summary).run();
    project.data = summary.spec;
    // A layer's input is cast before it computes, which would lose the digits that rescaling is meant to bring out. So
    // the Rescaling layer runs in float32, unless its inputs are bytes, which 16 bits hold exactly.
    const bool areBytes = summary.inputs.allIntegers && summary.inputs.magnitude() <= 256;
    for (Variant& variant : project.variants) {
        if (project.graph.findLayer("rescale") != nullptr && !areBytes && summary.kind != DataKind::Images)
            variant.policies.overrides["rescale"] = {};
    }
    TrainingConfig& training = project.training;
    training.optimizer.config["learning_rate"] = isConvolutional ? 0.001 : 0.002;
    training.batchSize = summary.trainingRows > 30'000 ? 128 : summary.trainingRows > 10'000 ? 64 : 32;
    const int64_t steps = isConvolutional ? 1000 : 3000,
                  stepsPerEpoch = (summary.trainingRows + training.batchSize - 1) / training.batchSize;
    training.epochs = std::clamp<int64_t>(steps / stepsPerEpoch, 2, isConvolutional ? 30 : 60);
    if (isForText(summary.task)) {
        project.data.padLeft = summary.task == DataTask::Translation;
        training.optimizer.config = {{"learning_rate", 0.005}, {"global_clipnorm", 1}};
        training.batchSize = summary.task == DataTask::Translation ? 64 : 32;
        const int64_t rows =
            summary.trainingRows / (summary.task == DataTask::Translation ? 1 : summary.vocabulary.targetLength);
        training.epochs = std::clamp<int64_t>(1500 / (1 + rows / training.batchSize), 2, 100);
    }
    training.losses = {{project.graph.outputs.front().name, suggestedLoss(summary), suggestedLossWeight(summary)}};
    return project;
}

void applyStarterModel(Project& project, const DataSummary& summary) {
    const Project starter = makeStarterProject(summary);
    if (project.graph.nodes.empty()) project.training = starter.training;
    if (project.title.empty()) project.title = starter.title;
    project.graph = starter.graph;
    project.training.losses = starter.training.losses;
    project.data = starter.data;
    project.dropAllWeights();
    project.tokenizer.reset();
    project.offsets.clear();
    for (Variant& variant : project.variants) {
        std::erase_if(variant.policies.overrides,
                      [&](const auto& entry) { return project.graph.findLayer(entry.first) == nullptr; });
        for (const auto& [layer, policy] : starter.variants.front().policies.overrides)
            variant.policies.overrides[layer] = policy;
    }
}

Project emptyProject() {
    return {.graph = {"model"},
            .training = {.epochs = 10},
            .variants = {{"bfloat16", {.global = kMixedBfloat16, .framework = Framework::Keras}},
                         {"float16", {.global = kMixedFloat16, .framework = Framework::Keras}}}};
}

}  // namespace mantissa
