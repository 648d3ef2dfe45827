#include "engine/io/keras/export/variant_code.h"

#include "engine/io/json.h"
#include "engine/io/keras/export/graph_writer.h"
#include "engine/io/keras/export/operations.h"
#include "engine/io/unicode.h"

namespace mantissa {
namespace {

/// JSON's strings and numbers are Python's too.
std::string literal(const Value& value) {
    std::string written = writeJson(value);
    written.pop_back();
    return written;
}

std::string comment(const std::string& given) {
    std::string words = utf8(charactersOf(given));  // A title may come from a file's name, which can be any bytes.
    std::ranges::replace_if(words, [](unsigned char letter) { return letter < ' '; }, ' ');
    return "# " + words + '\n';
}

/// A variant in the policies that both frameworks have.
struct Common {
    Policy global;
    /// The layers that differ, in the model's order.
    std::vector<std::pair<const Layer*, Policy>> layers{};
    LossScaleMode scaling;
    ExportNotes notes{};
};

Common commonOf(const Project& project, const Variant& variant, const char* framework) {
    const Policies& policies = variant.policies;
    const LoweredModel model = lowerSound(project.graph, policies);
    Common common{
        nearestCommonPolicy(policies.global), {}, LossScaler(variant.lossScale, hasNarrowRange(model.policies)).mode()};
    const auto noteFor = [&](const Policy& policy) {
        return fmt::format("{} has no equivalent of {}, so {} stands in for it.", framework, policy.name(),
                           nearestCommonPolicy(policy).name());
    };
    if (common.global != policies.global) common.notes[noteFor(policies.global)];
    for (const Layer& layer : project.graph.layers) {
        if (!model.policies.contains(layer.name)) continue;
        const Policy& own = model.policies.at(layer.name);
        const Policy nearest = nearestCommonPolicy(own);
        if (policies.overrides.contains(layer.name) && policies.of(layer.name).infers &&
            !isOnlyAnOperation(layerSpec(layer.className))) {
            common
                .notes[fmt::format(
                    "{} has no equivalent of _infer, so the policy that it comes to here stands in for it.", framework)]
                .push_back(layer.name);
        } else if (nearest != own && own != policies.global) {
            common.notes[noteFor(own)].push_back(layer.name);
        }
        if (nearest != common.global && !isOnlyAnOperation(layerSpec(layer.className)))
            common.layers.emplace_back(&layer, nearest);
    }
    if (policies.update != UpdateMode::Nearest)
        common.notes[fmt::format("{} has no equivalent of {} updates: it rounds each to the nearest.", framework,
                                 kUpdateModes.of(policies.update))];
    const LossScaleSettings &scaling = variant.lossScale, usual;
    if (common.scaling == LossScaleMode::Dynamic &&
        (scaling.minimum != usual.minimum || scaling.maximum != usual.maximum))
        common.notes[fmt::format("{} has no equivalent of the loss scale's minimum and maximum.", framework)];
    return common;
}

std::string kerasCode(const Project& project, const LossScaleSettings& scaling, Common& common) {
    std::string code =
        fmt::format("import keras\n\nkeras.mixed_precision.set_global_policy({})  # Before any layer is made.\n",
                    literal(common.global.name()));
    if (!common.layers.empty()) {
        const std::map<std::string, std::string> names = exportedNames(project.graph);
        code += "layer_policies = {  # Make each of these with dtype=layer_policies[name].\n";
        for (const auto& [layer, policy] : common.layers)
            code += fmt::format("    {}: {},\n", literal(names.at(layer->name)), literal(policy.name()));
        code += "}\n";
    }
    code += "\n\ndef compile_model(model, optimizer, **settings):\n";
    if (common.scaling == LossScaleMode::Dynamic) {
        code += fmt::format(
            "    optimizer = keras.mixed_precision.LossScaleOptimizer(optimizer, initial_scale={}, "
            "dynamic_growth_steps={})\n",
            literal(scaling.initial), scaling.growthInterval);
        if (scaling.growthFactor != 2 || scaling.backoffFactor != 0.5)
            common.notes["Keras has no equivalent of growth_factor and backoff_factor: its scale doubles and halves."];
    }
    if (common.scaling == LossScaleMode::Fixed)
        code += fmt::format("    optimizer.loss_scale_factor = {}\n", literal(scaling.initial));
    return code + "    model.compile(optimizer=optimizer, auto_scale_loss=False, **settings)\n";
}

std::string torchDtype(Format format) {
    return "torch." + format.name();
}

constexpr const char* kTorchPolicy = R"(

def set_policy(module, variable, compute):
    forward = module.to(variable).forward

