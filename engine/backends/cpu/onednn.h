#pragma once

// All that differs between oneDNN 2 and 3 is in onednn.cpp.

#include <oneapi/dnnl/dnnl.hpp>
#include <optional>

#include "engine/ops/backend.h"
#include "engine/ops/operations.h"

namespace mantissa::cpu {

using Layout = dnnl::memory::desc;
using DataType = dnnl::memory::data_type;

/// Two operands and a result, in the order in which the operation's pass names them.
struct ProductLayouts {
    Layout first, second, result;
};

/// A product or a convolution, with the layouts that it has chosen.
struct Primitive {
    dnnl::primitive primitive;
    ProductLayouts layouts;
    std::array<int, 3> arguments;  // oneDNN's names for the three.
    Layout scratchpad;
};

class OneDnn {
public:
    explicit OneDnn(bool multipliesAll) : multipliesAll_(multipliesAll) {}

    /// Whether it is given products of matrices too.
    bool multipliesAll() const { return multipliesAll_; }

    static std::string version();
    static std::string instructionSet();

    /// Empty if the library has nothing for these types.
    std::optional<Primitive> matMul(const ProductLayouts& layouts) const;
    std::optional<Primitive> convolution(const Conv& op, const Layout& image, const Layout& kernel,
                                         const Layout& features) const;

    /// Memory that primitives share, since only one runs at a time. Reserving may move it.
    void reserveWorkspace(size_t bytes);
    std::byte* workspace() { return workspace_->address(); }

    const dnnl::engine& engine() const { return engine_; }
    dnnl::stream& stream() { return stream_; }

private:
    bool multipliesAll_;
    dnnl::engine engine_{dnnl::engine::kind::cpu, 0};
    dnnl::stream stream_{engine_};
    size_t workspaceBytes_ = 0;
    std::unique_ptr<Buffer> workspace_ = allocateOnHost(0);
};

}  // namespace mantissa::cpu
