#include "engine/model/recipe_products.h"

#include <algorithm>
#include <utility>

#include "engine/model/frameworks/attention_steps.h"
#include "engine/model/modules.h"
#include "engine/model/scaling_state.h"
#include "engine/ops/array_functions.h"
#include "engine/ops/products.h"

namespace mantissa {
namespace {

class ProductFinder {
public:
    ProductFinder(const Graph& graph, LoweredModel& model) : graph_(graph), model_(model), program_(model.program) {
        for (const NamedTensor& input : model.inputs) activations_.insert(input.tensor);
        for (const Variable& variable : model.variables) storedWeights_[variable.tensor] = variable.tensor;
        for (const Float8Product& product : model.float8Products) kerasProducts_.emplace(product.input, product);
        for (const Layer& layer : graph.layers) {
            if (layer.className == kModuleClass && displayClassOf(layer) != "Linear") otherLayers_.insert(layer.name);
        }
        for (const auto& [operation, origin] : program_.instructions) {
            if (isOneOf<Rnn>(operation)) otherLayers_.insert(layerOf(origin.node));
        }
    }

    void run() {
        for (auto& [operation, origin] : std::exchange(program_.instructions, {})) {
            program_.origin = origin;
            const auto* const sdpa = std::get_if<Sdpa>(&operation);
            const Recipe* const recipe = recipeOf(origin.node);
            const bool opensAttention = sdpa != nullptr && recipe != nullptr && recipe->attention;
            const size_t first = program_.instructions.size();
            opensAttention ? emitAttentionSteps(program_, *sdpa, softmax, {}, true)
                           : program_.emit(std::move(operation));
            for (size_t i = first; i < program_.instructions.size(); ++i)
                visit(program_.instructions[i].operation, opensAttention);
            if (addsBiasSeparately(program_.instructions.back().operation)) separateBias();
        }
        for (auto& [layer, policy] : model_.policies) {
            if (policy.recipe && policy.recipe->linearOnly && !model_.quantizedLayers.contains(layer))
                policy.recipe.reset();
        }
    }

private:
    const std::string& layerOf(size_t node) const { return graph_.nodes[node].layer; }
    bool isActivation(TensorId id) const { return activations_.contains(program_.owner(id)); }

    const Recipe* recipeOf(size_t node) const {
        const auto found = node == kNoNode ? model_.policies.end() : model_.policies.find(layerOf(node));
        if (found == model_.policies.end()) return nullptr;
        const std::optional<Recipe>& recipe = found->second.recipe;
        return recipe ? &*recipe : nullptr;
    }

    TensorId storedWeightOf(TensorId id) const {
        const auto found = storedWeights_.find(program_.owner(id));
        return found == storedWeights_.end() ? kNoTensor : found->second;
    }

    void visit(Operation& operation, bool isInsideAttention) {
        if (std::ranges::any_of(readsOf(operation), [&](TensorId id) { return isActivation(id); })) {
            for (const TensorId id : writesOf(operation)) activations_.insert(program_.owner(id));
        } else if (const auto* cast = std::get_if<Map>(&operation); cast != nullptr && cast->function.isIdentity()) {
            storedWeights_[program_.owner(cast->y)] = storedWeightOf(cast->x);
        }
        Product product{program_.origin.node, Product::Kind::Other, multiplicationsOf(program_, operation)};
        if (auto* const rnn = std::get_if<Rnn>(&operation)) rnn->params.product = add(product);
        const auto* const matMul = std::get_if<MatMul>(&operation);
        const std::optional<ProductParts> parts = partsOfProduct(operation);
        if (!parts || (matMul != nullptr && !matMul->isQuantizable)) return;

        auto [input, weight] = parts->operands;
        if (!isActivation(*input) && isActivation(*weight)) {
            std::swap(input, weight);
            std::ranges::reverse(parts->label->roles);
        }
        product.depth =
            std::llround(product.multiplications / static_cast<double>(program_.type(*parts->result).size()));
        product.outputs = program_.shape(*parts->result).back();
        product.storedWeight = storedWeightOf(*weight);
        if (matMul != nullptr && isActivation(*weight)) {
            product.kind = isInsideAttention ? Product::Kind::FusedAttention : Product::Kind::OfActivations;
        } else if (matMul != nullptr && !otherLayers_.contains(layerOf(product.node))) {
            product.kind = Product::Kind::Linear;
        }
        if (const auto keras = kerasProducts_.find(program_.owner(*input)); keras != kerasProducts_.end())
            product.kerasFloat8 = keras->second;
        parts->label->product = add(product);
    }

