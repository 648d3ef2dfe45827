#pragma once

#include <map>
#include <optional>

#include "engine/runs/downsampled_curve.h"
#include "widgets/common/card.h"
#include "widgets/common/labels.h"
#include "widgets/train/series_style.h"

class QCPGraph;
class QCPItemStraightLine;
class QCPItemText;
class QCustomPlot;

namespace mantissa {

/// Values against steps, on a card. It only gathers points until it is told to redraw.
class StepPlot : public Card {
    Q_OBJECT

public:
    enum class Kind {
        Curve,
        /// A curve whose axis starts at zero.
        Magnitude,
        /// Powers of two, held between steps.
        Scale,
        /// Whole numbers, held between steps.
        Count,
        /// A few points, each marked.
        Samples,
    };

    StepPlot(const QString& heading, const QString& valueTitle, Kind kind);

    /// Removes every point, and any title that was given to their values.
    void setSeries(const std::vector<SeriesStyle>& styles);
    void setSeriesName(size_t series, const QString& name) { series_.at(series).style.name = name; }
    void reserve(size_t series, size_t points) { series_.at(series).curve.reserve(points); }
    /// NaN and infinity break the line, and are marked along the top.
    void add(size_t series, int64_t step, double value, bool skipped = false);
    /// A wash behind the line, such as the range over seeds.
    void addBand(size_t series, int64_t step, double low, double high);
    /// A line across the plot between this step and the next, where the run was changed.
    void addChange(int64_t step);
    void setStepTitle(const QString& title);
    void setValueTitle(const QString& title);
    /// Says why the plot is empty or flat.
    void setNote(const QString& note);
    void setSteps(double first, double last);
    void setCursorStep(std::optional<double> step);
    /// How far the runs have got. The readout names the step of any value from before that.
    void setLatestStep(int64_t step);
    /// For points that are each the mean of this many steps, up to their own.
    void setStepsPerPoint(int64_t steps) { stepsPerPoint_ = steps; }

    bool needsRedraw() const { return stale_; }
    void redraw();

    int pointCount(size_t series) const;
    int bandCount(size_t series) const;
    /// Across the canvas.
    double pixelOf(double step) const;
    int markCount(size_t series) const;
    int changeCount() const { return static_cast<int>(changes_.size()); }
    int valueTickCount() const;
    QString valueTitle() const { return valueTitle_; }
    std::optional<double> cursorStep() const { return cursor_; }
    /// All that is written above the plot, if there is room, as rich text.
    QStringList readout() const { return cursor_ ? valuesNear(*cursor_) : latestValues(); }
    QString note() const { return note_->text(); }
    std::pair<double, double> steps() const;
    std::string csv() const;

Q_SIGNALS:
    void stepsChosen(double first, double last);
    void fitRequested();
    void cursorMoved(std::optional<double> step);
    /// What lies within `reach` steps is under the pointer too.
    void stepClicked(double step, double reach);
    void failed(const QString& message);
    /// Its size or the theme has changed, so it wants redrawing.
    void outdated();

protected:
    void changeEvent(QEvent* event) override;
    bool eventFilter(QObject* watched, QEvent* event) override;

private:
    struct Series {
        SeriesStyle style;
        QCPGraph* line;
        QCPGraph* skips;
        QCPGraph* notFinite;
        QCPGraph* end;  // The series' symbol, on its last point.
        /// All of them. The graphs hold only as many as there are pixels for.
        LongCurve curve{}, skipped{};
        std::optional<DownsampledCurve::Point> lastFinite{};
        int marks = 0;
        QCPGraph *low = nullptr, *high = nullptr;  // The edges of its band.
    };

    void setUpAxes();
    void setUpInteraction();
    void restyle();
    double heightOf(double value) const;
    void fillGraphs();
    void fitValues();
    QStringList valuesNear(double step) const;
    QStringList latestValues() const;
    void showReadout();
    QString describeValue(double value) const;

    QString heading_, usualValueTitle_, valueTitle_;
    Kind kind_;
    QCustomPlot* plot_;
    QCPItemStraightLine* cursorLine_;
    QLabel* readout_ = new QLabel;
    QLabel* note_ = makeParagraph({}, "help");
    std::vector<Series> series_;
    std::map<int64_t, std::pair<QCPItemStraightLine*, QCPItemText*>> changes_;
    std::optional<double> cursor_;
    int64_t latestStep_ = 0, stepsPerPoint_ = 1;
    QPointF pressedAt_;
    bool stale_ = true;
    /// The steps and the width that the graphs were filled for. Empty once points have been added.
    std::optional<std::tuple<double, double, int>> filledFor_;
};

}  // namespace mantissa
