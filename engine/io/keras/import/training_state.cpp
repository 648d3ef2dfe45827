#include "engine/io/keras/import/training_state.h"

#include <algorithm>

#include "engine/io/keras/import/compile_config.h"
#include "engine/io/keras/optimizer_variables.h"
#include "engine/numerics/rounding.h"
#include "engine/project/proposed_losses.h"

namespace mantissa {
namespace {

/// Sets the batch size to the one that an input's batch_shape fixes, if any does.
void useDeclaredBatchSize(Project& project) {
    for (const Layer& layer : project.graph.layers) {
        const auto shape = layer.config.find("batch_shape");
        if (shape == layer.config.end() || !shape->second.is<Value::List>() || shape->second.as<Value::List>().empty())
            continue;
        const Value& rows = shape->second.as<Value::List>().front();
        if (rows.is<int64_t>()) project.training.batchSize = std::clamp<int64_t>(rows.as<int64_t>(), 1, kMaxCount);
    }
}

/// Returns the saved optimizer.variables, in order.
std::vector<const Array*> savedOptimizerVariables(const KerasFile& saved) {
    std::vector<const Array*> list;
    for (const std::string& path : legacyWeightPaths(saved.arrays, "/optimizer_weights"))
        list.push_back(&saved.arrays.array(path));
    while (saved.isArchive && saved.arrays.arrays.contains(fmt::format("/optimizer/vars/{}", list.size())))
        list.push_back(&saved.arrays.array(fmt::format("/optimizer/vars/{}", list.size())));
    return list;
}

/// Makes the loss scale mode match how the model was trained. Keras adds a LossScaleOptimizer according to the model's
/// policy and not its layers', unless auto_scale_loss is off. So only the optimizer's saved state shows
/// whether the loss was scaled.
void matchSavedLossScaling(bool wasScaled, bool scalesByDefault, Project& project) {
    LossScaleMode& mode = project.variants.front().lossScale.mode;
    if (mode != LossScaleMode::Auto || wasScaled == scalesByDefault) return;
    mode = wasScaled ? LossScaleMode::Dynamic : LossScaleMode::Off;
    if (!wasScaled)
        project.notes.emplace_back(
            "It was compiled without loss scaling, so that stays off. Turn it on in the variant, or with --loss-scale "
            "auto.");
}

}  // namespace

void readTraining(const KerasFile& saved, const LoweredModel& lowered, Project& project) {
    TrainingConfig& training = project.training;
    useDeclaredBatchSize(project);
    // A stateful layer hands each row's state to the same row of the next batch.
    if (!lowered.carried.empty()) training.shuffle = false;
    readCompileConfig(JsonCursor(saved.compiled, "compile_config"), project.graph, lowered.scalesByDefault, training,
                      project.variants.front().lossScale);
    if (!training.losses.empty()) return;
    training.losses = proposeLosses(project.graph, lowered);
    project.notes.push_back(describeProposal(training.losses));
}

void readOptimizer(const KerasFile& saved, const std::vector<SavedVariable>& variables, bool scalesByDefault,
                   Project& project) {
    const JsonCursor compiled(saved.compiled), optimizer = innerOptimizer(compiled);
    if (!optimizer) return;
    const std::vector<const Array*> list = savedOptimizerVariables(saved);
    OptimizerListSpec listSpec{
        project.training.optimizer, {}, saved.version, startsWithLossScaler(list), isLegacyOptimizer(optimizer)};
    for (const SavedVariable& variable : variables) {
        if (variable.trainable && project.weights->contains(variable.name))
            listSpec.variables.emplace_back(variable.name, project.weights->at(variable.name).shape);
    }
    const bool wasScaled = listSpec.scalesLoss || optimizer.path().ends_with("inner_optimizer") ||
                           saved.arrays.arrays.contains("/optimizer/inner_optimizer/vars/0");
    // Keras 3 saves the wrapper's variables even before it has trained.
    if (!saved.version.isKeras2() && !list.empty()) matchSavedLossScaling(wasScaled, scalesByDefault, project);
    const auto error = whyRefused([&] {
        std::optional<OptimizerState> state = readOptimizerState(listSpec, list);
        const double initialScale = project.variants.front().lossScale.initial;
        if (!state || (state->iterations == 0 && (!state->scaler || state->scaler->scale == initialScale))) return;
        const std::optional<double> rate = savedLearningRate(listSpec, list);
        if (rate &&
            roundTo(*rate, kFloat32) != roundTo(optimizerSettings(listSpec.optimizer).real("learning_rate"), kFloat32))
            project.training.optimizer.config["learning_rate"] = *rate;
        matchSavedLossScaling(wasScaled, scalesByDefault, project);
        project.optimizerState = std::make_shared<const OptimizerState>(std::move(*state));
    });
    if (error) project.notes.push_back("The optimizer starts afresh, since its saved state cannot be used: " + *error);
}

}  // namespace mantissa
