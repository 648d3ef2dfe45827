#pragma once

// A thin wrapper of oneDNN. Everything that differs between oneDNN 2 and 3 is in onednn.cpp.

#include <oneapi/dnnl/dnnl.hpp>
#include <optional>

#include "engine/ops/backend.h"
#include "engine/ops/operations.h"

namespace mantissa::cpu {

using Layout = dnnl::memory::desc;
using DataType = dnnl::memory::data_type;

/// The memory descriptors of a primitive's two inputs and its output. For a convolution, the pass decides which tensor
/// is which.
struct PrimitiveLayouts {
    Layout first, second, result;
};

/// A oneDNN matmul or convolution, with the layouts that oneDNN chose for it.
struct Primitive {
    dnnl::primitive primitive;
    PrimitiveLayouts layouts;
    std::array<int, 3> arguments;  // The DNNL_ARG_* ids of the two inputs and the output.
    Layout scratchpad;
};

/// Owns oneDNN's engine and stream and the shared workspace, and creates primitives.
class OneDnn {
public:
    explicit OneDnn(bool handlesMatMul) : handlesMatMul_(handlesMatMul) {}

    /// Whether MatMul goes to oneDNN too, in place of our own GEMM.
    bool handlesMatMul() const { return handlesMatMul_; }

    static std::string version();
    static std::string instructionSet();

    /// Empty if oneDNN has no implementation for these data types.
    std::optional<Primitive> matMul(const PrimitiveLayouts& layouts) const;
    std::optional<Primitive> convolution(const Conv& op, const Layout& image, const Layout& kernel,
                                         const Layout& features) const;

    /// The workspace is shared by all primitives and prepacked MatMuls, since only one operation runs at a time.
    /// Reserving may move it.
    void reserveWorkspace(size_t bytes);
    std::byte* workspace() { return workspace_->address(); }

    const dnnl::engine& engine() const { return engine_; }
    dnnl::stream& stream() { return stream_; }

private:
    bool handlesMatMul_;
    dnnl::engine engine_{dnnl::engine::kind::cpu, 0};
    dnnl::stream stream_{engine_};
    size_t workspaceBytes_ = 0;
    std::unique_ptr<Buffer> workspace_ = allocateOnHost(0);
};

}  // namespace mantissa::cpu
