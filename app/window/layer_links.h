#pragma once

namespace mantissa {

class EditorState;
class LayerFinder;
class Pages;

/// Makes a layer that is chosen on any page the editor's selection, and the reverse. It also gives the editor the probe
/// and the findings that the Train page shows, if their runs are of the open project.
void linkLayersAcrossPages(Pages& pages, LayerFinder& finder, EditorState& editor);

}  // namespace mantissa
