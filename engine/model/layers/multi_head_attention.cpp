// MultiHeadAttention and GroupQueryAttention: projections around scaled dot-product attention.

#include <algorithm>
#include <numeric>

#include "engine/model/layers/layer_helpers.h"

namespace mantissa {
namespace {

using enum FieldKind;

/// What the two classes differ in.
struct AttentionHeads {
    int64_t queryHeads, keyValueHeads, depth, valueDepth;
    Shape outputFeatures;      // Empty for those of the query.
    std::vector<size_t> axes;  // Those that are attended over.
    bool isGrouped;
};

/// The query, key or value input. `steps` is the product of the axes that are attended over. Any other axes between the
/// batch and the features have been moved ahead of those, and count as `rows`.
struct AttentionInput {
    TensorId tensor, mask;
    int64_t rows, steps, features;
};

class AttentionLowerer {
public:
    AttentionLowerer(LayerCall& call, AttentionHeads heads)
        : call_(call), program_(call.program), settings_(call.settings), heads_(std::move(heads)) {
        order_.resize(program_.shape(call.rawInputs().front().tensor).size());
        std::iota(order_.begin(), order_.end(), 0);
        std::stable_partition(order_.begin(), order_.end() - 1,
                              [&](size_t axis) { return std::ranges::count(heads_.axes, axis) == 0; });
    }

    Tensors run() {
        readInputs();
        const TensorId queries = projectToHeads("query", query_, heads_.queryHeads, heads_.depth);
        const TensorId keys = projectToHeads("key", key_, heads_.keyValueHeads, heads_.depth);
        const TensorId gate = settings_.flag("use_gate")
                                  ? projectToHeads("gate", query_, heads_.queryHeads, heads_.valueDepth)
                                  : kNoTensor;
        const TensorId values = projectToHeads("value", value_, heads_.keyValueHeads, heads_.valueDepth);
        const Sdpa op = attend({queries, keys, values});

        const Shape features = heads_.outputFeatures.empty() ? Shape{query_.features} : heads_.outputFeatures;
        const TensorId gated = gate == kNoTensor ? op.y : (call_.expr(op.y) * call_.expr(gate)).id();
        const TensorId y = project("output", gated, {heads_.queryHeads, heads_.valueDepth}, features);
        // A GroupQueryAttention has its activity regularizer both itself and in this projection.
        if (heads_.isGrouped) call_.regularizeSublayer(y);
        call_.trace(program_.view(y, {query_.rows, query_.steps, elementCount(features)}));
        call_.setMask(timeStepMask(call_, "query_mask"));

        Tensors outputs{inAxesOfQuery(y, features)};
        if (op.weights != kNoTensor)
            outputs.push_back(attendsOverAllAxes() ? op.weights : program_.view(op.weights, scoresByAxis()));
        return outputs;
    }

private:
    bool attendsOverAllAxes() const { return heads_.axes.size() + 2 == order_.size(); }
    /// The number of axes that count as rows, the batch among them.
    size_t rowAxes() const { return order_.size() - 1 - heads_.axes.size(); }
    Shape scoresShape() const { return {query_.rows, heads_.queryHeads, query_.steps, key_.steps}; }

    /// Returns the scores' shape in Keras: the axes of the rows, the heads, the query's axes and then the key's.
    Shape scoresByAxis() const {
        const Shape query = program_.shape(query_.tensor), key = program_.shape(key_.tensor);
        const auto rows = static_cast<ptrdiff_t>(rowAxes());
        Shape shape(query.begin(), query.end() - 1);
        shape.insert(shape.begin() + rows, heads_.queryHeads);
        shape.insert(shape.end(), key.begin() + rows, key.end() - 1);
        return shape;
    }

    void readInputs() {
        Tensors inputs;
        for (const std::vector<MaskedTensor> given = call_.rawInputs(); const MaskedTensor& each : given) {
            const size_t first = std::ranges::find(given, each.tensor, &MaskedTensor::tensor) - given.begin();
            inputs.push_back(first < inputs.size() ? inputs[first] : call_.cast(each.tensor));
        }
        const size_t valueIndex = std::min<size_t>(1, inputs.size() - 1), keyIndex = inputs.size() - 1;
        query_ = readInput(0, inputs[0], "query_mask");
        value_ = readInput(valueIndex, inputs[valueIndex], "value_mask");
        key_ = readInput(keyIndex, inputs[keyIndex], "key_mask");
        if (key_.steps != value_.steps)
            refuse("its values have {} steps, but its keys have {}. They must be equal.", value_.steps, key_.steps);
        if (key_.rows != query_.rows || value_.rows != query_.rows)
            refuse("its inputs must all have the batch for their first axis.");
    }

