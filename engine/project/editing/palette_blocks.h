#pragma once

#include "engine/project/editing/graph_editor.h"

namespace mantissa {

class BlockBuilder;

/// A ready-made group of layers, such as a residual block, that the palette adds as a nested model.
struct PaletteBlock {
    const char* name;
    const char* summary;
    const char* scope;  // The nested model's name, which prefixes those of its layers.
    void (*build)(BlockBuilder&);

    /// Expands `entry`, an Identity that is already wired in, into the block, sized for the width of its input. Returns
    /// the block's nodes.
    NodeNames expand(Project& project, GraphEditor& editor, const std::string& entry) const;
};

const std::vector<PaletteBlock>& paletteBlocks();
/// Returns null if there is no block of that name.
const PaletteBlock* findPaletteBlock(const std::string& name);

}  // namespace mantissa
