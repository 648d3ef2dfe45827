#pragma once

namespace mantissa {

class ComparePage;
class EditorState;
class ProbePanel;

/// Keeps the editor's selected layer in step with the layer chosen in the probe panel or on the Compare page, and gives
/// the editor the probe that the panel shows, if its run has the open project's title.
void linkProbesToEditor(ProbePanel& probes, ComparePage& compare, EditorState& editor);

}  // namespace mantissa