    int32_t add(Product product) {
        const Recipe* const recipe = recipeOf(product.node);
        if (recipe != nullptr && product.isCoveredBy(*recipe)) {
            model_.quantizedLayers.insert(layerOf(product.node));
            product.isQuantized = !product.kerasFloat8;
            if (product.depth > 0) addHistories(product, *recipe);  // A recurrence scales each time step by itself.
        }
        model_.products.push_back(std::move(product));
        return static_cast<int32_t>(model_.products.size() - 1);
    }

    /// The calls of a shared layer share their histories, as they do in Transformer Engine.
    void addHistories(Product& product, const Recipe& recipe) {
        const std::string& layer = layerOf(product.node);
        std::vector<TensorId>& weights = weightsByLayer_[layer];
        const auto index =
            (product.storedWeight == kNoTensor ? weights.end() : std::ranges::find(weights, product.storedWeight)) -
            weights.begin();
        if (index == std::ssize(weights)) weights.push_back(product.storedWeight);
        for (const OperandRole role : kOperandRoles) {
            if (!recipe[role].isScaled() || !recipe[role].isDelayed) continue;
            const std::string name =
                fmt::format("{}/product{}_{}{}", layer, index, kScaledTensors.at(static_cast<size_t>(tensorOf(role))),
                            kHistorySuffix);
            const auto [history, isNew] = historyIndices_.try_emplace(name, model_.amaxHistories.size());
            product.histories[tensorOf(role)] = history->second;
            if (!isNew) continue;
            const TensorType type{{recipe.historyLength}};
            model_.amaxHistories.push_back(
                {name, layer, product.node, type, kFloat32, "zeros", false, program_.add(type)});
        }
    }

    /// torchao's linear layers round the product before they add the bias.
    bool addsBiasSeparately(const Operation& operation) const {
        const auto* const op = std::get_if<MatMul>(&operation);
        if (op == nullptr || op->bias == kNoTensor || op->label.product == ProductLabel::kNone) return false;
        const Product& product = model_.products[op->label.product];
        const Recipe* const recipe = recipeOf(product.node);
        return product.isQuantized && recipe->linearOnly && recipe->library() == RecipeLibrary::Torchao;
    }

    void separateBias() {
        auto& op = std::get<MatMul>(program_.instructions.back().operation);
        const TensorId bias = std::exchange(op.bias, kNoTensor), y = std::exchange(op.y, program_.addLike(op.y));
        const Expr product(program_, op.y);
        (product.labelled({"its product before the bias"}) + Expr(program_, bias)).storeIn(y);
    }

    const Graph& graph_;
    LoweredModel& model_;
    Program& program_;
    std::set<TensorId> activations_;                   // The tensors that depend on the model's inputs, by owner.
    std::map<TensorId, TensorId> storedWeights_;       // Maps each variable, and each cast of one, to the variable.
    std::map<TensorId, Float8Product> kerasProducts_;  // By input.
    std::set<std::string> otherLayers_;                // Those whose matmuls no library converts.
    std::map<std::string, std::vector<TensorId>> weightsByLayer_;
    std::map<std::string, size_t> historyIndices_;
};

}  // namespace

bool Product::isCoveredBy(const Recipe& recipe) const {
    if (kind == Kind::FusedAttention) return recipe.attention;
    if (!recipe.linearOnly) return true;
    if (kind == Kind::OfActivations) return recipe.attention;
    return kind == Kind::Linear && depth % recipe.featureMultiple() == 0 && outputs % recipe.featureMultiple() == 0;
}

void findProducts(const Graph& graph, LoweredModel& model) {
    ProductFinder(graph, model).run();
}

}  // namespace mantissa
