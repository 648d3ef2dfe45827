#include "engine/io/pytorch/recipe_code.h"

#include <algorithm>

#include "engine/io/python_text.h"
#include "engine/model/modules.h"

namespace mantissa {
namespace {

/// An argument of a library's class, and the options that do the same to a recipe here.
struct LibrarySwitch {
    const char* argument;
    Value value;
    std::vector<std::string> options;
};

struct LibraryClass {
    LibraryConversion plain;
    std::vector<LibrarySwitch> switches{};
};

LibraryClass torchaoFloat8(const char* name) {
    return {{RecipeLibrary::Torchao, "Float8LinearConfig", {{"recipe_name", name}}}};
}

LibraryClass transformerEngineClass(const char* name, std::vector<LibrarySwitch> switches = {}) {
    return {{RecipeLibrary::TransformerEngine, name, {}}, std::move(switches)};
}

LibraryClass delayedScalingClass(const Recipe& recipe) {
    const int margin = std::max(std::ilogb(recipe[OperandRole::FpropInput].amaxFactor), 0);
    return transformerEngineClass(
        "DelayedScaling",
        {{"margin", margin, {fmt::format("amax-factor:{}", 1 << margin)}},
         {"amax_history_len", recipe.historyLength, {fmt::format("history:{}", recipe.historyLength)}}});
}

std::optional<LibraryClass> libraryClassOf(const Recipe& recipe, bool usesTransformerEngine) {
    using enum RecipeName;
    switch (recipe.base) {
        case Tf32:
        case Mxfp6:
        case Mxfp4: return std::nullopt;
        case Float8:
        case TorchaoTensorwise: return torchaoFloat8("tensorwise");
        case TorchaoRowwise: return torchaoFloat8("rowwise");
        case TorchaoRowwiseWithGwHp: return torchaoFloat8("rowwise_with_gw_hp");
        case TeDelayed: return delayedScalingClass(recipe);
        case TeCurrent: return transformerEngineClass("Float8CurrentScaling");
        case TeBlockwise:
            return transformerEngineClass("Float8BlockScaling", {{"use_f32_scales", true, {"scale:float32"}}});
        case Nvfp4:
        case TeNvfp4:
            return transformerEngineClass("NVFP4BlockScaling",
                                          {{"disable_rht", true, {"hadamard:off"}},
                                           {"disable_stochastic_rounding", true, {"element-rounding:nearest"}},
                                           {"disable_2d_quantization", true, {"block:16"}}});
        case TeMxfp8:
        case Mxfp8: break;
    }
    if (recipe.base == TeMxfp8 || usesTransformerEngine) return transformerEngineClass("MXFP8BlockScaling");
    return LibraryClass{
        {RecipeLibrary::Torchao, "MXFP8Linear", {{"scale_calculation_mode", "rceil"}}},
        {{"scale_calculation_mode", "floor", {"scale-rounding:ocp"}}, {"wgrad_with_hp", true, {"wgrad.element:none"}}}};
}

/// Looks for the fewest of the class's switches that give the recipe's arithmetic.
std::optional<LibraryConversion> conversionOf(const Recipe& recipe, bool usesTransformerEngine) {
    const std::optional<LibraryClass> found = libraryClassOf(recipe, usesTransformerEngine);
    for (size_t chosen = 0; found && chosen < size_t{1} << found->switches.size(); ++chosen) {
        Recipe tried = Recipe::named(recipe.base);
        LibraryConversion conversion = found->plain;
        for (size_t i = 0; i < found->switches.size(); ++i) {
            if (((chosen >> i) & 1U) == 0) continue;
            conversion.arguments[found->switches[i].argument] = found->switches[i].value;
            for (const std::string& option : found->switches[i].options) applyRecipeOption(option, tried);
        }
        if (tried.operands == recipe.operands && tried.historyLength == recipe.historyLength) return conversion;
    }
    return usesTransformerEngine ? conversionOf(recipe, false) : std::nullopt;
}

std::string torchPathOf(const Node& node) {
    std::string path = node.code && !node.code->stack.empty() ? modulePathOf(node.code->stack.back()) : node.layer;
    std::ranges::replace(path, '/', '.');
    return path;
}

template <class Item>
void addOnce(std::vector<Item>& items, const Item& item) {
    if (std::ranges::count(items, item) == 0) items.push_back(item);
}

constexpr const char* kLinearLayersHelper = R"(

def linear_layers(model, within=("",), leave_out=()):
    def is_in(name, paths):
        return any(not path or f"{name}.".startswith(f"{path}.") for path in paths)