    AttentionInput readInput(size_t input, TensorId x, const char* maskPort) {
        Shape shape = program_.shape(x);
        if (shape.size() < 3 || (heads_.isGrouped && shape.size() > 3))
            refuse("expected [batch, steps, features] but got {}.", describeBatched(shape));
        const TensorId mask = timeStepMask(call_, maskPort, input);
        if (!attendsOverAllAxes()) {
            requireSameRows(shape);
            if (mask != kNoTensor && heads_.axes != std::vector{shape.size() - 2})
                refuse("its input has a mask, so attention_axes must be the last axis before the features, or all.");
            x = transpose(call_.expr(x), order_).id();
            shape = program_.shape(x);
        }
        const int64_t rows = elementCount(shape, 0, rowAxes()),
                      steps = elementCount(shape, rowAxes(), shape.size() - 1);
        return {x, mask == kNoTensor ? mask : program_.view(mask, {rows, steps}), rows, steps, shape.back()};
    }

    void requireSameRows(const Shape& shape) const {
        const Shape query = program_.shape(call_.rawInputs().front().tensor);
        const auto agrees = [&](size_t axis) { return shape[axis] == query[axis]; };
        if (shape.size() == query.size() && std::ranges::all_of(std::span(order_).first(rowAxes()), agrees)) return;
        refuse("its inputs are {} and {}, but may differ only in their features and attention_axes.",
               describeBatched(query), describeBatched(shape));
    }

    /// Emits a projection whose kernel has the axes `from` and then `to`. The result is [rows, the product of `to`].
    TensorId project(const std::string& name, TensorId x, const Shape& from, const Shape& to) {
        Shape kernelShape = from;
        kernelShape.insert(kernelShape.end(), to.begin(), to.end());
        requireWithinLimits(kernelShape);
        const int64_t features = elementCount(from);
        // Keras saves a sublayer under the name of its attribute, and only some of those are public.
        const Sublayer sublayer{name + "_", (heads_.isGrouped || name == "gate" ? "/_" : "/") + name + "_dense"};
        const TensorId kernel = call_.variable({.name = name + "_kernel",
                                                .shape = kernelShape,
                                                .settingPrefix = "kernel",
                                                .sublayerPath = sublayer.path,
                                                .fanShape = {features, elementCount(to)}});
        const TensorId bias =
            settings_.flag("use_bias")
                ? call_.variable(
                      {.name = name + "_bias", .shape = to, .settingPrefix = "bias", .sublayerPath = sublayer.path})
                : kNoTensor;
        return linearProjection(call_, program_.view(x, {program_.type(x).size() / features, features}), kernel, bias,
                                sublayer);
    }

    /// Projects an input to [rows, steps, heads, depth]. The gate's projection ends in a sigmoid.
    TensorId projectToHeads(const std::string& name, const AttentionInput& source, int64_t heads, int64_t depth) {
        TensorId x = source.tensor;
        if (source.mask != kNoTensor) {
            // Zero the non-finite values at masked steps, since an attention weight of 0 does not hide NaN. Finite
            // values stay, because a query whose keys are all masked averages them.
            x = program_.addLike(x);
            program_.emit(Select{0, source.mask, source.tensor, x, true});
        }
        TensorId y = project(name, x, {source.features}, {heads, depth});
        if (name == "gate") y = program_.map({Function::Sigmoid}, y);
        call_.regularizeSublayer(y);
        return program_.view(y, {source.rows, source.steps, heads, depth});
    }

