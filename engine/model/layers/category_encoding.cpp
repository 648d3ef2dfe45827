// The layers that turn values into categories: IntegerLookup, Hashing, Discretization and CategoryEncoding. Their
// indices are integers, which no policy rounds.

#include "engine/model/layers/category_encoding.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "engine/model/layers/layer_helpers.h"

namespace mantissa {
namespace {

/// An index that no encoding counts.
constexpr double kNoCategory = -1;

Expr integerTable(Program& program, std::vector<double> values) {
    const Shape shape{std::ssize(values)};
    return {program, program.constant(TensorType::integers(shape), std::move(values))};
}

/// Returns table[indices], for a table of one axis.
Expr tableEntries(const Expr& table, const Expr& indices) {
    Program& program = table.program();
    const int64_t count = elementCount(indices.shape());
    const TensorId entries = program.add(table.resultType({count, 1}));
    program.emit(Gather{indices.view({count}).id(), table.view({table.shape()[0], 1}).id(), entries});
    return Expr(program, entries).view(indices.shape());
}

/// Returns how many entries of a sorted table are at most x, by binary search. NaN is above them all.
Expr entriesAtMost(const Expr& table, const Expr& x) {
    const auto size = static_cast<uint64_t>(table.shape()[0]);
    Expr count = integerTable(x.program(), {0});
    for (uint64_t step = std::bit_floor(size); step > 0; step /= 2) {
        const Expr more =
            apply(PointwiseFunction::Minimum, count + static_cast<double>(step), static_cast<double>(size));
        count = where(apply(PointwiseFunction::Less, x, tableEntries(table, more - 1)), count, more);
    }
    return count;
}

Expr isIndexBelow(const Expr& indices, int64_t end) {
    using enum PointwiseFunction;
    return apply(And, apply(LessEqual, 0, indices), apply(Less, indices, static_cast<double>(end)));
}

/// Returns the input uncast, or truncated to integers if it is floating point.
Expr integerInput(LayerCall& call) {
    return call.expr(call.rawInputs().front().tensor).castLike(TensorType::integers({}));
}

/// Returns [rows, depth]: for each row of `indices`, the sum of the weights of each index. One out of range is left
/// out.
Expr countIndices(const Expr& indices, int64_t rows, int64_t depth, const Expr& weights) {
    Program& program = indices.program();
    const int64_t size = elementCount(indices.shape());
    const TensorId counts = program.add({{rows, depth}, accumulatorFor(weights.format())});
    std::vector<double> starts(rows);
    for (int64_t row = 0; row < rows; ++row) starts[row] = static_cast<double>(row * depth);
    const Expr byRow = indices.view({rows, size / rows});
    const Expr isCounted = isIndexBelow(byRow, depth);
    const Expr own = where(isCounted, byRow, 0);
    const Expr places = where(isCounted, own + integerTable(program, starts).view({rows, 1}), kNoCategory);
    program.emit(
        ScatterAdd{places.view({size}).id(), weights.view({size, 1}).id(), program.view(counts, {rows * depth, 1})});
    return {program, counts};
}

/// Encodes indices from 0 to depth - 1 as the setting "output_mode" says. The result is indices, or else has `type`.
Expr encodeIndices(LayerCall& call, const Expr& indices, int64_t depth, const TensorType& type,
                   const std::optional<Expr>& weights = {}) {
    const std::string& mode = call.settings.choice("output_mode");
    if (mode == "int") return indices;
    Shape shape = indices.shape();
    if (mode != "one_hot" && shape.size() != 2)
        refuse("output_mode '{}' needs [batch, values] but got {}. Reshape the input.", mode, describeBatched(shape));
    if (mode != "one_hot" || (shape.size() > 1 && shape.back() == 1)) shape.pop_back();
    const int64_t rows = elementCount(shape);
    shape.push_back(depth);
    requireWithinLimits(shape);

    Expr counts = countIndices(indices, rows, depth,
                               weights ? *weights : call.expr(call.program.filled({indices.shape()}, true)));
    if (mode == "multi_hot") counts = apply(PointwiseFunction::Minimum, counts, 1);
    return counts.view(shape).castLike(type);
}

/// The indices of an IntegerLookup: the mask token's, then those for unknown tokens, and then the vocabulary's.
struct LookupIndices {
    explicit LookupIndices(const Settings& settings)
        : firstUnknown(settings.has("mask_token") && settings.choice("output_mode") == "int" ? 1 : 0),
          firstToken(firstUnknown + settings.integer("num_oov_indices")),
          tokens(settings.reals("vocabulary")) {
        const auto special = [&](int64_t i) { return settings.real(i < firstUnknown ? "mask_token" : "oov_token"); };
        listsSpecialTokens = std::ssize(tokens) >= firstToken;
        for (int64_t i = 0; i < firstToken && listsSpecialTokens; ++i) listsSpecialTokens = tokens[i] == special(i);
        if (listsSpecialTokens) tokens.erase(tokens.begin(), tokens.begin() + firstToken);
        depth = firstToken + std::ssize(tokens);

        if (tokens.empty()) refuse("its vocabulary has no tokens.");
        if (settings.has("mask_token") && std::ranges::count(tokens, settings.real("mask_token")) > 0)
            refuse("its vocabulary holds the mask_token, {}. Remove it from one.", settings.integer("mask_token"));
        if (settings.has("max_tokens") && depth > settings.integer("max_tokens"))
            refuse("it has {} indices, but max_tokens is {}.", depth, settings.integer("max_tokens"));
        if (!settings.flag("pad_to_max_tokens")) return;
        if (!settings.has("max_tokens")) refuse("pad_to_max_tokens needs max_tokens.");
        depth = settings.integer("max_tokens");
    }

