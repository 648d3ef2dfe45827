#pragma once

#include "engine/project/editing/graph_editor.h"

namespace mantissa {

class BlockBuilder;

/// What the palette offers beside the catalogue's classes: several layers, as a nested model.
struct PaletteBlock {
    const char* name;
    const char* summary;
    const char* folder;
    void (*build)(BlockBuilder&);

    /// Grows an Identity that is in its place into the block, as wide as what it is given. Returns the nodes.
    NodeNames grow(Project& project, GraphEditor& editor, const std::string& entry) const;
};

const std::vector<PaletteBlock>& paletteBlocks();
/// Null if there is none.
const PaletteBlock* findPaletteBlock(const std::string& name);

}  // namespace mantissa
