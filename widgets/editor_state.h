#pragma once

#include <QObject>

#include "engine/diagnostics/probes/probe_record.h"
#include "engine/project/editing/graph_editor.h"
#include "engine/project/editing/project_analysis.h"
#include "widgets/project_edit.h"

namespace mantissa {

/// What one batch made of the model.
struct DryRun {
    std::map<std::string, ValueRange> ranges;  // By node.
    QString caption;
};

QString titleOf(const Project& project);

/// What all the views of a project share: its study, the variant that is shown and what is selected.
class EditorState : public QObject {
    Q_OBJECT

public:
    EditorState();

    const ProjectAnalysis& analysis() const { return *analysis_; }
    const Project& project() const { return analysis_->project; }
    /// Null while the data is being read, or if there is none.
    const DataSurvey* survey() const { return analysis_->data.survey.get(); }
    /// The same, but it lasts while the same source is read again, so that views of it keep still.
    const std::shared_ptr<const DataSurvey>& lastSurvey() const { return lastSurvey_; }
    bool isReadingData() const { return readingData_; }
    /// Forgets the selection and the variant, ahead of another project's study.
    void startOver();
    void setStudy(std::shared_ptr<const ProjectAnalysis> analysis, bool readingData);

    size_t variantIndex() const { return variant_; }
    const Variant& variant() const { return project().variants.at(variant_); }
    const VariantAnalysis& shown() const { return analysis_->variants.at(variant_); }
    void showVariant(size_t index);
    enum class Place { First, Last };
    /// Under a free name like its own, and shows it. Says whether the project took it.
    bool addVariant(const QString& description, Variant added, Place place = Place::Last);

    /// Nodes or a wire are selected, never both.
    const NodeNames& selection() const { return nodes_; }
    const std::optional<Wire>& selectedWire() const { return wire_; }
    /// Those of the selected nodes, in the graph's order.
    std::vector<std::string> selectedLayers() const;
    void select(const NodeNames& nodes, const std::optional<Wire>& wire = {});
    void selectLayers(const std::vector<std::string>& layers);

    bool isTrying() const { return trying_; }
    void setTrying(bool on);
    const DryRun& dryRun() const { return dryRun_; }
    void setDryRun(DryRun dryRun);

    /// The probe that the Train page shows, if its run is of this project.
    const std::optional<ProbeRecord>& probe() const { return probe_; }
    const QString& probeCaption() const { return probeCaption_; }
    void setProbe(std::optional<ProbeRecord> probe, const QString& caption);
    /// Null where the graph is coloured by format.
    const Measure* colouring() const { return probe_ ? colouring_ : nullptr; }
    void colourBy(const Measure* measure);

Q_SIGNALS:
    void startedOver();
    /// Also when another variant is shown.
    void studyChanged();
    void selectionChanged();
    void tryingChanged(bool on);
    void trialChanged();
    /// The probe, or the measure of it that colours the graph.
    void probeChanged();
    /// For a block that the next study will have.
    void foldRequested(const std::string& block);
    /// Any view may send it. Its study has arrived by the time that it returns.
    void editRequested(const mantissa::ProjectEdit& edit);

private:
    std::shared_ptr<const ProjectAnalysis> analysis_;
    std::shared_ptr<const DataSurvey> lastSurvey_;
    bool readingData_ = false;
    size_t variant_ = 0;
    NodeNames nodes_;
    std::optional<Wire> wire_;
    bool trying_ = false;
    DryRun dryRun_;
    std::optional<ProbeRecord> probe_;
    QString probeCaption_;
    const Measure* colouring_ = nullptr;
};

}  // namespace mantissa
