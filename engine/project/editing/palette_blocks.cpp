#include "engine/project/editing/palette_blocks.h"

#include <algorithm>

#include "engine/model/lowering.h"

namespace mantissa {

/// Adds layers to the end of a chain.
class BlockBuilder {
public:
    BlockBuilder(GraphEditor& editor, const std::string& folder, int64_t given)
        : editor_(editor), folder_(folder), last_(folder + "input"), given_(given), nodes_{last_} {}

    /// The size of the last axis of the block's input, or `usual` if that is unknown.
    int64_t widthOr(int64_t usual) const { return given_ < 1 ? usual : given_; }
    const std::string& last() const { return last_; }
    const NodeNames& nodes() const { return nodes_; }

    void append(const std::string& name, const char* className, const Config& config = {}) {
        editor_.rename(editor_.add(className, config), folder_ + name);
        editor_.insertAfter(last_, folder_ + name);
        nodes_.insert(last_ = folder_ + name);
    }

    void merge(const std::string& name, const char* className, const std::string& earlier) {
        append(name, className);
        editor_.connect({earlier}, last_);
    }

private:
    GraphEditor& editor_;
    std::string folder_, last_;
    int64_t given_;
    NodeNames nodes_;
};

namespace {

void transformer(BlockBuilder& block) {
    const int64_t width = block.widthOr(128), heads = width % 4 == 0 ? 4 : 1;
    std::string stream = block.last();
    block.append("norm_1", "LayerNormalization");
    block.append("attention", "MultiHeadAttention",
                 {{"num_heads", heads}, {"key_dim", width / heads}, {"use_causal_mask", true}});
    block.merge("sum_1", "Add", stream);
    stream = block.last();
    block.append("norm_2", "LayerNormalization");
    block.append("expand", "Dense", {{"units", 4 * width}, {"activation", "gelu"}});
    block.append("project", "Dense", {{"units", width}});
    block.merge("sum_2", "Add", stream);
}

/// The initialiser that EfficientNet's authors use for every kernel.
Value byFanOut() {
    return Configured{"VarianceScaling", {{"scale", 2.0}, {"mode", "fan_out"}}}.asValue();
}

Config convolution(int64_t filters, int size, int stride = 1) {
    Config config{{"filters", filters}, {"kernel_size", size}, {"use_bias", false}, {"kernel_initializer", byFanOut()}};
    if (size > 1) config["padding"] = "same";
    if (stride > 1) config["strides"] = stride;
    return config;
}

/// Appends batch normalisation with a momentum of 0.9. At Keras's 0.99, the moving statistics would lag behind a short
/// run.
void normalize(BlockBuilder& block, const std::string& prefix, const char* activation = nullptr) {
    block.append(prefix + "bn", "BatchNormalization", {{"momentum", 0.9}});
    if (activation != nullptr) block.append(prefix + "activation", "Activation", {{"activation", activation}});
}

void residual(BlockBuilder& block) {
    const std::string given = block.last();
    for (const std::string prefix : {"first_", "second_"}) {
        block.append(prefix + "conv", "Conv2D", convolution(block.widthOr(32), 3));
        normalize(block, prefix, prefix == "first_" ? "relu" : nullptr);
    }
    block.merge("sum", "Add", given);
    block.append("activation", "Activation", {{"activation", "relu"}});
}

/// The sizes of an inverted residual block (MobileNetV2, EfficientNet). `from` and `to` are channel counts.
struct MbConv {
    int64_t from, to;
    int expansion, size, stride;
    double dropRate = 0;
};

void squeezeAndExcite(BlockBuilder& block, const std::string& prefix, int64_t channels, int64_t squeezed) {
    const std::string features = block.last();
    const auto gate = [&](const char* name, int64_t filters, const char* activation) {
        block.append(
            prefix + name, "Conv2D",
            {{"filters", filters}, {"kernel_size", 1}, {"activation", activation}, {"kernel_initializer", byFanOut()}});
    };
    block.append(prefix + "se_squeeze", "GlobalAveragePooling2D", {{"keepdims", true}});
    gate("se_reduce", squeezed, "silu");
    gate("se_expand", channels, "sigmoid");
    block.merge(prefix + "se_excite", "Multiply", features);
}

void appendMbConv(BlockBuilder& block, const std::string& prefix, const MbConv& shape) {
    const std::string given = block.last();
    const int64_t wide = shape.from * shape.expansion;
    if (shape.expansion > 1) {
        block.append(prefix + "expand_conv", "Conv2D", convolution(wide, 1));
        normalize(block, prefix + "expand_", "silu");
    }
    block.append(prefix + "dwconv", "DepthwiseConv2D",
                 {{"kernel_size", shape.size},
                  {"strides", shape.stride},
                  {"padding", "same"},
                  {"use_bias", false},
                  {"depthwise_initializer", byFanOut()}});
    normalize(block, prefix, "silu");
    squeezeAndExcite(block, prefix, wide, std::max<int64_t>(1, shape.from / 4));
    block.append(prefix + "project_conv", "Conv2D", convolution(shape.to, 1));
    normalize(block, prefix + "project_");
    if (shape.stride > 1 || shape.from != shape.to) return;
    if (shape.dropRate > 0)
        block.append(prefix + "drop", "Dropout", {{"rate", shape.dropRate}, {"noise_shape", batchShapeOf({1, 1, 1})}});
    block.merge(prefix + "add", "Add", given);
}

void mbConv(BlockBuilder& block) {
    appendMbConv(block, "", {block.widthOr(32), block.widthOr(32), 6, 3, 1});
}

/// Layers with weights have the names that they have in Keras, so that Keras's weights load.
void efficientNetB0(BlockBuilder& block) {
    struct Stage {
        int channels, repeats, size, stride;
    };
    constexpr std::array<Stage, 7> kStages{
        {{16, 1, 3, 1}, {24, 2, 3, 2}, {40, 2, 5, 2}, {80, 3, 3, 2}, {112, 3, 5, 1}, {192, 4, 5, 2}, {320, 1, 3, 1}}};
    constexpr double kBlocksPerUnitOfRate = 80;  // The drop rate would reach 0.2 after the last of the sixteen.
    block.append("rescaling", "Rescaling", {{"scale", 1.0 / 255}});
    block.append("normalization", "Normalization");
    int64_t channels = 32;
    block.append("stem_conv", "Conv2D", convolution(channels, 3, 2));
    normalize(block, "stem_", "silu");
    for (int number = 1, blocks = 0; const Stage& stage : kStages) {
        for (int repeat = 0; repeat < stage.repeats; ++repeat) {
            appendMbConv(block, fmt::format("block{}{}_", number, static_cast<char>('a' + repeat)),
                         {channels, stage.channels, number == 1 ? 1 : 6, stage.size, repeat == 0 ? stage.stride : 1,
                          blocks++ / kBlocksPerUnitOfRate});
            channels = stage.channels;
        }
        ++number;
    }
    block.append("top_conv", "Conv2D", convolution(1280, 1));
    normalize(block, "top_", "silu");
    block.append("avg_pool", "GlobalAveragePooling2D");
}

int64_t widthAt(const Graph& graph, const std::string& node) {
    const LoweredModel model = lower(graph, {});
    const std::vector<Signal>& results = model.results[graph.findNode(node) - graph.nodes.data()];
    return results.empty() ? kOpenSize : results[0].shape.back();
}

}  // namespace

NodeNames PaletteBlock::grow(Project& project, GraphEditor& editor, const std::string& entry) const {
    BlockBuilder block(editor, editor.freeFolder(folder), widthAt(project.graph, entry));
    editor.rename(entry, block.last());
    build(block);
    return block.nodes();
}

const std::vector<PaletteBlock>& paletteBlocks() {
    static const std::vector<PaletteBlock> blocks{
        {"ResidualBlock", "Two normalised convolutions, whose result is added to their input.", "residual", residual},
        {"MBConvBlock",
         "Widens an image sixfold, filters each channel, gates the channels, and narrows it again around a residual "
         "sum.",
         "mbconv", mbConv},
        {"EfficientNetB0",
         "Sixteen MBConv blocks and average pooling, untrained. It takes pixels from 0 to 255, and gives 1,280 "
         "features.",
         "efficientnetb0", efficientNetB0},
        {"TransformerBlock",
         "Causal self-attention and a feed-forward pair, each after a normalisation and around a residual sum.",
         "transformer", transformer},
    };
    return blocks;
}

const PaletteBlock* findPaletteBlock(const std::string& name) {
    const auto found = std::ranges::find(paletteBlocks(), name, &PaletteBlock::name);
    return found == paletteBlocks().end() ? nullptr : &*found;
}

}  // namespace mantissa
