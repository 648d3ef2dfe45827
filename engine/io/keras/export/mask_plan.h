#pragma once

#include <set>

#include "engine/io/keras/export/exported_call.h"
#include "engine/project/project.h"

namespace mantissa {

/// Decides where an export must put a mask back on a tensor. Most layers are given their masks as arguments (see
/// TensorMap). But a loss, a merging layer and MultiHeadAttention's query only see a mask that is attached to the
/// tensor, so such a mask must be attached again after each layer at which Keras may drop it.
class MaskPlan {
public:
    /// `calls` are those that the outputs depend on, in topological order.
    MaskPlan(const Project& project, const std::vector<ExportedCall>& calls, const TensorMap& tensors);

    /// Returns whether the mask must be attached again to this output of the call.
    bool mustReattach(const ExportedCall& call, size_t output) const;

private:
    using SourceSet = std::set<std::pair<std::string, size_t>>;

    /// Returns whether some release of Keras ends a mask at this call, although Mantissa passes it on.
    bool kerasMayDropMask(const ExportedCall& call) const;

    SourceSet needsMask_;        // The tensors on which Keras must find the mask attached.
    SourceSet attentionInputs_;  // The tensors that MultiHeadAttention removes the mask from.
};

}  // namespace mantissa
