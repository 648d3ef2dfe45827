#include "engine/project/editing/palette_blocks.h"

#include <algorithm>

#include "engine/model/lowering.h"

namespace mantissa {

/// Adds layers to the end of a chain.
class BlockBuilder {
public:
    BlockBuilder(GraphEditor& editor, const std::string& scope, int64_t inputWidth)
        : editor_(editor), scope_(scope), last_(scope + "input"), inputWidth_(inputWidth), nodes_{last_} {}

    /// Returns the size of the last axis of the block's input, or `fallback` if that is unknown.
    int64_t widthOr(int64_t fallback) const { return inputWidth_ < 1 ? fallback : inputWidth_; }
    const std::string& last() const { return last_; }
    const NodeNames& nodes() const { return nodes_; }

    void append(const std::string& name, const char* className, const Config& config = {}) {
        editor_.rename(editor_.add(className, config), scope_ + name);
        editor_.insertAfter(last_, scope_ + name);
        nodes_.insert(last_ = scope_ + name);
    }

    void appendMerge(const std::string& name, const char* className, const std::string& earlier) {
        append(name, className);
        editor_.connect({earlier}, last_);
    }

private:
    GraphEditor& editor_;
    std::string scope_, last_;
    int64_t inputWidth_;
    NodeNames nodes_;
};

namespace {

void buildTransformerBlock(BlockBuilder& block) {
    const int64_t width = block.widthOr(128), heads = width % 4 == 0 ? 4 : 1;
    std::string shortcut = block.last();
    block.append("norm_1", "LayerNormalization");
    block.append("attention", "MultiHeadAttention",
                 {{"num_heads", heads}, {"key_dim", width / heads}, {"use_causal_mask", true}});
    block.appendMerge("sum_1", "Add", shortcut);
    shortcut = block.last();
    block.append("norm_2", "LayerNormalization");
    block.append("expand", "Dense", {{"units", 4 * width}, {"activation", "gelu"}});
    block.append("project", "Dense", {{"units", width}});
    block.appendMerge("sum_2", "Add", shortcut);
}

/// Returns the initialiser that EfficientNet's authors use for every kernel.
Value fanOutInitializer() {
    return ClassConfig{"VarianceScaling", {{"scale", 2.0}, {"mode", "fan_out"}}}.asValue();
}

Config convConfig(int64_t filters, int size, int stride = 1) {
    Config config{
        {"filters", filters}, {"kernel_size", size}, {"use_bias", false}, {"kernel_initializer", fanOutInitializer()}};
    if (size > 1) config["padding"] = "same";
    if (stride > 1) config["strides"] = stride;
    return config;
}

/// Appends batch normalisation with a momentum of 0.9. At Keras's 0.99, the moving statistics would lag behind a short
/// run.
void appendBatchNorm(BlockBuilder& block, const std::string& prefix, const char* activation = nullptr) {
    block.append(prefix + "bn", "BatchNormalization", {{"momentum", 0.9}});
    if (activation != nullptr) block.append(prefix + "activation", "Activation", {{"activation", activation}});
}

void buildResidualBlock(BlockBuilder& block) {
    const std::string shortcut = block.last();
    for (const std::string prefix : {"first_", "second_"}) {
        block.append(prefix + "conv", "Conv2D", convConfig(block.widthOr(32), 3));
        appendBatchNorm(block, prefix, prefix == "first_" ? "relu" : nullptr);
    }
    block.appendMerge("sum", "Add", shortcut);
    block.append("activation", "Activation", {{"activation", "relu"}});
}

/// The sizes of an inverted residual block (MobileNetV2, EfficientNet). `from` and `to` are channel counts.
struct MbConv {
    int64_t from, to;
    int expansion, size, stride;
    double dropRate = 0;
};

void appendSqueezeAndExcite(BlockBuilder& block, const std::string& prefix, int64_t channels, int64_t squeezed) {
    const std::string features = block.last();
    const auto gate = [&](const char* name, int64_t filters, const char* activation) {
        block.append(prefix + name, "Conv2D",
                     {{"filters", filters},
                      {"kernel_size", 1},
                      {"activation", activation},
                      {"kernel_initializer", fanOutInitializer()}});
    };
    block.append(prefix + "se_squeeze", "GlobalAveragePooling2D", {{"keepdims", true}});
    gate("se_reduce", squeezed, "silu");
    gate("se_expand", channels, "sigmoid");
    block.appendMerge(prefix + "se_excite", "Multiply", features);
}

void appendMbConv(BlockBuilder& block, const std::string& prefix, const MbConv& shape) {
    const std::string shortcut = block.last();
    const int64_t expandedChannels = shape.from * shape.expansion;
    if (shape.expansion > 1) {
        block.append(prefix + "expand_conv", "Conv2D", convConfig(expandedChannels, 1));
        appendBatchNorm(block, prefix + "expand_", "silu");
    }
    block.append(prefix + "dwconv", "DepthwiseConv2D",
                 {{"kernel_size", shape.size},
                  {"strides", shape.stride},
                  {"padding", "same"},
                  {"use_bias", false},
                  {"depthwise_initializer", fanOutInitializer()}});
    appendBatchNorm(block, prefix, "silu");
    appendSqueezeAndExcite(block, prefix, expandedChannels, std::max<int64_t>(1, shape.from / 4));
    block.append(prefix + "project_conv", "Conv2D", convConfig(shape.to, 1));
    appendBatchNorm(block, prefix + "project_");
    if (shape.stride > 1 || shape.from != shape.to) return;
    if (shape.dropRate > 0)
        block.append(prefix + "drop", "Dropout", {{"rate", shape.dropRate}, {"noise_shape", batchShapeOf({1, 1, 1})}});
    block.appendMerge(prefix + "add", "Add", shortcut);
}

void buildMbConvBlock(BlockBuilder& block) {
    appendMbConv(block, "", {block.widthOr(32), block.widthOr(32), 6, 3, 1});
}

/// Builds EfficientNetB0. Layers with weights have the names that they have in Keras, so that Keras's weights load.
void buildEfficientNetB0(BlockBuilder& block) {
    struct Stage {
        int channels, repeats, size, stride;
    };
    constexpr std::array<Stage, 7> kStages{
        {{16, 1, 3, 1}, {24, 2, 3, 2}, {40, 2, 5, 2}, {80, 3, 3, 2}, {112, 3, 5, 1}, {192, 4, 5, 2}, {320, 1, 3, 1}}};
    constexpr double kBlocksPerUnitOfRate = 80;  // The drop rate would reach 0.2 after the last of the sixteen.
    block.append("rescaling", "Rescaling", {{"scale", 1.0 / 255}});
    block.append("normalization", "Normalization");
    int64_t channels = 32;
    block.append("stem_conv", "Conv2D", convConfig(channels, 3, 2));
    appendBatchNorm(block, "stem_", "silu");
    for (int number = 1, blocks = 0; const Stage& stage : kStages) {
        for (int repeat = 0; repeat < stage.repeats; ++repeat) {
            appendMbConv(block, fmt::format("block{}{}_", number, static_cast<char>('a' + repeat)),
                         {channels, stage.channels, number == 1 ? 1 : 6, stage.size, repeat == 0 ? stage.stride : 1,
                          blocks++ / kBlocksPerUnitOfRate});
            channels = stage.channels;
        }
        ++number;
    }
    block.append("top_conv", "Conv2D", convConfig(1280, 1));
    appendBatchNorm(block, "top_", "silu");
    block.append("avg_pool", "GlobalAveragePooling2D");
}

int64_t widthAt(const Graph& graph, const std::string& node) {
    const LoweredModel model = lower(graph, {});
    const std::vector<MaskedTensor>& results = model.results[graph.findNode(node) - graph.nodes.data()];
    return results.empty() || results[0].shape.empty() ? kDynamicSize : results[0].shape.back();
}

}  // namespace

NodeNames PaletteBlock::expand(Project& project, GraphEditor& editor, const std::string& entry) const {
    BlockBuilder block(editor, editor.uniqueScope(scope), widthAt(project.graph, entry));
    editor.rename(entry, block.last());
    build(block);
    return block.nodes();
}

const std::vector<PaletteBlock>& paletteBlocks() {
    static const std::vector<PaletteBlock> blocks{
        {"ResidualBlock", "Two normalised convolutions, whose result is added to their input.", "residual",
         buildResidualBlock},
        {"MBConvBlock",
         "Widens an image sixfold, filters each channel, gates the channels, and narrows it again around a residual "
         "sum.",
         "mbconv", buildMbConvBlock},
        {"EfficientNetB0",
         "Sixteen MBConv blocks and average pooling, untrained. It takes pixels from 0 to 255, and gives 1,280 "
         "features.",
         "efficientnetb0", buildEfficientNetB0},
        {"TransformerBlock",
         "Causal self-attention and a feed-forward pair, each after a normalisation and around a residual sum.",
         "transformer", buildTransformerBlock},
    };
    return blocks;
}

const PaletteBlock* findPaletteBlock(const std::string& name) {
    const auto found = std::ranges::find(paletteBlocks(), name, &PaletteBlock::name);
    return found == paletteBlocks().end() ? nullptr : &*found;
}

}  // namespace mantissa
