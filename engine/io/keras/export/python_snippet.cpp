#include "engine/io/keras/export/python_snippet.h"

#include "engine/io/json.h"
#include "engine/io/keras/conversion_notes.h"
#include "engine/io/keras/export/float8_policy.h"
#include "engine/io/keras/export/layer_config.h"
#include "engine/io/keras/export/layer_names.h"
#include "engine/io/keras/export/resolved_policies.h"
#include "engine/io/unicode.h"
#include "engine/model/catalogue.h"
#include "engine/project/framework_notes.h"

namespace mantissa {
namespace {

/// Returns a string or a number as a Python literal, which is the same as in JSON.
std::string pythonLiteral(const Value& value) {
    std::string written = writeJson(value);
    written.pop_back();
    return written;
}

std::string pythonComment(const std::string& given) {
    std::string message = utf8(charactersOf(given));  // A title may come from a file's name, which can be any bytes.
    std::ranges::replace_if(message, [](unsigned char letter) { return letter < ' '; }, ' ');
    return "# " + message + '\n';
}

/// A variant, approximated by the policies that Keras and PyTorch both have.
struct PortableVariant {
    Policy global;
    /// The layers whose policy differs from the global one, in the model's order.
    std::vector<std::pair<const Layer*, Policy>> layers{};
    LossScaleMode scaling;
    ConversionNotes notes{};
    std::string float8Code{};
};

/// Adds a note for each operation that casts an input here. In a script it computes in the format that it is given.
void noteCastsOfOperations(const Graph& graph, const LoweredModel& model, ConversionNotes& notes) {
    for (const Node& node : graph.nodes) {
        const std::string& className = graph.findLayer(node.layer)->className;
        if (!hasTrait(className, LayerTrait::KerasOperationOnly) || layerSpec(className).computesMask()) continue;
        const Format compute = model.policies.at(node.layer).compute;
        const auto isCast = [&](const Source& source) {
            const auto producer = static_cast<size_t>(graph.findNode(source.node) - graph.nodes.data());
            const TensorType given = model.program.type(model.results[producer][source.output].tensor);
            return given.isReal() && given.format != compute;
        };
        if (std::ranges::none_of(node.ports.at(kMainPort), isCast)) continue;
        notes[fmt::format("An operation has no policy, so cast its inputs to {} yourself.",
                          nearestCommonPolicy({compute, compute}).compute.name())]
            .push_back(node.layer);
    }
}

PortableVariant toPortable(const Project& project, const Variant& variant, const char* framework, bool hasFloat8) {
    const Policies& policies = variant.policies;
    ConversionNotes notes;
    const LoweredModel model =
        hasFloat8 ? lowerWithKerasFloat8(project.graph, policies, notes) : lowerChecked(project.graph, policies);
    PortableVariant portable{
        nearestCommonPolicy(policies.global), {}, LossScaler(variant.lossScale, model.scalesByDefault).mode(), notes};
    if (hasFloat8) portable.float8Code = float8Code(project.graph, model, portable.notes);
    const auto closest = hasFloat8 ? nearestKerasPolicy : nearestCommonPolicy;
    const auto noteFor = [&](const Policy& policy) {
        return fmt::format("{} has no equivalent of {}, so {} stands in for it.", framework, policy.name(),
                           closest(policy).name());
    };
    if (closest(policies.global) != policies.global && !policies.global.infers)
        portable.notes[noteFor(policies.global)];
    for (const Layer& layer : project.graph.layers) {
        if (!model.policies.contains(layer.name)) continue;
        const Policy& own = model.policies.at(layer.name);
        const Policy nearest = nearestCommonPolicy(own);
        const bool isOperation = hasTrait(layer.className, LayerTrait::KerasOperationOnly);
        if (closest(own) != own && own != policies.global) portable.notes[noteFor(own)].push_back(layer.name);
        if (nearest != portable.global && !isOperation) portable.layers.emplace_back(&layer, nearest);
    }
    noteResolvedPolicies(project.graph, policies, model, framework, portable.notes);
    noteCastsOfOperations(project.graph, model, portable.notes);
    if (policies.update != UpdateMode::Nearest)
        portable.notes[fmt::format("{} has no equivalent of {} updates: it rounds each to the nearest.", framework,
                                   kUpdateModes.of(policies.update))];
    const LossScaleSettings& scaling = variant.lossScale;
    const LossScaleSettings defaults;
    if (portable.scaling == LossScaleMode::Dynamic &&
        (scaling.minimum != defaults.minimum || scaling.maximum != defaults.maximum))
        portable.notes[fmt::format("{} has no equivalent of the loss scale's minimum and maximum.", framework)];
    return portable;
}

/// Returns nothing for an optimizer with wrong settings, since the policies do not depend on it.
std::string decayExclusionCode(const ClassConfig& optimizer) {
    std::vector<std::string> patterns;
    whyRefused([&] { patterns = optimizerSettings(optimizer).texts(kDecayExclusionsKey); });
    for (std::string& pattern : patterns) pattern = pythonLiteral(pattern);
    if (patterns.empty()) return "";
    return fmt::format("    optimizer.exclude_from_weight_decay(var_names=[{}])\n", joined(patterns));
}

std::string kerasCode(const Project& project, const LossScaleSettings& scaling, PortableVariant& portable) {
    std::string code =
        fmt::format("import keras\n\nkeras.mixed_precision.set_global_policy({})  # Before any layer is made.\n",
                    pythonLiteral(portable.global.name()));
    if (!portable.layers.empty()) {
        const std::map<std::string, std::string> names = exportedNames(project.graph);
        code += "layer_policies = {  # Make each of these with dtype=layer_policies[name].\n";
        for (const auto& [layer, policy] : portable.layers)
            code += fmt::format("    {}: {},\n", pythonLiteral(names.at(layer->name)), pythonLiteral(policy.name()));
        code += "}\n";
    }
    code += portable.float8Code + "\n\ndef compile_model(model, optimizer, **settings):\n";
    code += decayExclusionCode(project.training.optimizer);
    if (portable.scaling == LossScaleMode::Dynamic) {
        code += fmt::format(
            "    optimizer = keras.mixed_precision.LossScaleOptimizer(optimizer, initial_scale={}, "
            "dynamic_growth_steps={})\n",
            pythonLiteral(scaling.initial), scaling.growthInterval);
        if (scaling.growthFactor != 2 || scaling.backoffFactor != 0.5)
            portable
                .notes["Keras has no equivalent of growth_factor and backoff_factor: its scale doubles and halves."];
    }
    if (portable.scaling == LossScaleMode::Fixed)
        code += fmt::format("    optimizer.loss_scale_factor = {}\n", pythonLiteral(scaling.initial));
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

std::string torchCode(const LossScaleSettings& scaling, PortableVariant& portable) {
    const Policy& global = portable.global;
    const bool isMixed = global.variable != global.compute, scales = portable.scaling != LossScaleMode::Off;
    std::string code = "import torch\n\ndevice = \"cuda\" if torch.cuda.is_available() else \"cpu\"\n";
    if (portable.scaling == LossScaleMode::Dynamic) {
        code += fmt::format(
            "scaler = torch.amp.GradScaler(device, init_scale={}, growth_interval={}, growth_factor={}, "
            "backoff_factor={})\n",
            pythonLiteral(scaling.initial), scaling.growthInterval, pythonLiteral(scaling.growthFactor),
            pythonLiteral(scaling.backoffFactor));
    } else if (scales) {
        code += fmt::format("scaler = torch.amp.GradScaler(device, init_scale={})\n", pythonLiteral(scaling.initial));
    }
    if (!portable.layers.empty()) code += kTorchPolicy;
    code += fmt::format("\n\ndef apply_policies(model):  # Before the optimizer is made.\n    model.to(device, {})\n",
                        torchDtype(global.variable));
    bool hasHalfWeights = global.variable == kFloat16, autocasts = isMixed;
    for (const auto& [layer, policy] : portable.layers) {
        std::string path = layer->name;
        std::ranges::replace(path, '/', '.');
        code += fmt::format("    set_policy(model.get_submodule({}), {}, {})\n", pythonLiteral(path),
                            torchDtype(policy.variable), torchDtype(policy.compute));
        hasHalfWeights = hasHalfWeights || policy.variable == kFloat16;
        autocasts = autocasts || policy.variable != policy.compute;
    }
    if (autocasts)
        portable.notes
            ["Autocast chooses a format for each operation and not for each layer, so some run in float32 there."];
    if (scales && hasHalfWeights)
        portable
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
        code, portable.scaling == LossScaleMode::Fixed ? pythonLiteral(scaling.initial) : "");
}

}  // namespace

std::string variantCode(const Project& project, const Variant& variant, CodeTarget target) {
    const bool isKeras = target == CodeTarget::Keras;
    const char* const library = isKeras ? "Keras" : "PyTorch";
    PortableVariant portable = toPortable(project, variant, library, isKeras);
    const std::string code =
        isKeras ? kerasCode(project, variant.lossScale, portable) : torchCode(variant.lossScale, portable);
    std::string heading = pythonComment(
        fmt::format("{} under {}.", project.title.empty() ? "The model" : project.title, variant.policies.describe()));
    const Framework framework = variant.policies.framework;
    heading += pythonComment(isKeras && framework == Framework::Keras ? describeFramework(framework)
                                                                      : describeUnjudgedExport(framework, library));
    for (const std::string& sentence : describeNotes(portable.notes)) heading += pythonComment(sentence);
    // Python reads "coding: NAME" in a comment on the first two lines as the file's encoding, and the first match wins.
    if (heading.find("coding:") != std::string::npos || heading.find("coding=") != std::string::npos)
        heading.insert(0, pythonComment("coding: utf-8"));
    return heading + code;
}

}  // namespace mantissa