    /// Returns the "attention_mask" input as [rows or 1, heads or 1, queries, keys], or kNoTensor.
    TensorId explicitMask() {
        if (call_.rawInputs("attention_mask").empty()) return kNoTensor;
        const TensorId mask = asMask(program_, call_.rawInputs("attention_mask").front().tensor);
        const Shape scores = attendsOverAllAxes() ? scoresShape() : scoresByAxis();
        const auto pairAxes = attendsOverAllAxes() ? 2 : 2 * std::ssize(heads_.axes);
        Shape shape = program_.shape(mask);
        if (shape.size() < scores.size() && std::ssize(shape) >= pairAxes)
            shape.insert(shape.end() - pairAxes, scores.size() - shape.size(), 1);
        if (!std::ranges::equal(shape, scores, [](int64_t own, int64_t wanted) { return own == wanted || own == 1; })) {
            Shape wanted = scores;
            wanted.erase(wanted.end() - pairAxes - 1);
            refuse("its attention_mask is {}, but must be {}.", describeBatched(program_.shape(mask)),
                   describeBatched(wanted));
        }
        const TensorId aligned = program_.view(mask, shape);
        if (!attendsOverAllAxes())
            return program_.view(combineMasks(program_, Combine::Kind::Sum, {aligned}, scores), scoresShape());
        return combineMasks(program_, Combine::Kind::Sum, {aligned}, {shape[0], shape[1], scores[2], scores[3]});
    }

    /// Returns the mask of the pairs that the "attention_mask" input and "sliding_window" leave, or kNoTensor.
    TensorId pairMask() {
        using enum PointwiseFunction;
        const TensorId given = explicitMask();
        if (!settings_.has("sliding_window")) return given;
        const auto positions = [&](const Shape& along) {
            std::vector<double> values(elementCount(along));
            std::iota(values.begin(), values.end(), 0);
            return call_.expr(program_.constant({along}, values));
        };
        const Expr queries = positions({1, 1, query_.steps, 1});
        const Expr distances = apply(Abs, queries - positions({1, 1, 1, key_.steps}));
        const Expr near = apply(Less, distances, settings_.real("sliding_window"));
        return given == kNoTensor ? near.id() : apply(And, near, call_.expr(given)).id();
    }

    Sdpa attend(Attention attention) {
        attention.causal = settings_.flag("use_causal_mask");
        if (heads_.axes.size() > 1 && (settings_.has("sliding_window") || (attention.causal && !attendsOverAllAxes())))
            refuse("{} needs attention over one axis.", attention.causal ? "use_causal_mask" : "sliding_window");
        attention.queryMask = query_.mask;
        attention.pairMask = pairMask();
        attention.keyMask = key_.mask == kNoTensor ? value_.mask : key_.mask;
        if (key_.mask != kNoTensor && value_.mask != kNoTensor)
            attention.keyMask =
                combineMasks(program_, Combine::Kind::Product, {key_.mask, value_.mask}, {key_.rows, key_.steps});

        // Keras's two code paths differ in this.
        const bool returnsScores = settings_.flag("return_attention_scores");
        attention.uniformIfFullyMasked = settings_.real("dropout") == 0 && !returnsScores &&
                                         (order_.size() == 3 || call_.formulas().fusesAttentionOfAnyRank);
        attention.dropout = call_.dropoutRate("dropout");
        if (attention.dropout > 0)
            std::tie(attention.key, attention.scalars) = std::pair(call_.seededKey(), program_.scalars());
        const Sdpa op{attention, call_.result({query_.rows, query_.steps, heads_.queryHeads, heads_.valueDepth}),
                      returnsScores ? call_.result(scoresShape()) : kNoTensor};
        program_.emit(op);
        return op;
    }

    /// Gives the output the axes that the query came with, and then `features`.
    TensorId inAxesOfQuery(TensorId y, const Shape& features) {
        Shape shape = program_.shape(query_.tensor);
        shape.back() = elementCount(features);
        std::vector<size_t> back(order_.size());
        for (size_t axis = 0; axis < back.size(); ++axis) back[order_[axis]] = axis;
        const Expr restored = transpose(call_.expr(y).view(shape), back);
        shape = restored.shape();
        shape.pop_back();
        shape.insert(shape.end(), features.begin(), features.end());
        requireWithinLimits(shape);
        return restored.view(shape).id();
    }

