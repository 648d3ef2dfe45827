#include "engine/generation/token_decoder.h"

#include <algorithm>
#include <cmath>

#include "engine/model/modules.h"

namespace mantissa {
namespace {

constexpr const char *kInputIds = "input_ids", *kAttentionMask = "attention_mask",
                     *kDecoderInputIds = "decoder_input_ids", *kLabels = "labels", *kLogits = "logits";
/// torch.export assumes that a dynamic size is at least this.
constexpr int64_t kMinExportedLength = 2;

/// Returns the length that the export fixed for an input, if it did.
std::optional<int64_t> fixedLengthOf(const Graph& graph, const std::string& input) {
    const Value& length = graph.findLayer(input)->config.at("batch_shape").as<Value::List>().back();
    return length.isNumber() ? std::optional(static_cast<int64_t>(length.number())) : std::nullopt;
}

void requireTokenInputs(const LoweredModel& model) {
    const std::vector<std::string> known{kInputIds, kAttentionMask, kDecoderInputIds, kLabels};
    for (const NamedTensor& input : model.inputs) {
        if (std::ranges::count(known, input.name) == 0 || model.declaredSampleShape(input).size() != 1)
            refuse("decoding cannot fill the model's input '{}'. It fills {}, each as [batch, tokens].", input.name,
                   joined(known));
    }
    if (std::ranges::count(model.inputs, kInputIds, &NamedTensor::name) == 0)
        refuse("decoding needs an input called {}.", kInputIds);
    if (model.program.shape(model.outputs.front().tensor).size() != 3)
        refuse("decoding needs {} of the shape [batch, tokens, vocabulary].", kLogits);
}

/// Adds an output for the last result of each attention module that is [batch, tokens, width].
void addAttentionOutputs(Graph& graph, const LoweredModel& model) {
    std::vector<Output> traces;
    for (const size_t index : graph.topologicalOrder()) {
        const Node& node = graph.nodes[index];
        const std::vector<MaskedTensor>& results = model.results[index];
        if (results.empty() || !displayClassOf(*graph.findLayer(node.layer)).ends_with("Attention")) continue;
        for (size_t i = 0; i < results.size(); ++i) {
            const TensorId tensor = results[i].tensor;
            if (model.program.shape(tensor).size() != 3 || !model.program.type(tensor).isReal()) continue;
            std::erase_if(traces, [&](const Output& earlier) { return earlier.name == node.layer; });
            traces.push_back({node.layer, {node.name, i}});
        }
    }
    graph.outputs.insert(graph.outputs.end(), traces.begin(), traces.end());
}

Array rowOf(TokenIds ids, int64_t length, int32_t padding) {
    ids.resize(length, padding);
    return {{1, length}, std::move(ids)};
}

/// Returns some tokens of the first row of [rows, tokens, width].
std::vector<float> tokensOf(const Array& array, int64_t first, int64_t end) {
    const int64_t width = array.shape[2];
    std::vector<float> values((end - first) * width);
    for (int64_t i = 0; i < std::ssize(values); ++i) values[i] = static_cast<float>(array.at(first * width + i));
    return values;
}

}  // namespace

bool hasTokenEncoder(const Graph& graph) {
    return graph.findLayer(kDecoderInputIds) != nullptr;
}

TokenModel tokenModelOf(const Project& project) {
    if (!project.tokenizer)
        refuse(
            "this PyTorch model has no tokenizer, so it cannot read text. `mantissa export-model` makes a project with "
            "one from a Hugging Face model.");
    if (!project.tokenizer->generates)
        refuse(
            "this model sees a whole text at once, as a masked language model does, and so cannot continue one. It can "
            "be trained and advised on.");
    TokenModel model{project.graph, *project.tokenizer, hasTokenEncoder(project.graph)};
    std::erase_if(model.graph.outputs,
                  [](const Output& output) { return output.name != kLogits && output.name != kOwnLossOutput; });
    if (std::ranges::count(model.graph.outputs, kLogits, &Output::name) == 0)
        refuse("decoding needs an output called {}.", kLogits);
    model.graph = withoutOwnLoss(std::move(model.graph));
    const LoweredModel lowered = lowerChecked(model.graph, {});
    requireTokenInputs(lowered);
    if (model.hasEncoder == model.tokenizer.decoderStartIds.empty())
        refuse("a model needs both tokenizer.decoder_start_ids and an input {}, or neither.", kDecoderInputIds);
    addAttentionOutputs(model.graph, lowered);

    const int64_t positions = model.tokenizer.maxPositions == 0 ? INT32_MAX : model.tokenizer.maxPositions;
    const auto limitOf = [&](const char* input) {
        return std::min(positions, fixedLengthOf(model.graph, input).value_or(positions));
    };
    model.vocabularySize = lowered.program.shape(lowered.outputs.front().tensor).back();
    model.maxSourceLength = limitOf(kInputIds);
    model.maxLength = limitOf(model.hasEncoder ? kDecoderInputIds : kInputIds);
    return model;
}

TokenDecoder::TokenDecoder(const TokenModel& model, TokenIds source, const Policies& policies, const Weights& weights,
                           Arena& arena)
    : model_(model), source_(std::move(source)), runner_({.graph = model.graph}, policies, weights, arena) {}

Runner::Result TokenDecoder::run(const TokenIds& ids) {
    const Graph& graph = model_.graph;
    const auto paddedLength = [&](const char* input, int64_t wanted) {
        return fixedLengthOf(graph, input).value_or(std::max(wanted, kMinExportedLength));
    };
    const char* const decoderInput = model_.hasEncoder ? kDecoderInputIds : kInputIds;
    const int64_t length = paddedLength(decoderInput, std::ssize(ids));
    Batch batch{.rows = 1, .inputs = {{decoderInput, rowOf(ids, length, ids.back())}}};
    if (graph.findLayer(kLabels) != nullptr) batch.inputs[kLabels] = rowOf({}, length, 0);
    Array mask = rowOf({}, length, 1);
    if (model_.hasEncoder) {
        const int64_t sourceLength = paddedLength(kInputIds, std::ssize(source_));
        if (sourceLength != std::ssize(source_) && graph.findLayer(kAttentionMask) == nullptr)
            refuse("the model has no {}, so the text must have {} tokens.", kAttentionMask, sourceLength);
        batch.inputs[kInputIds] = rowOf(source_, sourceLength, source_.back());
        mask = rowOf(TokenIds(source_.size(), 1), sourceLength, 0);
    }
    if (graph.findLayer(kAttentionMask) != nullptr) batch.inputs[kAttentionMask] = std::move(mask);
    return runner_.run(Mode::Infer, filledTo(std::move(batch), fixedBatchSizeOf(graph).value_or(1)), {.step = 1});
}

void TokenDecoder::readLogits(TokenIds ids, int64_t first) {
    const Runner::Result result = run(ids);
    const Array all = result.readRows(result.plan().outputs.front().tensor, 1);
    logits_.clear();
    for (int64_t position = first; position < std::ssize(ids); ++position)
        logits_[position] = tokensOf(all, position, position + 1);
    lastIds_ = std::move(ids);
}

std::vector<float> TokenDecoder::nextLogits(const TokenIds& ids, const TokenIds& guess) {
    const auto beginsWithIds = [&](const TokenIds& other) {
        return std::ranges::mismatch(ids, other).in1 == ids.end();
    };
    const int64_t last = std::ssize(ids) - 1;
    if (!logits_.contains(last) || !beginsWithIds(lastIds_)) {
        TokenIds padded = beginsWithIds(guess) ? guess : ids;
        padded.resize(std::min(model_.maxLength, (last / kLengthStep + 1) * kLengthStep), ids.back());
        readLogits(std::move(padded), last);
    }
    // A causal model does not look at the padding, but an overflow there can spread as a weight of 0 times infinity.
    const auto isFinite = [](float logit) { return std::isfinite(logit); };
    if (lastIds_ != ids && !std::ranges::all_of(logits_.at(last), isFinite)) readLogits(ids, last);
    return logits_.at(last);
}

std::vector<NamedArray> TokenDecoder::trace(const TokenIds& ids) {
    const Runner::Result result = run(ids);
    std::vector<NamedArray> traces;
    for (const auto& [name, tensor] : result.plan().outputs) {
        Array array = result.readRows(tensor, 1);
        if (name == kLogits) array = {{1, std::ssize(ids), array.shape[2]}, tokensOf(array, 0, std::ssize(ids))};
        traces.push_back({name, std::move(array)});
    }
    std::ranges::rotate(traces, traces.begin() + 1);
    return traces;
}

}  // namespace mantissa
