// The rules of the framework `pytorch`, as read from the source of PyTorch 2.13 for CUDA. docs/reference/pytorch.md
// describes them.

#include "engine/model/frameworks/framework_rules.h"

namespace mantissa {
namespace {

void addRules(std::map<std::string, Autocast>& rules, Autocast rule, std::initializer_list<const char*> names) {
    for (const char* const name : names) rules[name] = rule;
}

/// CUDA's lists in ATen/autocast_mode.h, with the composite operations that end in one of theirs.
std::map<std::string, Autocast> autocastOperations() {
    std::map<std::string, Autocast> rules;
    addRules(rules, Autocast::Narrow,
             {"linear", "matmul", "mm", "bmm", "mv", "addmm", "baddbmm", "einsum", "conv1d", "conv2d", "conv3d",
              "conv_transpose1d", "conv_transpose2d", "prelu", "scaled_dot_product_attention", "lstm_cell", "gru_cell",
              "rnn_tanh_cell", "rnn_relu_cell"});
    addRules(rules, Autocast::Float16, {"lstm", "gru", "rnn_tanh", "rnn_relu"});  // cuDNN's own rule.
    addRules(rules, Autocast::Float32,
             {"exp", "expm1", "log", "log2", "log10", "log1p", "reciprocal", "rsqrt", "pow", "square", "sinh", "cosh",
              "tan", "softplus"});
    addRules(rules, Autocast::Float32,
             {"layer_norm", "rms_norm", "group_norm", "softmax", "log_softmax", "sum", "cumsum", "logsumexp", "norm",
              "linalg_vector_norm", "cosine_similarity"});
    addRules(rules, Autocast::Float32,
             {"cross_entropy_loss", "soft_cross_entropy_loss", "nll_loss", "mse_loss", "l1_loss", "smooth_l1_loss",
              "huber_loss", "kl_div", "binary_cross_entropy", "binary_cross_entropy_with_logits"});
    addRules(rules, Autocast::Float32,
             {"upsample_nearest1d", "upsample_nearest2d", "upsample_nearest3d", "_upsample_nearest_exact1d",
              "_upsample_nearest_exact2d", "_upsample_nearest_exact3d", "upsample_linear1d", "upsample_bilinear2d",
              "upsample_trilinear3d", "upsample_bicubic2d", "_upsample_bilinear2d_aa", "_upsample_bicubic2d_aa"});
    return rules;
}

/// Each class of layer has the rule of the operation that its counterpart in torch.nn runs.
std::map<std::string, Autocast> autocastLayers() {
    std::map<std::string, Autocast> rules;
    addRules(rules, Autocast::Narrow,
             {"Dense", "EinsumDense", "Dot", "Matmul", "Einsum", "PReLU", "ReversibleEmbedding", "Attention",
              "AdditiveAttention", "MultiHeadAttention", "GroupedQueryAttention", "DotProductAttention"});
    addRules(rules, Autocast::Narrow,
             {"Conv1D", "Conv2D", "Conv3D", "Conv1DTranspose", "Conv2DTranspose", "Conv3DTranspose", "DepthwiseConv1D",
              "DepthwiseConv2D", "SeparableConv1D", "SeparableConv2D", "ConvLSTM1D", "ConvLSTM2D", "ConvLSTM3D"});
    addRules(rules, Autocast::Float16, {"LSTM", "GRU", "SimpleRNN"});
    addRules(rules, Autocast::Float32,
             {"LayerNormalization", "RMSNormalization", "GroupNormalization", "UnitNormalization", "Softmax",
              "LogSoftmax", "Resizing", "UpSampling1D", "UpSampling2D", "UpSampling3D"});
    addRules(rules, Autocast::Float32,
             {"Exp", "Expm1", "Log", "Log1p", "Reciprocal", "Rsqrt", "Power", "Square", "Sum", "Cumsum", "Logsumexp",
              "Norm", "Normalize"});
    return rules;
}

}  // namespace

const FrameworkRules& pyTorchRules() {
    static const AutocastRules autocast{autocastOperations(), autocastLayers(), {"softmax", "softplus", "exponential"}};
    static const FrameworkRules rules = [] {
        Formulas formulas = idealRules().formulas;  // ATen's kernels compute in float32 too.
        formulas.sumsDotProductsInDouble = false;
        return FrameworkRules{.casts = {.promotesInputs = true, .arithmeticKeepsIntegers = true, .autocast = &autocast},
                              .formulas = formulas,
                              .scalesByDefault = isLikeMixedFloat16,
                              .skips = {.movesStatistics = true},
                              .updates = {.inVariableFormat = true,
                                          .clampsVariance = false,
                                          .normsOverflow = true,
                                          .goesOnWithInfiniteSlots = true,
                                          .followsTorch = true},
                              .gradients = {.roundsEachStep = true,
                                            .slopeFromOutput = true,
                                            .tiesShareGradient = true,
                                            .followsAten = true},
                              .losses = {.looksThroughToLogits = false}};
    }();
    return rules;
}

}  // namespace mantissa
