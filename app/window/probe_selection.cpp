#include "app/window/probe_selection.h"

#include "widgets/common/qt_strings.h"
#include "widgets/compare/compare_page.h"
#include "widgets/editor_state.h"
#include "widgets/probes/probe_panel.h"

namespace mantissa {

void linkProbesToEditor(ProbePanel& probes, ComparePage& compare, EditorState& editor) {
    const auto select = [&editor](const std::string& layer) {
        if (editor.project().graph.findLayer(layer) != nullptr) editor.selectLayers({layer});
    };
    QObject::connect(&probes, &ProbePanel::layerChosen, &editor, select);
    QObject::connect(&compare, &ComparePage::layerChosen, &editor, select);
    QObject::connect(&editor, &EditorState::selectionChanged, &probes, [&editor, &probes] {
        if (const std::vector<std::string> layers = editor.selectedLayers(); !layers.empty())
            probes.chooseLayer(layers.front());
    });
    const auto showProbe = [&editor](const RunLog* run, const ProbeRecord* probe) {
        if (probe == nullptr || qs(run->info.title) != titleOf(editor.project())) return editor.setProbe({}, {});
        editor.setProbe(
            *probe, QObject::tr("Run %1, step %L2, %3").arg(run->info.id).arg(probe->step).arg(qs(run->info.label())));
    };
    QObject::connect(&probes, &ProbePanel::probeShown, &editor, showProbe);
}

}  // namespace mantissa
