#pragma once

#include <QDoubleSpinBox>
#include <QTabWidget>

#include "widgets/compare/comparison_plots.h"
#include "widgets/compare/run_picker.h"
#include "widgets/compare/text_table_view.h"

namespace mantissa {

/// The Compare page: stored runs side by side, with a verdict on how each differs from float32.
class ComparePage : public QWidget {
    Q_OBJECT

public:
    ComparePage();

    RunPicker& picker() { return *picker_; }
    JobBar& profileBar() { return *profileBar_; }
    /// Empty if each run is to be judged by its own.
    std::optional<double> tolerance() const;
    /// A null comparison empties the page.
    void showComparison(std::shared_ptr<const Comparison> comparison);
    /// The last profile is that of float32, which the others are compared with.
    void showProfiles(std::vector<StepProfile> profiles);

Q_SIGNALS:
    void shown();
    void toleranceChanged();
    void exportRequested();
    void layerChosen(const std::string& layer);
    void failed(const QString& message);

protected:
    bool event(QEvent* event) override;

private:
    QLayout* makeTitleRow();
    void addTabs();
    void refresh();
    void showVerdicts();
    void showLayers();
    void showProfile();

    std::shared_ptr<const Comparison> comparison_;
    std::vector<SeriesStyle> styles_;  // One for each of the comparison's groups.
    std::vector<StepProfile> profiles_;

    RunPicker* picker_ = new RunPicker;
    QDoubleSpinBox* tolerance_ = new QDoubleSpinBox;
    QLabel* verdicts_ = makeParagraph({}, "");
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
