#include "engine/io/keras/export/python_snippet.h"

#include "engine/io/keras/conversion_notes.h"
#include "engine/io/keras/export/float8_policy.h"
#include "engine/io/keras/export/layer_config.h"
#include "engine/io/keras/export/layer_names.h"
#include "engine/io/keras/export/resolved_policies.h"
#include "engine/io/python_text.h"
#include "engine/io/pytorch/policy_code.h"
#include "engine/model/modules.h"

#include "engine/model/catalogue.h"
#include "engine/project/framework_notes.h"

namespace mantissa {
namespace {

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

/// As nearestCommonPolicy(), but keeps a recipe that torchao or Transformer Engine has.
Policy nearestTorchPolicy(const Policy& policy) {
    Policy nearest = nearestCommonPolicy(policy);
    if (policy.recipe && hasLibraryEquivalent(*policy.recipe)) nearest.recipe = policy.recipe;
    return nearest;
}

PortableVariant toPortable(const Project& project, const Variant& variant, const char* framework, bool hasFloat8) {
    const Policies& policies = variant.policies;
    ConversionNotes notes;
    LoweredModel model =
        hasFloat8 ? lowerWithKerasFloat8(project.graph, policies, notes) : lowerChecked(project.graph, policies);
    // What autocast has made of a policy, it will make of it there too.
    for (auto& [layer, resolved] : model.policies) {
        const Policy asked = policies.of(layer);
        if (!hasFloat8 && policies.framework == Framework::PyTorch && asked.variable != asked.compute) resolved = asked;
    }
    PortableVariant portable{
        nearestCommonPolicy(policies.global), {}, LossScaler(variant.lossScale, model.scalesByDefault).mode(), notes};
    if (hasFloat8) portable.float8Code = float8Code(project.graph, model, portable.notes);
    const auto closest = hasFloat8 ? nearestKerasPolicy : nearestTorchPolicy;
    const auto noteFor = [&](const Policy& policy) {
        return fmt::format("{} has no equivalent of {}, so {} stands in for it.", framework, policy.name(),
                           closest(policy).name());
    };
    const bool hasSwitch = !hasFloat8 && policies.global == Policy{.recipe = Recipe::named(RecipeName::Tf32)};
    if (closest(policies.global) != policies.global && !policies.global.infers && !hasSwitch)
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

std::string torchCode(const Project& project, const Variant& variant, PortableVariant& portable) {
    Variant inTorch{"", {.global = portable.global}, variant.lossScale};
    inTorch.lossScale.mode = portable.scaling;
    bool hasHalfWeights = portable.global.variable == kFloat16,
         autocasts = portable.global.variable != portable.global.compute;
    for (const auto& [layer, policy] : portable.layers) {
        inTorch.policies.overrides[layer->name] = policy;
        hasHalfWeights = hasHalfWeights || policy.variable == kFloat16;
        autocasts = autocasts || policy.variable != policy.compute;
    }
    if (autocasts && variant.policies.framework != Framework::PyTorch)
        portable.notes
            ["Autocast chooses a format for each operation and not for each layer, so some run in float32 there."];
    if (portable.scaling != LossScaleMode::Off && hasHalfWeights) {
        portable.notes
            ["PyTorch has no equivalent of loss scaling on float16 weights, as GradScaler refuses their gradients. So "
             "this does not scale."];
        inTorch.lossScale.mode = LossScaleMode::Off;
    }
    const LibraryConversions recipes = libraryConversionsOf(project.graph, variant.policies);
    if (!recipes.unconverted.empty())
        portable.notes
            ["The libraries convert only linear layers whose sizes are multiples of 16, or of 32 for MXFP8, so some "
             "products stay wider than they were judged."] = recipes.unconverted;
    return torchPolicyCode(project, inTorch, variant.policies.global.hasRecipe(RecipeName::Tf32), recipes);
}

}  // namespace

std::string variantCode(const Project& project, const Variant& variant, CodeTarget target) {
    const bool isKeras = target == CodeTarget::Keras;
    if (isKeras && hasModules(project.graph))
        refuse("the model came from PyTorch, so Keras has none of its layers. Ask for PyTorch code.");
    const char* const library = isKeras ? "Keras" : "PyTorch";
    PortableVariant portable = toPortable(project, variant, library, isKeras);
    const std::string code =
        isKeras ? kerasCode(project, variant.lossScale, portable) : torchCode(project, variant, portable);
    std::string heading = pythonComment(
        fmt::format("{} under {}.", project.title.empty() ? "The model" : project.title, variant.policies.describe()));
    const Framework framework = variant.policies.framework;
    heading += pythonComment(framework == (isKeras ? Framework::Keras : Framework::PyTorch)
                                 ? describeFramework(framework)
                                 : describeUnjudgedExport(framework, library));
    for (const std::string& sentence : describeNotes(portable.notes)) heading += pythonComment(sentence);
    // Python reads "coding: NAME" in a comment on the first two lines as the file's encoding, and the first match wins.
    if (heading.find("coding:") != std::string::npos || heading.find("coding=") != std::string::npos)
        heading.insert(0, pythonComment("coding: utf-8"));
    return heading + code;
}

}  // namespace mantissa
