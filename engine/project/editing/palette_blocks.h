#pragma once

#include "engine/project/editing/graph_editor.h"

namespace mantissa {

class BlockBuilder;

/// A ready-made group of layers, such as a residual block, that the palette adds as a nested model.
struct PaletteBlock {
    const char* name;
    const char* summary;
    const char* folder;
    void (*build)(BlockBuilder&);

    /// Expands `entry`, an Identity that is already wired in, into the block, sized for the width of its input. Returns
    /// the block's nodes.
    NodeNames grow(Project& project, GraphEditor& editor, const std::string& entry) const;
};

const std::vector<PaletteBlock>& paletteBlocks();
/// Null if there is none.
const PaletteBlock* findPaletteBlock(const std::string& name);

}  // namespace mantissa