    modules = model.named_modules()
    return [x for x, m in modules if x and type(m) is torch.nn.Linear and is_in(x, within) and not is_in(x, leave_out)]
)";

constexpr const char* kFloat8Helper = R"(

def use_torchao_float8(model, names, dtype, recipe_name):
    """This has been run on a CPU, where torchao emulates FP8, and not on a GPU."""
    import dataclasses
    from torchao.float8 import Float8LinearConfig, convert_to_float8_training

    config = Float8LinearConfig.from_recipe_name(recipe_name)
    config = dataclasses.replace(config, emulate=device == "cpu" or torch.cuda.get_device_capability() < (8, 9))
    convert_to_float8_training(model, config=config, module_filter_fn=lambda _, name: name in names)
    for name in names:
        set_policy(model.get_submodule(name), autocast=False, arguments=dtype)
)";

constexpr const char* kMxfp8Helper = R"(

def use_torchao_mxfp8(model, names, dtype, scale_calculation_mode, **settings):
    """This has been run on a CPU, where torchao emulates MXFP8, and not on a GPU. Tokens must come in multiples of 32."""
    from torchao.prototype.moe_training.mxfp8_linear import MXFP8Linear
    from torchao.prototype.mx_formats.config import ScaleCalculationMode
    from torchao.quantization.quantize_.common import KernelPreference

    emulates = device == "cpu" or torch.cuda.get_device_capability() < (10, 0)
    settings["kernel_preference"] = KernelPreference.EMULATED if emulates else KernelPreference.AUTO
    settings["scale_calculation_mode"] = ScaleCalculationMode(scale_calculation_mode)
    for name in names:
        old = model.get_submodule(name)
        new = MXFP8Linear(old.in_features, old.out_features, device="meta", **settings)
        new.weight, new.bias = old.weight, old.bias
        set_policy(new, autocast=False, arguments=dtype, weights=dtype)
        model.set_submodule(name, new)
)";

constexpr const char* kTransformerEngineHelper = R"(

def use_transformer_engine(model, names, recipe_class, whole_model=False, **settings):
    """This has not been run, as Transformer Engine needs an NVIDIA GPU. Its calls were checked against release 2.21."""
    import transformer_engine.pytorch as te
    from transformer_engine.common import recipe as recipes

    recipe = getattr(recipes, recipe_class)(**settings)

    def under_recipe(forward, *args, **kwargs):
        with te.autocast(enabled=True, recipe=recipe):
            return forward(*args, **kwargs)

    for name in names:
        old = model.get_submodule(name)
        new = te.Linear(old.in_features, old.out_features, bias=old.bias is not None, params_dtype=old.weight.dtype)
        for key, parameter in old.named_parameters():
            setattr(new, key, parameter)
        model.set_submodule(name, new)
    # Delayed scales move on whenever the outermost autocast ends, so the model has one.
    for module in [model] if whole_model else map(model.get_submodule, names):
        module.forward = functools.update_wrapper(functools.partial(under_recipe, module.forward), module.forward)
)";

std::string pathList(const std::string& name, const std::vector<std::string>& paths) {
    std::string code = fmt::format("    {} = [", name);
    for (const std::string& path : paths) code += fmt::format("\n        {},", pythonLiteral(path));
    return code + (paths.empty() ? "]\n" : "\n    ]\n");
}

