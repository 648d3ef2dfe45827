#include "app/window/layer_links.h"

#include "app/window/pages.h"
#include "widgets/common/qt_strings.h"
#include "widgets/model/layer_finder.h"

namespace mantissa {
namespace {

/// Marks each layer with the gravest of its findings that bear on a verdict.
LayerMarks marksOfFindings(const TrainPage& train, const EditorState& editor) {
    LayerMarks marks;
    for (size_t i = 0; i < train.runs().size(); ++i) {
        const Verdict& verdict = train.verdicts()[i];
        if (!editor.isOfThisProject(train.runs()[i].info) || verdict.safety == Safety::Safe) continue;
        for (const EventRecord& event : verdict.findings) {
            if (event.layer.empty() || !event.finding) continue;
            marks.try_emplace(event.layer,
                              LayerMark{qs(titleOf(event.finding->kind)) + " (" + train.styles()[i].name + ')'});
        }
    }
    return marks;
}

}  // namespace

void linkLayersAcrossPages(Pages& pages, LayerFinder& finder, EditorState& editor) {
    ProbePanel* const probes = &pages.train->probes();
    const auto select = [&editor](const std::string& layer) {
        if (editor.project().graph.findLayer(layer) != nullptr) editor.selectLayers({layer});
    };
    QObject::connect(probes, &ProbePanel::layerChosen, &editor, select);
    QObject::connect(pages.compare, &ComparePage::layerChosen, &editor, select);
    QObject::connect(pages.compare, &ComparePage::layerRequested, &editor, [&pages, &editor](const std::string& layer) {
        if (editor.project().graph.findLayer(layer) == nullptr) return;
        pages.show(pages.model);
        editor.selectLayers({layer});
    });
    QObject::connect(&editor, &EditorState::selectionChanged, probes, [&editor, probes] {
        if (const std::vector<std::string> layers = editor.selectedLayers(); !layers.empty())
            probes->chooseLayer(layers.front());
    });
    QObject::connect(&finder, &LayerFinder::layerFound, &pages, [&pages, probes](const std::string& layer) {
        probes->chooseLayer(layer);
        if (pages.current() != pages.train || !probes->hasLayer(layer)) pages.show(pages.model);
    });
    QObject::connect(probes, &ProbePanel::probeShown, &editor, [&editor](const RunLog* run, const ProbeRecord* probe) {
        if (probe == nullptr || !editor.isOfThisProject(run->info)) return editor.setProbe({}, {});
        editor.setProbe(
            *probe, QObject::tr("Run %1, step %L2, %3").arg(run->info.id).arg(probe->step).arg(qs(run->info.label())));
    });
    QObject::connect(pages.train, &TrainPage::judged, &editor,
                     [&editor, train = pages.train] { editor.setMarks(marksOfFindings(*train, editor)); });
}

}  // namespace mantissa
