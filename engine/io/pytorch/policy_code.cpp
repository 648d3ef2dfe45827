#include "engine/io/pytorch/policy_code.h"

#include <algorithm>

#include "engine/io/python_text.h"
#include "engine/model/aten/module_casts.h"
#include "engine/model/modules.h"
#include "engine/project/losses.h"

namespace mantissa {
namespace {

constexpr const char* kTorchHelpers = R"(

def cast(values, dtype):
    if dtype is None:
        return values
    return tree_map(lambda x: x.to(dtype) if torch.is_tensor(x) and x.is_floating_point() else x, values)


def set_policy(module, autocast=None, arguments=None, results=None, weights=None):
    """Runs a module under autocast to a dtype, or without it if that is False, and casts what the others name."""
    forward = module.forward

    @functools.wraps(forward)
    def under_policy(*args, **kwargs):
        stored = dict(module._parameters)
        module._parameters.update(cast(stored, weights))
        off = autocast is False
        context = torch.autocast(device, dtype=None if off else autocast, enabled=not off)
        try:
            with contextlib.nullcontext() if autocast is None else context:
                return cast(forward(*cast(args, arguments), **cast(kwargs, arguments)), results)
        finally:
            module._parameters.update(stored)

    module.forward = under_policy


def set_dtypes(model, default, exceptions):
    for name, tensor in [*model.named_parameters(), *model.named_buffers()]:
        dtypes = [dtype for path, dtype in exceptions.items() if f"{name}.".startswith(f"{path}.")]
        tensor.data = cast(tensor.data, dtypes[-1] if dtypes else default)
)";

std::string torchDtype(Format format) {
    return "torch." + format.name();
}

std::optional<Format> autocastArgument(const Policy& policy) {
    return isAutocast(policy) ? std::optional(policy.compute) : std::nullopt;
}

/// What apply_policies() does to a model.
struct TorchSettings {
    /// The arguments of set_policy(), by module path. One that is empty is False.
    std::map<std::string, std::map<std::string, std::optional<Format>>> modules{};
    /// The dtypes that differ from the global policy's, by the path of a weight or of a module.
    std::map<std::string, Format> weights{};
    /// Whether every other module that has parameters casts its arguments to their dtype.
    bool castsInEveryModule = false;
};

/// Whether the node reads a tied weight that another layer keeps in another format.
bool readsWeightOfOtherFormat(const Node& node, const Policies& policies) {
    for (const ModuleOperation& operation : node.code->operations) {
        for (const std::string& read : tensorReferencesIn(operation.arguments)) {
            const size_t slash = read.rfind('/');
            if (read.starts_with('@') && slash != std::string::npos &&
                policies.of(read.substr(1, slash - 1)).variable != policies.of(node.layer).variable)
                return true;
        }
    }
    return false;
}

TorchSettings settingsOfModules(const Graph& graph, const Policies& policies) {
    TorchSettings settings;
    const ModuleCasts casts(graph, policies);
    const std::string* const root = casts.layerAt("");
    const Policy rootPolicy = root == nullptr ? policies.global : policies.of(*root);
    settings.modules[""]["autocast"] = autocastArgument(rootPolicy);
    for (const Node& node : graph.nodes) {
        if (!node.code) continue;
        const std::vector<std::string>& stack = node.code->stack;
        Policy caller = rootPolicy;
        for (const std::string& frame : std::span(stack).first(stack.size() - 1)) {
            if (const std::string* const layer = casts.layerAt(frame)) caller = policies.of(*layer);
        }
        const Policy own = policies.of(node.layer);
        if (autocastArgument(own) != autocastArgument(caller))
            settings.modules[modulePathOf(stack.back())]["autocast"] = autocastArgument(own);
        if (readsWeightOfOtherFormat(node, policies))
            settings.modules[modulePathOf(stack.back())]["weights"] = own.variable;
    }
    for (const auto& [path, format] : casts.ofArguments) settings.modules[path]["arguments"] = format;
    for (const auto& [path, format] : casts.ofResults) settings.modules[path]["results"] = format;
    for (const Layer& layer : graph.layers) {
        const Format format = policies.of(layer.name).variable;
        for (const ModuleWeight& weight :
             format == policies.global.variable ? std::vector<ModuleWeight>{} : weightsOf(layer)) {
            for (const std::string& key : weight.keys) settings.weights[key] = format;
            if (!weight.bufferName.empty()) settings.weights[weight.bufferName] = format;
        }
    }
    return settings;
}

/// For a model that did not come from PyTorch. Only the layers with policies of their own need be modules there.
TorchSettings settingsOfLayers(const Policies& policies) {
    const Policy& global = policies.global;
    TorchSettings settings{.castsInEveryModule = !isAutocast(global) && !policies.overrides.empty()};
    settings.modules[""]["autocast"] = autocastArgument(global);
    if (!isAutocast(global)) settings.modules[""]["arguments"] = global.compute;
    for (const auto& [layer, policy] : policies.overrides) {
        std::string path = layer;
        std::ranges::replace(path, '/', '.');
        settings.modules[path]["autocast"] = autocastArgument(policy);
        if (!isAutocast(policy)) settings.modules[path]["arguments"] = policy.compute;
        if (policy.variable != global.variable) settings.weights[path] = policy.variable;
    }
    return settings;
}

std::string applyPoliciesCode(const TorchSettings& settings, const Policy& global, bool hasRecipes) {
    std::string code = "\n\ndef apply_policies(model):  # Before the optimizer is made.\n    model.to(device)\n";
    std::string exceptions;
    for (const auto& [path, format] : settings.weights)
        exceptions += fmt::format("\n        {}: {},", pythonLiteral(path), torchDtype(format));
    code += fmt::format("    set_dtypes(model, {}, {{{}{}}})\n", torchDtype(global.variable), exceptions,
                        exceptions.empty() ? "" : "\n    ");
    if (hasRecipes) code += "    apply_recipes(model)\n";
    std::vector<std::string> named;
    for (const auto& [path, arguments] : settings.modules) {
        std::string call =
            path.empty() ? "model" : fmt::format("model.get_submodule({})", named.emplace_back(pythonLiteral(path)));
        for (const auto& [name, value] : arguments)
            call += fmt::format(", {}={}", name, value ? torchDtype(*value) : "False");
        code += fmt::format("    set_policy({})\n", call);
    }
    if (!settings.castsInEveryModule) return code;
    return code + fmt::format(
                      "    own = tuple(f\"{{path}}.\" for path in [{}])\n    for name, module in "
                      "model.named_modules():\n        if list(module.parameters(recurse=False)) and not "
                      "f\"{{name}}.\".startswith(own):\n            set_policy(module, arguments={})\n",
                      joined(named), torchDtype(global.compute));
}

std::string scalerCode(const LossScaleSettings& scaling) {
    if (scaling.mode == LossScaleMode::Off) return "";
    const std::string growth =
        scaling.mode == LossScaleMode::Fixed
            ? ""
            : fmt::format(", growth_interval={}, growth_factor={}, backoff_factor={}", scaling.growthInterval,
                          pythonLiteral(scaling.growthFactor), pythonLiteral(scaling.backoffFactor));
    return fmt::format("scaler = torch.amp.GradScaler(device, init_scale={}{})\n", pythonLiteral(scaling.initial),
                       growth);
}

std::string trainStepCode(const Project& project, const Variant& variant) {
    const std::vector<OutputLoss>& losses = project.training.losses;
    std::string code;
    if (losses.size() == 1 && losses.front().loss.className == kModelLossClass) {
        const std::string& output = losses.front().output;
        const std::string index =
            output == "output" ? "" : '[' + (output == "output_0" ? "0" : pythonLiteral(output)) + ']';
        code = fmt::format(
            "\n\ndef train_step(model, optimizer, inputs):\n    optimizer.zero_grad()\n    loss = model(**inputs){}\n",
            index);
    } else {
        code = fmt::format(
            "\n\ndef train_step(model, optimizer, loss_function, x, y):\n    optimizer.zero_grad()\n    output = "
            "model(**x) if isinstance(x, dict) else model(x)\n    loss = loss_function(cast(output, {}), y)\n",
            torchDtype(accumulatorFor(variant.policies.global.compute)));
    }
    const LossScaleSettings& scaling = variant.lossScale;
    if (scaling.mode == LossScaleMode::Off)
        return code + "    loss.backward()\n    optimizer.step()\n    return loss\n";
    return fmt::format(
        "{}    scaler.scale(loss).backward()\n    scaler.step(optimizer)\n    scaler.update({})\n    return loss\n",
        code, scaling.mode == LossScaleMode::Fixed ? pythonLiteral(scaling.initial) : "");
}

}  // namespace

