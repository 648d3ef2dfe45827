#pragma once

#include <QDoubleSpinBox>
#include <QTabWidget>

#include "widgets/compare/comparison_plots.h"
#include "widgets/compare/gap_chart.h"
#include "widgets/compare/run_picker.h"
#include "widgets/compare/sweep_chart.h"
#include "widgets/compare/text_table_view.h"
#include "widgets/compare/variant_difference.h"

namespace mantissa {

/// The Compare page: stored runs side by side, with a verdict on how each differs from float32.
class ComparePage : public QWidget {
    Q_OBJECT

public:
    /// Takes the variants' colours from `editor`.
    explicit ComparePage(const EditorState& editor);

    RunPicker& picker() { return *picker_; }
    JobBar& profileBar() { return *profileBar_; }
    /// Empty if each run is to be judged by its own.
    std::optional<double> tolerance() const;
    /// A null comparison empties the page. `model` has the first run's graph, and a variant for each group of that
    /// graph.
    void showComparison(std::shared_ptr<const Comparison> comparison, Project model = {});
    /// The last profile is that of float32, which the others are compared with.
    void showProfiles(std::vector<StepProfile> profiles);

Q_SIGNALS:
    void shown();
    void toleranceChanged();
    void exportRequested();
    void layerChosen(const std::string& layer);
    /// The user wants to see the layer in the model's graph.
    void layerRequested(const std::string& layer);
    void failed(const QString& message);

protected:
    bool event(QEvent* event) override;

private:
    QLayout* makeTitleRow();
    QWidget* makeVerdictCard();
    void addTabs();
    void chooseStyles(const std::optional<SweepCurves>& sweep);
    void showSweep(const std::optional<SweepCurves>& sweep);
    void refresh();
    void showVerdicts();
    void showLayers();
    void showProfile();

    const EditorState& editor_;
    std::shared_ptr<const Comparison> comparison_;
    std::vector<SeriesStyle> styles_;  // One for each of the comparison's groups.
    std::vector<StepProfile> profiles_;

    RunPicker* picker_ = new RunPicker;
    QDoubleSpinBox* tolerance_ = new QDoubleSpinBox;
    GapChart* gaps_ = new GapChart;
    QLabel* verdicts_ = makeParagraph({}, "");
    Card* sweepCard_ = new Card(tr("Sweep"));
    SweepChart* sweep_ = new SweepChart;
    VariantDifference* difference_ = new VariantDifference;
    QTabWidget* tabs_ = new QTabWidget;
    ComparisonPlots* curves_ = new ComparisonPlots;
    TextTableView* metrics_ = new TextTableView("comparedFigures", tr("Final figures"));
    TextTableView* settings_ = new TextTableView("comparedSettings", tr("Settings that differ"));
    QComboBox* measureBox_ = new QComboBox;
    TextTableView* layers_ = new TextTableView("comparedLayers", tr("Figures by layer"));
    QLabel* disagreement_ = makeLabel({}, "heading");
    TextTableView* examples_ = new TextTableView("comparedExamples", tr("Examples on which they disagree"));
    JobBar* profileBar_ = new JobBar("measureTime", tr("Measure"));
    QComboBox* profiledVariant_ = new QComboBox;
    TextTableView* profileTable_ = new TextTableView("comparedTimes", tr("Time by layer"));
};

}  // namespace mantissa
