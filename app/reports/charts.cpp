#include "app/reports/charts.h"

#include <QLocale>
#include <QRectF>
#include <QTransform>
#include <cmath>

#include "widgets/common/chart_axes.h"
#include "widgets/common/number_text.h"
#include "widgets/common/qt_strings.h"
#include "widgets/theme.h"

namespace mantissa {
namespace {

using Anchor = VectorDrawing::Anchor;
using Points = std::vector<DownsampledCurve::Point>;

constexpr QRectF kPlotArea(66, 30, kChartSize.width() - 66 - 16, kChartSize.height() - 30 - 42);
constexpr double kLineWidth = 1.3, kTwinWidth = 3.2;

/// Returns the light theme. Reports may be printed, so they use it whatever the window's theme is.
const Theme& printTheme() {
    static const Theme light = makeTheme(false);
    return light;
}

/// The seeds of one variant share its colour, and differ in the shape at their line's end.
QColor colorOf(const std::vector<ReportedRun>& runs, size_t run) {
    std::map<std::string, int> slotsByLabel;
    for (const ReportedRun& each : runs) slotsByLabel.try_emplace(each.log().info.label(), slotsByLabel.size());
    return printTheme().variantColor(slotsByLabel[runs[run].log().info.label()]);
}

void addMarker(VectorDrawing& drawing, QPointF at, size_t run, const QColor& color) {
    constexpr std::array kCorners{16, 4, 3, 4};
    const int corners = kCorners.at(run % kCorners.size());
    const double turn = run % kCorners.size() == 1 ? 0.5 : 0, radius = corners > 4 ? 3.2 : 4.2;
    QPolygonF shape;
    for (int i = 0; i < corners; ++i) {
        const double angle = 2 * M_PI * (i + turn) / corners;
        shape << at + radius * QPointF(std::sin(angle), -std::cos(angle));
    }
    drawing.strokes.push_back({shape, color, 0});
}

void addCross(VectorDrawing& drawing, QPointF at, const QColor& color) {
    for (const QPointF arm : {QPointF(3, 3), QPointF(3, -3)})
        drawing.strokes.push_back({{at - arm, at + arm}, color, 1.4});
}

void addOpenTriangle(VectorDrawing& drawing, QPointF at, const QColor& color) {
    drawing.strokes.push_back({QPolygonF{{0, -4}, {4, 3}, {-4, 3}, {0, -4}}.translated(at), color, 1.2});
}

/// Rounds a tick spacing up to 1, 2 or 5 times a power of ten.
double tickStep(double wanted) {
    const double power = std::pow(10, std::floor(std::log10(wanted)));
    return power * (wanted > 5 * power ? 10 : wanted > 2 * power ? 5 : wanted > power ? 2 : 1);
}

/// Draws one quantity of all the runs against the step. A "height" is a value on the y axis's scale, which is log2 for
/// the loss scale.
class Chart {
public:
    Chart(const std::vector<ReportedRun>& runs, ReportPlot plot) : runs_(runs), plot_(plot) {
        for (const ReportedRun& run : runs) {
            lastStep_ = std::max(lastStep_, static_cast<double>(run.log().totals.steps));
            for (const DownsampledCurve* curve : {&run.curves.at(plot).own, &run.curves.at(plot).twin}) {
                hasNotFinite_ |= !curve->notFinite().empty();
                for (const auto& point : curve->line()) {
                    if (!std::isfinite(heightOf(point.value))) continue;
                    low_ = std::min(low_, heightOf(point.value));
                    high_ = std::max(high_, heightOf(point.value));
                }
            }
        }
    }

    bool isEmpty() const { return !hasNotFinite_ && (low_ > high_ || (isIntegerAxis() && low_ == 0 && high_ == 0)); }

    VectorDrawing draw(const QString& title, const QString& valueTitle) && {
        drawing_ = {title, kChartSize};
        fitYRange();
        addAxes(valueTitle);
        for (const ReportedRun& run : runs_) addCurve(run.curves.at(plot_).twin, printTheme().twin, kTwinWidth);
        for (size_t i = 0; i < runs_.size(); ++i) addRun(i);
        return std::move(drawing_);
    }

private:
    bool isIntegerAxis() const { return plot_ == ReportPlot::LossScale || plot_ == ReportPlot::Skips; }
    /// Heights are clamped well inside double's range, so that their differences are finite.
    double heightOf(double value) const {
        return plot_ == ReportPlot::LossScale ? std::log2(value) : std::clamp(value, -1e300, 1e300);
    }
    double xOf(double step) const { return kPlotArea.left() + kPlotArea.width() * step / lastStep_; }
    double yOf(double height) const {
        return kPlotArea.bottom() - kPlotArea.height() * (height - low_) / (high_ - low_);
    }
    QPointF positionOf(const DownsampledCurve::Point& point) const {
        return {xOf(static_cast<double>(point.step)), yOf(heightOf(point.value))};
    }