std::string conversionCall(const LibraryConversion& conversion, bool coversModel) {
    std::string arguments;
    for (const auto& [name, value] : conversion.arguments)
        arguments += fmt::format(", {}={}", name, value.is<bool>() ? "True" : pythonLiteral(value));
    const char* const names =
        conversion.isGlobal ? "linear_layers(model, leave_out=leave_out)" : "linear_layers(model, layers)";
    if (conversion.library == RecipeLibrary::TransformerEngine)
        return fmt::format("    use_transformer_engine(model, {}, {}{}{})\n", names,
                           pythonLiteral(conversion.className), coversModel ? ", whole_model=True" : "", arguments);
    return fmt::format("    use_torchao_{}(model, {}, torch.{}{})\n",
                       conversion.className == "MXFP8Linear" ? "mxfp8" : "float8", names, conversion.compute.name(),
                       arguments);
}

}  // namespace

bool hasLibraryEquivalent(const Recipe& recipe) {
    return conversionOf(recipe, false).has_value();
}

LibraryConversions libraryConversionsOf(const Graph& graph, const Policies& policies) {
    LibraryConversions all;
    if (!hasRecipe(policies)) return all;
    const LoweredModel model = lowerChecked(graph, policies);
    const bool usesTransformerEngine = std::ranges::any_of(model.quantizedLayers, [&](const std::string& layer) {
        return model.policies.at(layer).recipe.value_or(Recipe{}).library() == RecipeLibrary::TransformerEngine;
    });
    std::map<Policy, LibraryConversion> conversions;
    for (const Product& product : model.products) {
        const Node& node = graph.nodes[product.node];
        const std::string path = torchPathOf(node);
        const Policy& policy = model.policies.at(node.layer);
        const bool isNarrow = policy.recipe && product.isCoveredBy(*policy.recipe);
        Recipe converted = policy.recipe.value_or(Recipe{});
        std::optional<LibraryConversion> conversion =
            isNarrow ? conversionOf(converted, usesTransformerEngine) : std::nullopt;
        std::tie(converted.linearOnly, converted.attention) = std::pair(true, false);
        if (conversion && (!product.isCoveredBy(converted) || path.empty())) {
            addOnce(all.unconverted, node.layer);
            conversion.reset();
        }
        if (product.kind == Product::Kind::Linear && !path.empty() && (!conversion || policy != policies.global))
            addOnce(all.leftOut, path);
        if (!conversion) continue;
        conversion->compute = policy.compute;
        conversion->isGlobal = policy == policies.global;
        addOnce(conversions.try_emplace(policy, *conversion).first->second.modules, path);
    }
    for (auto& entry : conversions) all.conversions.push_back(std::move(entry.second));
    std::ranges::stable_partition(all.conversions, &LibraryConversion::isGlobal);
    return all;
}

std::string libraryConversionCode(const LibraryConversions& all) {
    if (all.conversions.empty()) return "";
    std::vector<const char*> helpers{kLinearLayersHelper};
    std::string calls;
    for (const LibraryConversion& conversion : all.conversions) {
        const bool isTransformerEngine = conversion.library == RecipeLibrary::TransformerEngine;
        calls += conversion.isGlobal ? pathList("leave_out", all.leftOut) : pathList("layers", conversion.modules);
        calls += conversionCall(conversion, std::ranges::count(helpers, kTransformerEngineHelper) == 0);
        addOnce(helpers, isTransformerEngine                     ? kTransformerEngineHelper
                         : conversion.className == "MXFP8Linear" ? kMxfp8Helper
                                                                 : kFloat8Helper);
    }
    return joined(helpers, "") + "\n\ndef apply_recipes(model):\n" + calls;
}

Value libraryConversionSettings(const LibraryConversions& all) {
    Value::List settings;
    for (const LibraryConversion& conversion : all.conversions) {
        settings.emplace_back(
            Config{{"library", conversion.library == RecipeLibrary::Torchao ? "torchao" : "transformer_engine"},
                   {"class", conversion.className},
                   {"arguments", conversion.arguments},
                   {"dtype", conversion.compute.name()},
                   {"modules", Value::List(conversion.modules.begin(), conversion.modules.end())}});
    }
    return settings;
}

}  // namespace mantissa
