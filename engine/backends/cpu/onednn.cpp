#include "engine/backends/cpu/onednn.h"

#include "engine/backends/cpu/simd.h"
#include "engine/ops/operations.h"
#include "engine/support/text.h"

namespace mantissa::cpu {
namespace {

// Each instruction set's value includes the bits of those that it builds on.
bool has(dnnl::cpu_isa set) {
    const auto bits = static_cast<unsigned>(set);
    return (static_cast<unsigned>(dnnl::get_effective_cpu_isa()) & bits) == bits;
}

dnnl::primitive_attr attributes() {
    dnnl::primitive_attr result;
    result.set_fpmath_mode(dnnl::fpmath_mode::strict);  // The environment could otherwise narrow float32.
    result.set_scratchpad_mode(dnnl::scratchpad_mode::user);
    return result;
}

constexpr bool kAllowEmpty = true;

template <class Kind, class... Arguments>
typename Kind::primitive_desc describeForward(const dnnl::engine& engine, const Arguments&... arguments) {
#if DNNL_VERSION_MAJOR >= 3
    return {engine, arguments..., attributes(), kAllowEmpty};
#else
    return {typename Kind::desc(arguments...), attributes(), engine, kAllowEmpty};
#endif
}

template <class Kind, class... Arguments>
typename Kind::primitive_desc describeBackward(const dnnl::engine& engine,
                                               const dnnl::convolution_forward::primitive_desc& forward,
                                               const Arguments&... arguments) {
#if DNNL_VERSION_MAJOR >= 3
    return {engine, arguments..., forward, attributes(), kAllowEmpty};
#else
    return {typename Kind::desc(arguments...), attributes(), engine, forward, kAllowEmpty};
#endif
}

template <class Kind>
std::optional<Primitive> create(const typename Kind::primitive_desc& description, std::array<int, 3> arguments) {
    if (!description) return std::nullopt;
    const auto layoutOf = [&](size_t i) { return description.query_md(dnnl::query::exec_arg_md, arguments[i]); };
    return Primitive{
        Kind(description), {layoutOf(0), layoutOf(1), layoutOf(2)}, arguments, description.scratchpad_desc()};
}

/// The same dimensions in float32, with the layout left to oneDNN.
Layout float32AnyLayout(const Layout& layout) {
#if DNNL_VERSION_MAJOR >= 3
    return {layout.get_dims(), DataType::f32, dnnl::memory::format_tag::any};
#else
    return {layout.dims(), DataType::f32, dnnl::memory::format_tag::any};
#endif
}

}  // namespace

SimdLevel simdLevel() {
    static const SimdLevel level = has(dnnl::cpu_isa::avx512_core) ? SimdLevel::Avx512
                                   : has(dnnl::cpu_isa::avx2)      ? SimdLevel::Avx2
                                                                   : SimdLevel::Baseline;
    return level;
}

bool hasNativeBfloat16() {
    return has(dnnl::cpu_isa::avx512_core_bf16);
}

// oneDNN also requests the operating system's permission to use AMX.
bool hasAmx() {
    return has(dnnl::cpu_isa::avx512_core_amx);
}

std::string OneDnn::version() {
    return fmt::format("{}.{}.{}", dnnl::version()->major, dnnl::version()->minor, dnnl::version()->patch);
}

std::string OneDnn::instructionSet() {
    if (hasAmx()) return "AMX";
    if (hasNativeBfloat16()) return "AVX-512 with bfloat16";
    if (simdLevel() == SimdLevel::Baseline) return "baseline";
    return simdLevel() == SimdLevel::Avx512 ? "AVX-512" : "AVX2";
}

std::optional<Primitive> OneDnn::matMul(const PrimitiveLayouts& layouts) const {
    return create<dnnl::matmul>(describeForward<dnnl::matmul>(engine_, layouts.first, layouts.second, layouts.result),
                                {DNNL_ARG_SRC, DNNL_ARG_WEIGHTS, DNNL_ARG_DST});
}

std::optional<Primitive> OneDnn::convolution(const Conv& op, const Layout& image, const Layout& kernel,
                                             const Layout& features) const {
    using Forward = dnnl::convolution_forward;
    const auto& [rows, columns] = op.window;
    const dnnl::memory::dims strides{rows.stride, columns.stride}, dilations{rows.dilation - 1, columns.dilation - 1},
        before{rows.padBefore, columns.padBefore}, after{rows.padAfter, columns.padAfter};
    const auto direct = dnnl::algorithm::convolution_direct;  // Winograd's method would round elsewhere.
    const auto forward = [&](const Layout& from, const Layout& weights, const Layout& to) {
        return describeForward<Forward>(engine_, dnnl::prop_kind::forward_training, direct, from, weights, to, strides,
                                        dilations, before, after);
    };
    if (op.pass == Conv::Pass::Forward) {
        return create<Forward>(forward(image, kernel, features), {DNNL_ARG_SRC, DNNL_ARG_WEIGHTS, DNNL_ARG_DST});
    }
    const auto hint = forward(float32AnyLayout(image), float32AnyLayout(kernel), float32AnyLayout(features));
    if (op.pass == Conv::Pass::ImageGradient) {
        using Kind = dnnl::convolution_backward_data;
        return create<Kind>(
            describeBackward<Kind>(engine_, hint, direct, image, kernel, features, strides, dilations, before, after),
            {DNNL_ARG_DIFF_DST, DNNL_ARG_WEIGHTS, DNNL_ARG_DIFF_SRC});
    }
    using Kind = dnnl::convolution_backward_weights;
    return create<Kind>(
        describeBackward<Kind>(engine_, hint, direct, image, kernel, features, strides, dilations, before, after),
        {DNNL_ARG_DIFF_DST, DNNL_ARG_SRC, DNNL_ARG_DIFF_WEIGHTS});
}

void OneDnn::reserveWorkspace(size_t bytes) {
    if (bytes <= workspaceBytes_) return;
    workspace_ = allocateOnHost(bytes);
    workspaceBytes_ = bytes;
}

}  // namespace mantissa::cpu