    void fitYRange() {
        if (low_ > high_) low_ = high_ = 0;
        if (plot_ == ReportPlot::Divergence || plot_ == ReportPlot::Skips || plot_ == ReportPlot::LostUpdates) low_ = 0;
        const double minSpan = isIntegerAxis()           ? 4
                               : high_ == 0 && low_ == 0 ? 1
                                                         : std::max(1e-3 * std::abs(high_), 1e-300);
        high_ = std::max(high_, low_ + minSpan);
        const double margin = 0.06 * (high_ - low_);
        low_ -= margin;
        high_ += hasNotFinite_ ? 2 * margin : margin;
    }

    void addAxes(const QString& valueTitle) {
        const QColor faint = printTheme().faint;
        const QLocale english(QLocale::English);
        drawing_.labels = {{{2, 16}, drawing_.title, printTheme().text, Anchor::Start, 13, true},
                           {{kPlotArea.center().x(), kChartSize.height() - 8}, "Step", faint, Anchor::Middle},
                           {{12, kPlotArea.center().y()}, valueTitle, faint, Anchor::Middle, 11, false, true}};
        const double xTickStep = wholeTickStep(lastStep_ / 4);
        for (int i = 0; i * xTickStep <= lastStep_; ++i) {
            const double x = xOf(i * xTickStep);
            drawing_.strokes.push_back({{{x, kPlotArea.top()}, {x, kPlotArea.bottom()}}, printTheme().grid});
            const bool isAtEdge = x > kPlotArea.right() - 14 && lastStep_ > 9999;
            drawing_.labels.push_back({{isAtEdge ? kChartSize.width() - 1 : x, kPlotArea.bottom() + 16},
                                       english.toString(std::llround(i * xTickStep)),
                                       faint,
                                       isAtEdge ? Anchor::End : Anchor::Middle});
        }
        const double yTickStep = std::max(tickStep((high_ - low_) / 6), isIntegerAxis() ? 1.0 : 0.0);
        for (int64_t i = std::llround(std::ceil(low_ / yTickStep)); static_cast<double>(i) * yTickStep <= high_; ++i) {
            const double height = static_cast<double>(i) * yTickStep, y = yOf(height);
            drawing_.strokes.push_back({{{kPlotArea.left(), y}, {kPlotArea.right(), y}}, printTheme().grid});
            const QString text = plot_ == ReportPlot::LossScale ? "2" + superscript(std::llround(height))
                                                                : english.toString(height, 'g', 5);
            drawing_.labels.push_back({{kPlotArea.left() - 7, y + 4}, text, faint, Anchor::End});
        }
        drawing_.strokes.push_back({{kPlotArea.bottomLeft(), kPlotArea.bottomRight()}, printTheme().border});
    }

    /// Returns the last point that it drew, if any.
    std::optional<QPointF> addCurve(const DownsampledCurve& curve, const QColor& color, double width) {
        std::optional<QPointF> last;
        QPolygonF line;
        const auto endLine = [&] {
            if (line.size() == 1) line = {line[0] - QPointF(width, 0), line[0] + QPointF(width, 0)};
            if (!line.empty()) drawing_.strokes.push_back({std::exchange(line, {}), color, width});
        };
        for (const auto& point : curve.line()) {
            if (!std::isfinite(heightOf(point.value))) {
                endLine();
                continue;
            }
            const QPointF position = positionOf(point);
            const bool holds = isIntegerAxis() && !line.empty();
            if (holds && line.back().y() != position.y()) line << QPointF(position.x(), line.back().y());
            line << last.emplace(position);
        }
        endLine();
        for (const int64_t step : curve.notFinite())
            addOpenTriangle(drawing_, {xOf(static_cast<double>(step)), kPlotArea.top() + 6}, color);
        return last;
    }

    void addRun(size_t run) {
        constexpr size_t kMaxMarkers = 40;
        const ReportedRun::Curves& curves = runs_[run].curves.at(plot_);
        const QColor color = colorOf(runs_, run);
        for (const EventRecord& change : runs_[run].log().events) {
            const double x = xOf(std::min(static_cast<double>(change.step) + 0.5, lastStep_));
            drawing_.strokes.push_back({{{x, kPlotArea.top()}, {x, kPlotArea.bottom()}}, color, 1.2, true});
        }
        if (const auto end = addCurve(curves.own, color, kLineWidth)) addMarker(drawing_, *end, run, color);
        const Points points = curves.own.line();
        for (const auto& point : plot_ == ReportPlot::Validation && points.size() <= kMaxMarkers ? points : Points{}) {
            if (std::isfinite(point.value)) addMarker(drawing_, positionOf(point), run, color);
        }
        for (const auto& point : curves.skipped.line()) {
            if (std::isfinite(heightOf(point.value))) addCross(drawing_, positionOf(point), color);
        }
    }