    LayerCall& call_;
    Program& program_;
    const Settings& settings_;
    AttentionHeads heads_;
    std::vector<size_t> order_;  // The inputs' axes, with those that are attended over just before the features.
    AttentionInput query_{}, key_{}, value_{};
};

std::vector<size_t> attendedAxes(LayerCall& call) {
    const Shape shape = call.program.shape(call.rawInputs().front().tensor);
    if (shape.size() < 3) refuse("expected [batch, steps, features] but got {}.", describeBatched(shape));
    std::vector<size_t> axes(shape.size() - 2);
    std::iota(axes.begin(), axes.end(), 1);
    if (!call.settings.has("attention_axes")) return axes;

    axes = call.axes("attention_axes", shape);
    if (axes.back() == shape.size() - 1) refuse("attention_axes must name axes between the batch and the features.");
    const bool orderShows = call.settings.flag("return_attention_scores") || !call.rawInputs("attention_mask").empty();
    const auto fromStart = [&](int64_t axis) { return axis < 0 ? axis + std::ssize(shape) : axis; };
    if (orderShows && axes.size() + 2 < shape.size() &&
        !std::ranges::is_sorted(call.settings.sizes("attention_axes"), {}, fromStart))
        refuse("attention_axes must be in ascending order.");
    return axes;
}

Tensors lowerMultiHeadAttention(LayerCall& call) {
    const Settings& settings = call.settings;
    const int64_t heads = settings.integer("num_heads"), depth = settings.integer("key_dim");
    return AttentionLowerer(
               call,
               {heads, heads, depth, settings.has("value_dim") ? settings.integer("value_dim") : depth,
                settings.has("output_shape") ? settings.sizes("output_shape") : Shape{}, attendedAxes(call), false})
        .run();
}

Tensors lowerGroupedQueryAttention(LayerCall& call) {
    const int64_t heads = call.settings.integer("num_query_heads"), depth = call.settings.integer("head_dim"),
                  groups = call.settings.integer("num_key_value_heads");
    if (heads % groups != 0) refuse("num_key_value_heads is {}, but must divide the {} query heads.", groups, heads);
    return AttentionLowerer(call, {heads, groups, depth, depth, {}, {1}, true}).run();
}

Fields sharedAttentionFields() {
    return Fields{{"use_causal_mask", Flag, false, "Whether each step sees only itself and those before it."},
                  {"sliding_window", Integer, nullptr, "Each step sees only those fewer than this many steps away.", 1},
                  {"dropout", Real, 0.0, "The share of the attention weights that is dropped in training.", 0, 1},
                  {"use_bias", Flag, true, "Whether each projection adds a learnt offset."},
                  {"use_gate", Flag, false, "Whether a learnt sigmoid of the query scales each head's result."},
                  {"return_attention_scores", Flag, false, "Whether the weights are a second output."},
                  seedField(),
                  {"flash_attention", Ignored}} +
           variableFields("kernel", "glorot_uniform") + variableFields("bias", "zeros") + Fields{amaxHistoryField()};
}

}  // namespace

std::vector<LayerSpec> multiHeadAttentionLayers() {
    using enum LayerTrait;
    const std::vector<Shape> examples{{3, 4}, {5, 3}};
    const std::vector<Port> ports{
        {kMainPort, 1, 3}, {"attention_mask", 0, 1}, {"query_mask", 0, 1}, {"value_mask", 0, 1}, {"key_mask", 0, 1}};
    return {
        {.className = "MultiHeadAttention",
         .summary = "Lets each step of its first input gather from the steps of its second, or from its own.",
         .fields = Fields{required({"num_heads", Integer, 2, "How many heads attend side by side.", 1}),
                          required({"key_dim", Integer, 8, "The size of each head's queries and keys.", 1}),
                          {"value_dim", Integer, nullptr, "The size of each head's values; by default key_dim.", 1},
                          {"output_shape", Sizes, nullptr, "The features of the output; by default the query's.", 1},
                          {"attention_axes", Sizes, nullptr, "By default all between the batch and the features."}} +
                   sharedAttentionFields(),
         .lower = lowerMultiHeadAttention,
         .exampleInputs = examples,
         .ports = ports,
         .traits = {ProjectedAttention, KerasStripsInputMasks}},
        {.className = "GroupedQueryAttention",
         .summary = "Multi-head attention in which several query heads share each head of keys and values.",
         .fields = Fields{required({"num_query_heads", Integer, 4, "How many heads attend side by side.", 1}),
                          required({"num_key_value_heads", Integer, 2, "How many heads of keys and values.", 1}),
                          required({"head_dim", Integer, 4, "The size of each head.", 1})} +
                   sharedAttentionFields(),
         .lower = lowerGroupedQueryAttention,
         .exampleInputs = examples,
         .ports = ports,
         .traits = {ProjectedAttention}},
    };
}

}  // namespace mantissa