std::string torchPolicyCode(const Project& project, const Variant& variant, bool allowsTf32,
                            const LibraryConversions& recipes) {
    const Policies& policies = variant.policies;
    return fmt::format(
               "import contextlib\nimport functools\n\nimport torch\nfrom torch.utils._pytree import "
               "tree_map\n\ndevice = \"cuda\" if torch.cuda.is_available() else "
               "\"cpu\"\ntorch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = {}\n",
               allowsTf32 ? "True" : "False") +
           scalerCode(variant.lossScale) + kTorchHelpers + libraryConversionCode(recipes) +
           applyPoliciesCode(
               hasModules(project.graph) ? settingsOfModules(project.graph, policies) : settingsOfLayers(policies),
               policies.global, !recipes.conversions.empty()) +
           trainStepCode(project, variant);
}

Value torchPolicySettings(const Graph& graph, const Policies& given) {
    const auto withoutLibraryRecipe = [](Policy& policy) {
        if (policy.recipe && hasLibraryEquivalent(*policy.recipe)) policy.recipe.reset();
    };
    Policies policies = given;
    withoutLibraryRecipe(policies.global);
    for (auto& entry : policies.overrides) withoutLibraryRecipe(entry.second);
    const auto isInTorch = [](const Policy& policy) {
        const bool hasDtype =
            policy.compute.bits() >= kFloat16.bits() && std::ranges::count(kNamedFormats, policy.compute) > 0;
        return hasDtype && (policy == Policy{policy.compute, policy.compute} || policy == kMixedFloat16 ||
                            policy == kMixedBfloat16);
    };
    if (!isInTorch(policies.global) ||
        !std::ranges::all_of(policies.overrides, [&](const auto& entry) { return isInTorch(entry.second); }))
        return {};
    const TorchSettings settings = settingsOfModules(graph, policies);
    Config modules, weights;
    for (const auto& [path, arguments] : settings.modules) {
        Config named;
        for (const auto& [name, format] : arguments) named[name] = format ? Value(format->name()) : Value(false);
        modules[path] = named;
    }
    for (const auto& [name, format] : settings.weights) weights[name] = format.name();
    const LibraryConversions recipes = libraryConversionsOf(graph, given);
    return Config{{"dtype", policies.global.variable.name()},
                  {"weights", weights},
                  {"modules", modules},
                  {"recipes", libraryConversionSettings(recipes)},
                  {"leave_out", Value::List(recipes.leftOut.begin(), recipes.leftOut.end())}};
}

}  // namespace mantissa
