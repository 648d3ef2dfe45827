#include "engine/io/keras/export/compile_config.h"

#include "engine/io/keras/export/functional_config.h"
#include "engine/io/keras/export/layer_config.h"
#include "engine/model/frameworks/framework_rules.h"
#include "engine/training/learning_rate.h"

namespace mantissa {
namespace {

/// Writes a linear warm-up to a constant rate as a PolynomialDecay that rises. In Keras, that counts batches.
void addWarmUp(const TrainingConfig& training, Config& settings, ConversionNotes& notes) {
    if (training.warmupSteps == 0) return;
    const Value rate = optimizerSettings(training.optimizer).value("learning_rate");
    if (!rate.isNumber()) {
        notes["Keras cannot put training.warmup_steps before a schedule, so the schedule begins at once."];
    } else if (training.warmupSteps > 1) {
        const int64_t batches = training.warmupSteps * optimizerRule(training.optimizer).batchesPerUpdate;
        settings["learning_rate"] = ClassConfig{
            "PolynomialDecay",
            {{"initial_learning_rate", rate.number() / static_cast<double>(batches)},
             {"decay_steps", batches - 1},
             {"end_learning_rate",
              rate}}}.asValue();
    }
}

Value lossObject(const ClassConfig& loss) {
    const LossSpec& spec = findClass(lossClasses(), "loss", loss.className);
    const LossFunction function = lossFunction(loss);
    Config settings = typedSettings(spec.fields, loss.config);
    // Earlier releases of Keras 3 refuse some settings even at their defaults, so those are left out.
    if (function.reduction == Reduction::Mean) settings.erase("reduction");
    if (function.isSparse() && function.labelSmoothing == 0) settings.erase("label_smoothing");
    if (!function.measuresOverlap() && function.axes == std::vector<int64_t>{-1}) settings.erase("axis");
    settings.erase("dtype");
    if (function.format != kFloat32)
        settings["dtype"] = nearestCommonPolicy({function.format, function.format}).compute.name();
    return kerasObject("keras.losses", {spec.className, settings});
}

}  // namespace

ExportedOptimizer exportOptimizer(const TrainingConfig& training, const Variant& variant, bool scalesByDefault,
                                  ConversionNotes& notes) {
    const OptimizerSpec& spec = findClass(optimizerClasses(), "optimizer", training.optimizer.className);
    const OptimizerRule rule = optimizerRule(training.optimizer);
    Config settings = training.optimizer.config;
    addWarmUp(training, settings, notes);
    settings = typedSettings(spec.fields, settings);
    std::erase_if(settings, [](const auto& entry) {
        return entry.first.find("clip") != std::string::npos && entry.second == Value(0);
    });
    settings.erase(kDecayExclusionsKey);
    if (!optimizerExclusions(training.optimizer).fromWeightDecay.empty()) {
        notes
            ["A Keras file cannot hold exclude_from_weight_decay, so every weight decays there. To leave some out, "
             "compile the model again with the code from --code keras."];
    }
    if (rule.batchesPerUpdate == 1) settings.erase("gradient_accumulation_steps");
    if (rule.batchesPerUpdate > 1 && !optimizerSettings(training.optimizer).value("learning_rate").isNumber() &&
        !rulesOf(variant.policies.framework).updates.schedulesCountBatches)
        notes["Under gradient accumulation, Keras's schedules count batches and not updates, so they run faster."];
    if (!training.rateChanges.empty())
        notes["Keras's optimizers have no training.rate_changes. Use a LearningRateScheduler callback."];
    if (variant.policies.update != UpdateMode::Nearest)
        notes[fmt::format("Keras has no {} updates: it rounds each to the nearest.",
                          kUpdateModes.of(variant.policies.update))];

    const LossScaleSettings& scaling = variant.lossScale;
    const LossScaleMode mode = LossScaler(scaling, scalesByDefault).mode();
    if (mode == LossScaleMode::Fixed) settings["loss_scale_factor"] = scaling.initial;
    if (mode != LossScaleMode::Dynamic) return {{spec.className, settings}};
    if (scaling != LossScaleSettings{scaling.mode, scaling.initial, scaling.growthInterval})
        notes["Keras's loss scale always doubles and halves, and has no minimum, maximum or limit on skips."];
    return {{spec.className, settings},
            Config{{"initial_scale", scaling.initial}, {"dynamic_growth_steps", scaling.growthInterval}}};
}

Config exportCompileConfig(const ExportedOptimizer& optimizer, const TrainingConfig& training, const Graph& graph,
                           ConversionNotes& notes) {
    Value written = kerasObject("keras.optimizers", optimizer.inner);
    if (optimizer.scaler) {
        Config settings = *optimizer.scaler;
        settings["inner_optimizer"] = written;
        written = kerasObject("keras.optimizers", {"LossScaleOptimizer", settings});
    }
    Value::List losses(graph.outputs.size()), weights(graph.outputs.size(), 1.0);
    for (const auto& [output, loss, weight] : training.losses) {
        const size_t index = std::ranges::find(graph.outputs, output, &Output::name) - graph.outputs.begin();
        if (index == losses.size()) refuse("the loss on '{}': the model has no such output.", output);
        if (!losses[index].isNull()) {
            notes["Keras takes one loss for each output, so only the first is kept."].push_back(output);
            continue;
        }
        losses[index] = lossObject(loss);
        weights[index] = weight;
    }
    if (training.earlyStopping) notes["A Keras file holds no training.early_stopping. Use an EarlyStopping callback."];
    const bool isWeighted = std::ranges::count(weights, Value(1)) != std::ssize(weights);
    // Otherwise the global policy of the process that loads the file would decide whether the loss is scaled.
    Config compiled{{"optimizer", written}, {"loss", losses}, {"auto_scale_loss", false}};
    if (isWeighted) compiled["loss_weights"] = weights;
    if (!isWeighted && losses.size() == 1) compiled["loss"] = losses[0];
    return compiled;
}

}  // namespace mantissa