    def under_policy(*inputs, **named):
        inputs = [x.to(compute) if torch.is_tensor(x) and x.is_floating_point() else x for x in inputs]
        with torch.autocast(device, dtype=compute) if variable != compute else torch.autocast(device, enabled=False):
            return forward(*inputs, **named)

    module.forward = under_policy
)";

std::string torchCode(const LossScaleSettings& scaling, Common& common) {
    const Policy& global = common.global;
    const bool isMixed = global.variable != global.compute, scales = common.scaling != LossScaleMode::Off;
    std::string code = "import torch\n\ndevice = \"cuda\" if torch.cuda.is_available() else \"cpu\"\n";
    if (common.scaling == LossScaleMode::Dynamic) {
        code += fmt::format(
            "scaler = torch.amp.GradScaler(device, init_scale={}, growth_interval={}, growth_factor={}, "
            "backoff_factor={})\n",
            literal(scaling.initial), scaling.growthInterval, literal(scaling.growthFactor),
            literal(scaling.backoffFactor));
    } else if (scales) {
        code += fmt::format("scaler = torch.amp.GradScaler(device, init_scale={})\n", literal(scaling.initial));
    }
    if (!common.layers.empty()) code += kTorchPolicy;
    code += fmt::format("\n\ndef apply_policies(model):  # Before the optimizer is made.\n    model.to(device, {})\n",
                        torchDtype(global.variable));
    bool hasHalfWeights = global.variable == kFloat16, autocasts = isMixed;
    for (const auto& [layer, policy] : common.layers) {
        std::string path = layer->name;
        std::ranges::replace(path, '/', '.');
        code += fmt::format("    set_policy(model.get_submodule({}), {}, {})\n", literal(path),
                            torchDtype(policy.variable), torchDtype(policy.compute));
        hasHalfWeights = hasHalfWeights || policy.variable == kFloat16;
        autocasts = autocasts || policy.variable != policy.compute;
    }
    if (autocasts)
        common.notes
            ["Autocast chooses a format for each operation and not for each layer, so some run in float32 there."];
    if (scales && hasHalfWeights)
        common
            .notes["PyTorch has no equivalent of loss scaling on float16 weights: GradScaler refuses their gradients."];
    code += "\n\ndef train_step(model, optimizer, loss_function, x, y):\n    optimizer.zero_grad()\n";
    code += isMixed ? fmt::format("    with torch.autocast(device, dtype={}):\n        output = model(x)\n",
                                  torchDtype(global.compute))
                    : fmt::format("    output = model(x.to({}) if x.is_floating_point() else x)\n",
                                  torchDtype(global.compute));
    code += global.compute == kFloat64 ? "    loss = loss_function(output, y)\n"
                                       : "    loss = loss_function(output.float(), y)\n";
    if (!scales) return code + "    loss.backward()\n    optimizer.step()\n    return loss\n";
    return fmt::format(
        "{}    scaler.scale(loss).backward()\n    scaler.step(optimizer)\n    scaler.update({})\n    return loss\n",
        code, common.scaling == LossScaleMode::Fixed ? literal(scaling.initial) : "");
}

}  // namespace

std::string variantCode(const Project& project, const Variant& variant, Framework framework) {
    const bool isKeras = framework == Framework::Keras;
    Common common = commonOf(project, variant, isKeras ? "Keras" : "PyTorch");
    const std::string code =
        isKeras ? kerasCode(project, variant.lossScale, common) : torchCode(variant.lossScale, common);
    std::string heading = comment(
        fmt::format("{} under {}.", project.title.empty() ? "The model" : project.title, variant.policies.describe()));
    for (const std::string& sentence : sentencesOf(common.notes)) heading += comment(sentence);
    // Python takes "coding: NAME" in a comment on the first two lines for the file's encoding. The first such counts.
    if (heading.find("coding:") != std::string::npos || heading.find("coding=") != std::string::npos)
        heading.insert(0, comment("coding: utf-8"));
    return heading + code;
}

}  // namespace mantissa
