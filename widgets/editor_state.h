#pragma once

#include <QObject>

#include "engine/diagnostics/probes/probe_record.h"
#include "engine/project/editing/block_finder.h"
#include "engine/project/editing/graph_editor.h"
#include "engine/project/editing/project_analysis.h"
#include "widgets/layer_mark.h"
#include "widgets/project_edit.h"
#include "widgets/train/series_style.h"

namespace mantissa {

struct RunInfo;

/// The result of running one batch through the model, as the Model page's Try button does after each edit.
struct DryRun {
    std::map<std::string, ValueRange> ranges;  // The range of each node's output, by node name.
    QString caption;
};

/// Returns the project's title, or "Untitled".
QString titleOf(const Project& project);

/// The state that all views of a project share: its analysis, the variant that is shown, and the selection.
class EditorState : public QObject {
    Q_OBJECT

public:
    EditorState();

    const ProjectAnalysis& analysis() const { return *analysis_; }
    const Project& project() const { return analysis_->project; }
    /// Describes the data. It is null while the data is being read, or if there is none.
    const DataSummary* dataSummary() const { return analysis_->data.dataSummary.get(); }
    /// As above, but it keeps its value while the same source is read again, so that views of it do not flicker.
    const std::shared_ptr<const DataSummary>& lastDataSummary() const { return lastDataSummary_; }
    bool isReadingData() const { return readingData_; }
    /// Returns the layers in the order in which they run. The pointers last until the next analysis.
    const std::vector<const Layer*>& layersInOrder() const;
    /// Returns the graph's blocks, which are found once for each analysis.
    const std::vector<Block>& blocks() const;
    /// Goes by the project's title.
    bool isOfThisProject(const RunInfo& run) const;
    const VariantPalette& palette() const { return palette_; }
    /// Forgets the selection, the shown variant and the probe. Call it before setting another project's analysis.
    void resetForNewProject();
    void setAnalysis(std::shared_ptr<const ProjectAnalysis> analysis, bool readingData);

    size_t variantIndex() const { return variant_; }
    const Variant& variant() const { return project().variants.at(variant_); }
    /// The analysis of the variant that is shown.
    const VariantAnalysis& shownAnalysis() const { return analysis_->variants.at(variant_); }
    void showVariant(size_t index);
    enum class InsertAt { First, Last };
    /// Adds a variant under a unique name based on its own, and shows it. Returns false if the edit was refused.
    /// `description` is for the Undo menu.
    bool addVariant(const QString& description, Variant added, InsertAt position = InsertAt::Last);

    /// The selected nodes. Either nodes or a wire can be selected, never both.
    const NodeNames& selection() const { return nodes_; }
    const std::optional<Wire>& selectedWire() const { return wire_; }
    /// Returns the layers that the selected nodes call, in the graph's order.
    std::vector<std::string> selectedLayers() const;
    void select(const NodeNames& nodes, const std::optional<Wire>& wire = {});
    /// Selects their nodes, and has the graph unfold and show the first.
    void selectLayers(const std::vector<std::string>& layers);

    /// Whether a dry run of one batch follows each edit.
    bool isDryRunEnabled() const { return dryRunEnabled_; }
    void setDryRunEnabled(bool on);
    const DryRun& dryRun() const { return dryRun_; }
    void setDryRun(DryRun dryRun);

    /// The probe that the Train page shows, if its run is of this project.
    const std::optional<ProbeRecord>& probe() const { return probe_; }
    const QString& probeCaption() const { return probeCaption_; }
    void setProbe(std::optional<ProbeRecord> probe, const QString& caption);
    /// The probe's measure that colours the graph. It is null if the graph is coloured by format.
    const Measure* colorMeasure() const { return probe_ ? colorMeasure_ : nullptr; }
    void setColorMeasure(const Measure* measure);

    const LayerMarks& marks() const { return marks_; }
    void setMarks(LayerMarks marks);

Q_SIGNALS:
    void projectReplaced();
    /// Emitted after each edit, and when another variant is shown.
    void analysisChanged();
    void selectionChanged();
    /// Emitted by selectLayers(), even if they were selected already.
    void revealRequested();
    void marksChanged();
    void dryRunEnabledChanged(bool on);
    void dryRunChanged();
    /// Emitted when the probe changes, or the measure that colours the graph.
    void probeChanged();
    /// Asks the graph views to fold a block, which may only appear in the next analysis.
    void foldRequested(const std::string& block);
    /// Any view may emit this to edit the project. The new analysis has been set by the time that the call returns.
    void editRequested(const mantissa::ProjectEdit& edit);

private:
    std::shared_ptr<const ProjectAnalysis> analysis_;
    std::shared_ptr<const DataSummary> lastDataSummary_;
    mutable std::vector<const Layer*> layersInOrder_;  // Filled when it is first asked for.
    mutable std::optional<std::vector<Block>> blocks_;
    VariantPalette palette_;
    LayerMarks marks_;
    bool readingData_ = false;
    size_t variant_ = 0;
    NodeNames nodes_;
    std::optional<Wire> wire_;
    bool dryRunEnabled_ = false;
    DryRun dryRun_;
    std::optional<ProbeRecord> probe_;
    QString probeCaption_;
    const Measure* colorMeasure_ = nullptr;
};

}  // namespace mantissa
