#pragma once

#include <QTabWidget>

#include "widgets/compare/run_picker.h"
#include "widgets/compare/seed_curves.h"
#include "widgets/compare/text_table_view.h"

namespace mantissa {

/// Runs side by side, with a verdict in words.
class ComparePage : public QWidget {
    Q_OBJECT

public:
    ComparePage();

    RunPicker& picker() { return *picker_; }
    JobBar& timeBar() { return *timeBar_; }
    /// Null for none.
    void showComparison(std::shared_ptr<const Comparison> comparison);
    /// The last is float32's.
    void showProfiles(std::vector<StepProfile> profiles);

Q_SIGNALS:
    void shown();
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
    void showTime();

    std::shared_ptr<const Comparison> comparison_;
    std::vector<SeriesStyle> styles_;  // By group.
    std::vector<StepProfile> profiles_;

    RunPicker* picker_ = new RunPicker;
    QLabel* verdicts_ = makeParagraph({}, "");
    QTabWidget* tabs_ = new QTabWidget;
    SeedCurves* curves_ = new SeedCurves;
    TextTableView* figures_ = new TextTableView("comparedFigures", tr("Final figures"));
    TextTableView* settings_ = new TextTableView("comparedSettings", tr("Settings that differ"));
    QComboBox* measures_ = new QComboBox;
    TextTableView* layers_ = new TextTableView("comparedLayers", tr("Figures by layer"));
    QLabel* disagreement_ = makeLabel({}, "heading");
    TextTableView* examples_ = new TextTableView("comparedExamples", tr("Examples on which they disagree"));
    JobBar* timeBar_ = new JobBar("measureTime", tr("Measure"));
    QComboBox* timed_ = new QComboBox;
    TextTableView* times_ = new TextTableView("comparedTimes", tr("Time by layer"));
};

}  // namespace mantissa
