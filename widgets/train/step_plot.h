#pragma once

#include <functional>
#include <map>
#include <optional>

#include "engine/runs/downsampled_curve.h"
#include "widgets/common/card.h"
#include "widgets/common/labels.h"
#include "widgets/train/plot_readout.h"
#include "widgets/train/series_style.h"
#include "widgets/train/smoothed_curve.h"

class QCPGraph;
class QCPItemStraightLine;
class QCPItemText;
class QCustomPlot;

namespace mantissa {

/// A card with a line plot of values against training steps. Changes become visible only at the next redraw().
class StepPlot : public Card {
    Q_OBJECT

public:
    enum class Kind {
        Curve,
        /// A curve whose axis starts at zero.
        Magnitude,
        /// A step function on a log2 axis, for the loss scale.
        Scale,
        /// A step function on an integer axis.
        Count,
        /// A few points, each with a marker.
        Samples,
    };

    StepPlot(const QString& heading, const QString& valueTitle, Kind kind);

    /// Replaces the series with empty ones, and restores the default title of the value axis.
    void setSeries(const std::vector<SeriesStyle>& styles);
    void setSeriesName(size_t series, const QString& name);
    /// Empties the series, and keeps the marks of changes.
    void clearPoints();
    void reserve(size_t series, size_t points) { series_.at(series).curve.reserve(points); }
    /// NaN and infinity break the line, and are marked along the top.
    void add(size_t series, int64_t step, double value, bool skipped = false);
    /// Adds a point to the shaded band behind the line, such as the range over seeds.
    void addBand(size_t series, int64_t step, double low, double high);
    /// Draws a vertical line between this step and the next, to mark where the run was changed.
    void addChange(int64_t step);
    /// Draws a dotted line from the series' last point to zero at that step, or removes it.
    void setZeroForecast(size_t series, std::optional<double> step);

    /// The user can change this too.
    void setSmoothed(bool isSmoothed);
    /// Adds a command to the plot's menu. Its key works while the plot has the focus.
    QAction* addCommand(const QString& text, const QKeySequence& key, const std::function<void()>& command);
    /// Sets the heading's tool tip, which says what the plot means and what is good.
    void setHelp(const QString& help);
    void setStepTitle(const QString& title);
    void setValueTitle(const QString& title);
    /// Sets the text over the plot that says why it is empty or flat.
    void setNote(const QString& note);
    void setStepRange(double first, double last);
    void setCursorStep(std::optional<double> step);
    /// Sets the latest step of any run. The readout names the step of a value that is older than this.
    void setLatestStep(int64_t step);
    /// Declares that each point is the mean of this many steps, ending with its own. The readout then names the range.
    void setStepsPerPoint(int64_t steps) { stepsPerPoint_ = steps; }

    bool needsRedraw() const { return stale_; }
    void redraw();

    const QString& title() const { return title_; }
    const QString& help() const { return help_; }
    bool isEmpty() const;
    /// Whether each series has one value throughout, and no marks.
    bool isFlat() const;
    /// Returns the ends of the value axis. They are logarithms on a logarithmic one.
    std::pair<double, double> valueRange() const;
    int pointCount(size_t series) const;
    int bandCount(size_t series) const;
    /// Returns the step's x coordinate on the canvas.
    double xPixelForStep(double step) const;
    /// The number of points that are marked as skipped or non-finite.
    int markCount(size_t series) const;
    int changeCount() const { return static_cast<int>(changes_.size()); }
    int valueTickCount() const;
    QString valueTitle() const { return valueTitle_; }
    std::optional<double> cursorStep() const { return cursor_; }
    /// Returns the values shown above the plot, as rich text: those at the cursor, or else the latest.
    QStringList readout() { return cursor_ ? valuesNear(*cursor_) : latestValues(); }
    QString note() const { return note_->text(); }
    std::pair<double, double> stepRange() const;
    std::string csv() const;

Q_SIGNALS:
    /// The user has panned or zoomed.
    void stepRangeChanged(double first, double last);
    /// The user has asked to see all the steps.
    void fitRequested();
    void cursorMoved(std::optional<double> step);
    /// `tolerance` is how many steps on either side also count as being under the pointer.
    void stepClicked(double step, double tolerance);
    void failed(const QString& message);
    /// The plot's size or the theme has changed, so the owner should call redraw().
    void redrawNeeded();

protected:
    void changeEvent(QEvent* event) override;
    void resizeEvent(QResizeEvent* event) override;
    bool eventFilter(QObject* watched, QEvent* event) override;

private:
    struct Series {
        SeriesStyle style;
        QCPGraph* line;
        QCPGraph* skips;
        QCPGraph* notFinite;
        QCPGraph* symbols;  // The series' marker, along its line and on its last point.
        QCPGraph* forecast;
        QAction* visibility;
        /// These hold every point. The graphs hold only as many as there are pixels for.
        CurvePyramid curve{}, skipped{};
        SmoothedCurve smoothed{};
        std::optional<size_t> lastFinite{};  // An index into the curve's points.
        std::optional<double> zeroForecast{};
        int marks = 0;
        bool varies = false;
        std::vector<DownsampledCurve::Point> lows{}, highs{};
        QCPGraph *low = nullptr, *high = nullptr;  // The edges of its band.
    };

    void setUpAxes();
    void setUpInteraction();
    void addViewCommands();
    /// Applies the choices of smoothing, scale and series.
    void updateView();
    void restyle();
    /// Returns the series' curve as it is drawn, which may be smoothed.
    const CurvePyramid& drawnCurve(Series& series) const;
    void fillGraphsOf(Series& series, double symbolPhase);
    /// Returns the value's y coordinate, which may be a logarithm, or NaN if that is not finite.
    double plottedValue(double value) const;
    void fillGraphs();
    void fitValueAxis();
    QStringList valuesNear(double step);
    QStringList latestValues();
    QString labelValue(const Series& series, const QString& value) const;
    QString describeValue(double value) const;

    QString title_, help_, stepTitle_ = tr("Step"), defaultValueTitle_, valueTitle_;
    Kind kind_;
    QCustomPlot* plot_;
    QCPItemStraightLine* cursorLine_;
    PlotReadout readout_{*this};
    QAction *smoothing_ = nullptr, *logarithmic_ = nullptr;  // Their ticks hold the choices.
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
