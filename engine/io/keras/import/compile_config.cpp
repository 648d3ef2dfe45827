#include "engine/io/keras/import/compile_config.h"

#include "engine/project/project.h"

namespace mantissa {
namespace {

/// Reads an optimizer or a loss, which is saved either as a name or as a class with a config.
ClassConfig readNameOrObject(const JsonCursor& json) {
    if (json.value().is<std::string>()) return {json.string()};
    const std::string className = json["class_name"].string();
    // Some releases of Keras 2 save their own optimizers as "Custom>Adam".
    ClassConfig read{className.starts_with("Custom>") && json["config"]["jit_compile"]
                         ? className.substr(className.find('>') + 1)
                         : className,
                     json["config"].config()};
    if (const JsonCursor function = json["config"]["fn"]; function && sameName(function.string(), className))
        read.config.erase("fn");
    return read;
}

/// Reads an optimizer, and converts the legacy settings "lr" and "decay".
ClassConfig readOptimizerConfig(const JsonCursor& json) {
    ClassConfig optimizer = readNameOrObject(json);
    Config& config = optimizer.config;
    for (const char* key : {"jit_compile", "is_legacy_optimizer", "loss_scale_factor"}) config.erase(key);
    if (auto rate = config.extract("lr")) config["learning_rate"] = rate.mapped();
    if (!config.contains("decay")) return optimizer;
    if (config["decay"] != Value(0)) {
        if (!config["learning_rate"].isNumber()) return optimizer;
        config["learning_rate"] = ClassConfig{
            "InverseTimeDecay",
            {{"initial_learning_rate", config["learning_rate"]},
             {"decay_steps", 1},
             {"decay_rate",
              config["decay"]}}}.asValue();
    }
    config.erase("decay");
    return optimizer;
}

/// Returns the optimizer's entry, with any LossScaleOptimizer around it. An HDF5 file calls it "optimizer_config".
JsonCursor outerOptimizer(const JsonCursor& compiled) {
    return compiled["optimizer_config"] ? compiled["optimizer_config"] : compiled["optimizer"];
}

bool scalesLoss(const JsonCursor& optimizer) {
    return optimizer && readNameOrObject(optimizer).className.starts_with("LossScaleOptimizer");
}

/// Returns one output's loss or loss weight. Keras takes one value for all outputs, a list in their order, or a dict by
/// their names.
JsonCursor forOutput(const JsonCursor& json, const Graph& graph, size_t output) {
    if (json.value().is<Value::List>()) {
        const std::vector<JsonCursor> items = json.items();
        if (items.size() != graph.outputs.size()) json.refuseAsNot(fmt::format("a list of {}", graph.outputs.size()));
        return items[output];
    }
    const bool byName = json.value().is<Config>() && !json["class_name"];
    return byName ? json[graph.outputs[output].name] : json;
}

}  // namespace

JsonCursor innerOptimizer(const JsonCursor& compiled) {
    const JsonCursor optimizer = outerOptimizer(compiled);
    return scalesLoss(optimizer) ? optimizer["config"]["inner_optimizer"] : optimizer;
}

bool isLegacyOptimizer(const JsonCursor& optimizer) {
    return optimizer.value().is<Config>() && optimizer["config"]["decay"];
}

void readCompileConfig(const JsonCursor& compiled, const Graph& graph, bool narrowRange, TrainingConfig& training,
                       LossScaleSettings& lossScale) {
    const JsonCursor optimizer = innerOptimizer(compiled);
    if (scalesLoss(outerOptimizer(compiled))) {
        const JsonCursor wrapper = outerOptimizer(compiled)["config"];
        // Under float16 Keras adds the wrapper by itself, so only under other policies was it the user's choice.
        if (!narrowRange) lossScale.mode = LossScaleMode::Dynamic;
        if (wrapper["initial_scale"])
            lossScale.initial = wrapper["initial_scale"].number(lossScale.minimum, lossScale.maximum);
        if (wrapper["dynamic_growth_steps"])
            lossScale.growthInterval = wrapper["dynamic_growth_steps"].integer(1, kMaxCount);
        if (wrapper["dynamic"] && !wrapper["dynamic"].flag()) lossScale.mode = LossScaleMode::Fixed;
    }
    if (optimizer) training.optimizer = readOptimizerConfig(optimizer);
    if (optimizer.value().is<Config>() && optimizer["config"]["loss_scale_factor"]) {
        lossScale.mode = LossScaleMode::Fixed;
        lossScale.initial = optimizer["config"]["loss_scale_factor"].number(lossScale.minimum, lossScale.maximum);
    }

    for (size_t i = 0; i < graph.outputs.size(); ++i) {
        const JsonCursor loss = forOutput(compiled["loss"], graph, i),
                         weight = forOutput(compiled["loss_weights"], graph, i);
        if (loss)
            training.losses.push_back({graph.outputs[i].name, readNameOrObject(loss), weight ? weight.number() : 1});
    }
}

}  // namespace mantissa