    const std::vector<ReportedRun>& runs_;
    ReportPlot plot_;
    double lastStep_ = 1, low_ = INFINITY, high_ = -INFINITY;
    bool hasNotFinite_ = false;
    VectorDrawing drawing_{};
};

QString validationTitle(const std::vector<ReportedRun>& runs) {
    QStringList names;
    for (const ReportedRun& run : runs) {
        if (!run.log().validations.empty()) names << qs(headlineMetric(run.log().validations.back()).name());
    }
    names.removeDuplicates();
    return names.join(", ");
}

}  // namespace

std::vector<VectorDrawing> drawCharts(const std::vector<ReportedRun>& runs) {
    std::vector<VectorDrawing> charts;
    const auto add = [&](ReportPlot plot, const QString& title, const QString& valueTitle) {
        Chart chart(runs, plot);
        if (!chart.isEmpty() || plot == ReportPlot::Loss) charts.push_back(std::move(chart).draw(title, valueTitle));
    };
    add(ReportPlot::Loss, "Loss", "Batch loss");
    add(ReportPlot::Divergence, "Divergence from float32", "Distance");
    add(ReportPlot::Validation, "Validation", validationTitle(runs));
    add(ReportPlot::LossScale, "Loss scale", "Scale");
    add(ReportPlot::Skips, "Overflow skips", "Skips so far");
    add(ReportPlot::LostUpdates, "Lost updates", "Share lost");
    return charts;
}

VectorDrawing drawLegend(const std::vector<ReportedRun>& runs, double width) {
    constexpr double kRowHeight = 19, kAverageCharWidth = 6.3, kSampleWidth = 26;
    constexpr qsizetype kMaxLabelLength = 110;
    VectorDrawing legend{"Legend", {width, kRowHeight}};
    double x = 2;
    // Adds an entry's label, and returns the centre of the space for its line or marker.
    const auto addEntry = [&](const QString& fullText) {
        const QString text = fullText.size() > kMaxLabelLength ? fullText.left(kMaxLabelLength) + "…" : fullText;
        const double length = kSampleWidth + kAverageCharWidth * static_cast<double>(text.size()) + 16;
        if (x > 2 && x + length > width) {
            x = 2;
            legend.size.rheight() += kRowHeight;
        }
        const double y = legend.size.height() - kRowHeight / 2;
        legend.labels.push_back({{x + kSampleWidth, y + 4}, text, printTheme().text, Anchor::Start, 12});
        return QPointF(std::exchange(x, x + length) + kSampleWidth / 2 - 3, y);
    };
    const auto addLine = [&](QPointF at, const QColor& color, double thickness) {
        legend.strokes.push_back({{at - QPointF(10, 0), at + QPointF(10, 0)}, color, thickness});
    };
    for (size_t i = 0; i < runs.size(); ++i) {
        const RunInfo& info = runs[i].log().info;
        const QPointF at =
            addEntry(qs(fmt::format("{} (run {}{}, {})", info.label(), info.id,
                                    info.policy.describe() == info.label() ? "" : ", " + info.policy.describe(),
                                    kFrameworks.of(info.policy.framework))));
        addLine(at, colorOf(runs, i), kLineWidth);
        addMarker(legend, at, i, colorOf(runs, i));
    }
    const auto any = [&](const auto& holds) { return std::ranges::any_of(runs, holds); };
    if (any([](const ReportedRun& run) { return run.log().info.hasTwin; }))
        addLine(addEntry("float32 twin"), printTheme().twin, kTwinWidth);
    if (any([](const ReportedRun& run) { return run.log().totals.skippedSteps > 0; }))
        addCross(legend, addEntry("skipped"), printTheme().faint);
    if (any([](const ReportedRun& run) { return !run.curves.at(ReportPlot::Loss).own.notFinite().empty(); }))
        addOpenTriangle(legend, addEntry("NaN or infinity"), printTheme().faint);
    if (any([](const ReportedRun& run) { return run.log().wasChanged(); })) {
        const QPointF at = addEntry("changed");
        legend.strokes.push_back({{at - QPointF(0, 7), at + QPointF(0, 7)}, printTheme().faint, 1.2, true});
    }
    return legend;
}

QString reportTitle(const std::vector<ReportedRun>& runs) {
    QStringList titles;
    for (const ReportedRun& run : runs) titles << qs(run.log().info.title);
    titles.removeDuplicates();
    return titles.join(", ");
}

}  // namespace mantissa