    int64_t firstUnknown, firstToken;
    std::vector<double> tokens;
    bool listsSpecialTokens = false;  // Whether the setting "vocabulary" begins with the mask and the unknown tokens.
    int64_t depth = 0;                // The width of an encoding.
};

Expr unknownTokenIndices(const Settings& settings, const LookupIndices& layout, const Expr& x) {
    const double count = settings.real("num_oov_indices");
    if (count == 0) return x.scalar(kNoCategory);
    const bool hashes = settings.choice("oov_method") == "farmhash";
    return apply(hashes ? PointwiseFunction::HashBucket : PointwiseFunction::Remainder, x, count) +
           static_cast<double>(layout.firstUnknown);
}

Expr indicesOfTokens(const Settings& settings, const LookupIndices& layout, const Expr& x) {
    std::vector<size_t> order(layout.tokens.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::sort(order, {}, [&](size_t i) { return layout.tokens[i]; });
    std::vector<double> sorted, indices;
    for (const size_t i : order) {
        if (!sorted.empty() && sorted.back() == layout.tokens[i])
            refuse("its vocabulary holds {:.0f} twice. Keep one.", sorted.back());
        sorted.push_back(layout.tokens[i]);
        indices.push_back(static_cast<double>(layout.firstToken + static_cast<int64_t>(i)));
    }

    using enum PointwiseFunction;
    const Expr keys = integerTable(x.program(), std::move(sorted));
    const Expr nearest = apply(Maximum, entriesAtMost(keys, x) - 1, 0);
    Expr found = where(apply(Equal, tableEntries(keys, nearest), x),
                       tableEntries(integerTable(x.program(), std::move(indices)), nearest),
                       unknownTokenIndices(settings, layout, x));
    if (!settings.has("mask_token")) return found;
    return where(apply(Equal, x, x.scalar(settings.real("mask_token"))), layout.firstUnknown == 1 ? 0 : kNoCategory,
                 found);
}

Expr tokensOfIndices(const Settings& settings, const LookupIndices& layout, const Expr& x) {
    if (settings.choice("output_mode") != "int") refuse("invert needs the output_mode 'int'.");
    const auto first = static_cast<double>(layout.firstToken);
    const Expr place = apply(PointwiseFunction::Maximum, x, -1) - first;
    const Expr isToken = isIndexBelow(place, std::ssize(layout.tokens));
    Expr tokens = where(isToken, tableEntries(integerTable(x.program(), layout.tokens), where(isToken, place, 0)),
                        x.scalar(settings.real("oov_token")));
    if (!settings.has("mask_token")) return tokens;
    return where(apply(PointwiseFunction::Equal, x, 0), x.scalar(settings.real("mask_token")), tokens);
}

Tensors lowerIntegerLookup(LayerCall& call) {
    const Settings& settings = call.settings;
    const LookupIndices layout(settings);
    const Expr x = integerInput(call);
    if (settings.flag("invert")) return {tokensOfIndices(settings, layout, x).id()};
    const Expr indices = indicesOfTokens(settings, layout, x);
    if (settings.choice("output_mode") != "tf_idf")
        return {encodeIndices(call, indices, layout.depth, TensorType::integers({})).id()};
    const Expr counts = encodeIndices(call, indices, layout.depth, {});
    return {(counts * call.expr(call.program.constant({{layout.depth}}, idfWeightOfEachOutput(settings)))).id()};
}

Tensors lowerHashing(LayerCall& call) {
    using enum PointwiseFunction;
    const double bins = call.settings.real("num_bins");
    const Expr x = integerInput(call);
    const bool masks = call.settings.has("mask_value") && bins > 1;
    Expr indices = apply(HashBucket, x, masks ? bins - 1 : bins);
    if (masks) {
        const Expr given = call.expr(call.rawInputs().front().tensor);
        indices = where(apply(Equal, given, given.scalar(call.settings.real("mask_value"))), 0, indices + 1);
    }
    // Keras drops a last axis of 1 here, and again as it encodes.
    const Shape shape = indices.shape();
    if (call.settings.choice("output_mode") == "one_hot" && shape.size() > 1 && shape.back() == 1)
        indices = indices.view({shape.begin(), shape.end() - 1});
    return {encodeIndices(call, indices, call.settings.integer("num_bins"), {{}, call.variableFormat()}).id()};
}

/// Under every policy, the values and the boundaries are compared in float32.
Tensors lowerDiscretization(LayerCall& call) {
    const std::vector<double> boundaries = call.settings.reals("bin_boundaries");
    if (!std::ranges::is_sorted(boundaries)) refuse("bin_boundaries must be in ascending order.");
    const Expr x = call.expr(call.rawInputs().front().tensor).castLike({});
    const Expr bins = entriesAtMost(call.expr(call.program.constant({{std::ssize(boundaries)}}, boundaries)), x);
    return {encodeIndices(call, bins, std::ssize(boundaries) + 1, call.resultType({})).id()};
}

Tensors lowerCategoryEncoding(LayerCall& call) {
    const Expr indices = integerInput(call);
    const int64_t depth = call.settings.integer("num_tokens");
    const Tensors weights = call.inputs(kCountWeightsPort);
    if (weights.empty()) return {encodeIndices(call, indices, depth, {{}, call.variableFormat()}).id()};
    if (call.settings.choice("output_mode") != "count" || call.program.shape(weights[0]) != indices.shape())
        refuse("count_weights needs the output_mode 'count', and the shape of the input.");
    return {encodeIndices(call, indices, depth, call.resultType({}), call.expr(weights[0])).id()};
}

Fields outputModeFields(const std::vector<std::string>& modes) {
    return {choiceField("output_mode", modes.front(), "How the categories are given out.", modes),
            {"sparse", FieldKind::Unsupported, false}};
}

Fields integerLookupFields() {
    using enum FieldKind;
    return Fields{
               required({"vocabulary", Sizes, Value::List{1, 2, 3}, "The known tokens.", INT32_MIN, INT32_MAX}),
               {"num_oov_indices", Integer, 1, "How many indices the unknown tokens share.", 0, 1 << 24},
               choiceField("oov_method", "floormod", "How an unknown token picks one.", {"floormod", "farmhash"}),
               {"mask_token", Integer, nullptr, "The token that is padding, and gets index 0.", INT32_MIN, INT32_MAX},
               {"oov_token", Integer, -1, "What invert gives for an unknown index.", INT32_MIN, INT32_MAX},
               {"invert", Flag, false, "Whether it turns indices back into tokens."},
               {"max_tokens", Integer, nullptr, "The most indices that it may have.", 2},
               {"pad_to_max_tokens", Flag, false, "Whether an encoding is max_tokens wide."},
               {"idf_weights", Reals, nullptr, "For tf_idf, the weight of each token."},
               {"salt", Unsupported},
               {"vocabulary_dtype", Unsupported, "int64"},
               {"vocabulary_size", Ignored},
               {"has_input_vocabulary", Ignored}} +
           outputModeFields({"int", "one_hot", "multi_hot", "count", "tf_idf"});
}

}  // namespace

std::vector<double> idfWeightOfEachOutput(const Settings& settings) {
    const LookupIndices layout(settings);
    const size_t listed = settings.reals("vocabulary").size();
    std::vector<double> weights = settings.has("idf_weights") ? settings.reals("idf_weights") : std::vector<double>{};
    if (weights.size() != listed)
        refuse("tf_idf needs {} idf_weights, one for each token, but has {}.", listed, weights.size());
    const double mean = std::accumulate(weights.begin(), weights.end(), 0.0) / static_cast<double>(listed);
    if (!layout.listsSpecialTokens) weights.insert(weights.begin(), layout.firstToken, mean);
    constexpr int64_t kMaxTokens = int64_t{1} << 29;
    if (layout.depth > kMaxTokens) refuse("max_tokens is past the limit of {}.", kMaxTokens);
    weights.resize(layout.depth);
    return weights;
}

std::vector<LayerSpec> categoryEncodingLayers() {
    using enum FieldKind;
    const Fields modes = outputModeFields({"int", "one_hot", "multi_hot", "count"});
    return {
        {.className = kIntegerLookupClass,
         .summary = "Replaces each integer with its index in a vocabulary.",
         .fields = integerLookupFields(),
         .lower = lowerIntegerLookup},
        {.className = "Hashing",
         .summary = "Puts each integer into one of a fixed number of bins, by its hash.",
         .fields = Fields{required({"num_bins", Integer, 16, "The number of bins.", 1, INT32_MAX}),
                          {"mask_value", Integer, nullptr, "The value that has bin 0 to itself.", INT32_MIN, INT32_MAX},
                          {"salt", Unsupported}} +
                   modes,
         .lower = lowerHashing},
        {.className = "Discretization",
         .summary = "Replaces each number with the index of the range that it lies in.",
         .fields = Fields{required({"bin_boundaries", Reals, Value::List{-1.0, 0.0, 1.0},
                                    "Where each range begins, but for the first."}),
                          {"num_bins", Ignored},
                          {"epsilon", Ignored}} +
                   modes,
         .lower = lowerDiscretization,
         .traits = {LayerTrait::KerasRefusesTrainable}},
        {.className = "CategoryEncoding",
         .summary = "Turns indices into flags or counts, one for each category.",
         .fields = Fields{required({"num_tokens", Integer, 16, "The number of categories, which count from 0.", 1})} +
                   outputModeFields({"multi_hot", "one_hot", "count"}),
         .lower = lowerCategoryEncoding,
         .ports = {{}, {kCountWeightsPort, 0, 1}}},
    };
}

}  // namespace mantissa
