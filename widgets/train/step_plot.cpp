// The only file that includes qcustomplot.h, which is slow to compile and needs Qt's keywords.
#undef QT_NO_KEYWORDS

#include "widgets/train/step_plot.h"

#include <qcustomplot.h>
#undef slots  // Qt's macro would clash with the optimizer slots of a policy.

#include <QScopedValueRollback>

#include "engine/runs/exports/csv_cell.h"
#include "widgets/common/chart_axes.h"
#include "widgets/common/controls.h"
#include "widgets/common/number_text.h"
#include "widgets/theme.h"
#include "widgets/train/plot_commands.h"

namespace mantissa {
namespace {

constexpr int kPixelsPerSymbol = 6;

/// Always gives at least two ticks. A short axis may hold one round number or none, which shows no scale.
class MinTwoTicksTicker : public QCPAxisTicker {
protected:
    QVector<double> createTickVector(double step, const QCPRange& range) override {
        constexpr int kFinerTickCount = 4;
        if (const QVector<double> defaultTicks = ticksWithin(range, step); defaultTicks.size() >= 2)
            return defaultTicks;
        const QScopedValueRollback finer(mTickCount, kFinerTickCount);
        const QVector<double> ticks = ticksWithin(range, getTickStep(range));
        return ticks.size() > 2 ? QVector<double>{ticks.front(), ticks.back()} : ticks;
    }

private:
    QVector<double> ticksWithin(const QCPRange& range, double step) {
        QVector<double> ticks = QCPAxisTicker::createTickVector(step, range);
        trimTicks(range, ticks, false);
        return ticks;
    }
};

/// Puts ticks on integers only. With `exponents`, the tick at n is labelled as 2 to the power of n.
class IntegerTicker final : public MinTwoTicksTicker {
public:
    explicit IntegerTicker(bool exponents) : exponents_(exponents) {}

protected:
    double getTickStep(const QCPRange& range) override { return wholeTickStep(range.size() / tickCount()); }

    QString getTickLabel(double tick, const QLocale& locale, QChar, int) override {
        return exponents_ ? "2" + superscript(std::llround(tick)) : locale.toString(std::llround(tick));
    }

private:
    bool exponents_;
};

QCPScatterStyle scatterStyleFor(const SeriesStyle& style) {
    constexpr std::array kShapes{QCPScatterStyle::ssCircle, QCPScatterStyle::ssSquare, QCPScatterStyle::ssTriangle,
                                 QCPScatterStyle::ssDiamond};
    return {kShapes.at(static_cast<size_t>(style.mark)), style.color(), style.color(), style.isTwin ? 9.0 : 5.5};
}

}  // namespace

StepPlot::StepPlot(const QString& heading, const QString& valueTitle, Kind kind)
    : Card(heading),
      heading_(heading),
      defaultValueTitle_(valueTitle),
      kind_(kind),
      plot_(new QCustomPlot),
      cursorLine_(new QCPItemStraightLine(plot_)) {
    readout_->setTextFormat(Qt::RichText);
    readout_->setAlignment(Qt::AlignRight | Qt::AlignVCenter);
    readout_->setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Ignored);
    header()->addWidget(readout_, 1);
    body()->addWidget(plot_, 1);
    setWidgetNames(plot_, "canvas", heading);
    plot_->setMinimumSize(120, 70);
    // QCustomPlot's default locale omits the thousands separators.
    plot_->setLocale(locale());
    plot_->setPlottingHint(QCP::phFastPolylines);  // Qt is slow to stroke a long, jagged line as one path.
    plot_->addLayer("twin", plot_->layer("main"), QCustomPlot::limBelow);
    cursorLine_->setLayer("grid");

    auto* overlay = new QVBoxLayout(plot_);
    overlay->setContentsMargins(66, 0, 10, 38);
    overlay->addWidget(note_);
    note_->setAlignment(Qt::AlignCenter);
    note_->setAttribute(Qt::WA_TransparentForMouseEvents);

    setUpAxes();
    setValueTitle(valueTitle);
    setUpInteraction();
    restyle();
}

void StepPlot::setUpAxes() {
    plot_->xAxis->setLabel(tr("Step"));
    plot_->xAxis->setTicker(QSharedPointer<IntegerTicker>::create(false));
    if (kind_ == Kind::Scale || kind_ == Kind::Count)
        plot_->yAxis->setTicker(QSharedPointer<IntegerTicker>::create(kind_ == Kind::Scale));
    else
        plot_->yAxis->setTicker(QSharedPointer<MinTwoTicksTicker>::create());
    plot_->yAxis->setNumberFormat("g");
    plot_->yAxis->setNumberPrecision(4);
    plot_->yAxis2->setRange(0, 1);  // This hidden axis holds markers at a fixed height.
    for (QCPAxis* axis : {plot_->xAxis, plot_->yAxis}) {
        axis->setTickLength(0);
        axis->setSubTicks(false);
        axis->setLabelPadding(axis == plot_->xAxis ? 0 : 6);
        axis->setPadding(0);
    }
}

void StepPlot::setUpInteraction() {
    plot_->setInteractions(QCP::iRangeDrag | QCP::iRangeZoom);
    plot_->axisRect()->setRangeDrag(Qt::Horizontal);
    plot_->axisRect()->setRangeZoom(Qt::Horizontal);
    plot_->setFocusPolicy(Qt::StrongFocus);
    plot_->installEventFilter(this);
    connect(plot_->xAxis, qOverload<const QCPRange&>(&QCPAxis::rangeChanged), this,
            [this](const QCPRange& range) { Q_EMIT stepRangeChanged(range.lower, range.upper); });
    connect(plot_, &QCustomPlot::mouseDoubleClick, this, &StepPlot::fitRequested);
    connect(plot_, &QCustomPlot::mousePress, this,
            [this](const QMouseEvent* event) { pressedAt_ = event->position(); });
    connect(plot_, &QCustomPlot::mouseRelease, this, [this](const QMouseEvent* event) {
        constexpr double kTolerancePixels = 8;
        if (event->button() != Qt::LeftButton || (event->position() - pressedAt_).manhattanLength() > 3) return;
        const double step = plot_->xAxis->pixelToCoord(pressedAt_.x());
        Q_EMIT stepClicked(step, plot_->xAxis->pixelToCoord(pressedAt_.x() + kTolerancePixels) - step);
    });
    connect(plot_, &QCustomPlot::mouseMove, this, [this](const QMouseEvent* event) {
        Q_EMIT cursorMoved(plot_->xAxis->pixelToCoord(event->position().x()));
    });

    const auto move = [this](double zoom, double shift) {
        plot_->xAxis->scaleRange(zoom);
        plot_->xAxis->moveRange(shift * plot_->xAxis->range().size());
    };
    addPlotCommand(plot_, tr("Fit and Follow"), Qt::Key_Home, [this] { Q_EMIT fitRequested(); });
    addPlotCommand(plot_, tr("Zoom In"), Qt::Key_Plus, [=] { move(0.5, 0); });
    addPlotCommand(plot_, tr("Zoom Out"), Qt::Key_Minus, [=] { move(2, 0); });
    addPlotCommand(plot_, tr("Earlier"), Qt::Key_Left, [=] { move(1, -0.25); });
    addPlotCommand(plot_, tr("Later"), Qt::Key_Right, [=] { move(1, 0.25); });
    addExportCommands(plot_,
                      {heading_, this, [this] { return csv(); }, [this](const QString& error) { Q_EMIT failed(error); },
                       [this](const QString& path, bool asPdf) {
                           return asPdf ? plot_->savePdf(path) : plot_->savePng(path, 0, 0, 2);
                       }});
}

void StepPlot::restyle() {
    const Theme& t = theme();
    const QFont small = smallFont();
    plot_->setBackground(t.card);
    // A label that would reach past the top is left out.
    plot_->axisRect()->setMinimumMargins({62, QFontMetrics(small).height() / 2 + 1, 12, 0});
    for (QCPAxis* axis : {plot_->xAxis, plot_->yAxis}) {
        axis->setBasePen(axis == plot_->xAxis ? QPen(t.border) : QPen(Qt::NoPen));
        axis->setTickPen(Qt::NoPen);
        axis->setTickLabelColor(t.faint);
        axis->setLabelColor(t.faint);
        axis->setTickLabelFont(small);
        axis->setLabelFont(small);
        axis->grid()->setPen(QPen(t.grid));
        axis->grid()->setZeroLinePen(QPen(t.grid));
    }
    cursorLine_->setPen(QPen(t.faint, 1, Qt::DashLine));
    for (const auto& [step, items] : changes_) {
        items.first->setPen(QPen(t.accent, 1.2, Qt::DotLine));
        items.second->setColor(t.accent);
        items.second->setFont(small);
    }
    for (const Series& series : series_) {
        const QPen markPen(series.style.color(), 1.6);
        series.line->setPen(series.style.pen());
        QColor bandColor = series.style.color();
        bandColor.setAlpha(series.style.isTwin ? 70 : 45);
        if (series.high != nullptr) series.high->setBrush(bandColor);
        series.skips->setScatterStyle({QCPScatterStyle::ssCross, markPen, Qt::NoBrush, 7});
        series.notFinite->setScatterStyle({QCPScatterStyle::ssTriangle, markPen, Qt::NoBrush, 8});
        series.end->setScatterStyle(scatterStyleFor(series.style));
    }
    filledFor_.reset();
    stale_ = true;
}

void StepPlot::changeEvent(QEvent* event) {
    if (event->type() == QEvent::PaletteChange || event->type() == QEvent::StyleChange) {
        restyle();
        Q_EMIT redrawNeeded();
    }
    Card::changeEvent(event);
}

bool StepPlot::eventFilter(QObject* watched, QEvent* event) {
    if (event->type() == QEvent::Resize) {
        stale_ = true;
        Q_EMIT redrawNeeded();
    }
    if (event->type() == QEvent::Leave) Q_EMIT cursorMoved(std::nullopt);
    return Card::eventFilter(watched, event);
}

void StepPlot::setSeries(const std::vector<SeriesStyle>& styles) {
    plot_->clearGraphs();
    series_.clear();
    setValueTitle(defaultValueTitle_);
    for (const auto& [step, items] : std::exchange(changes_, {})) {
        plot_->removeItem(items.first);
        plot_->removeItem(items.second);
    }
    for (const SeriesStyle& style : styles) {
        const Series& series =
            series_.emplace_back(Series{style, plot_->addGraph(), plot_->addGraph(),
                                        plot_->addGraph(plot_->xAxis, plot_->yAxis2), plot_->addGraph()});
        for (QCPGraph* graph : {series.line, series.skips}) graph->setAdaptiveSampling(false);
        if (kind_ == Kind::Scale || kind_ == Kind::Count) series.line->setLineStyle(QCPGraph::lsStepLeft);
        for (QCPGraph* marks : {series.skips, series.notFinite, series.end}) marks->setLineStyle(QCPGraph::lsNone);
        for (QCPGraph* graph : {series.line, series.end}) graph->setLayer(style.isTwin ? "twin" : "main");
    }
    restyle();
}

void StepPlot::add(size_t series, int64_t step, double value, bool skipped) {
    Series& target = series_.at(series);
    const bool isFinite = std::isfinite(value) && (kind_ != Kind::Scale || value > 0);
    target.curve.add({step, value});
    if (isFinite) target.lastFinite = {step, value};
    if (isFinite && skipped) target.skipped.add({step, value});
    target.marks += skipped || !isFinite ? 1 : 0;
    filledFor_.reset();
    stale_ = true;
}

double StepPlot::plottedValue(double value) const {
    const double height = kind_ == Kind::Scale ? std::log2(value) : value;
    return std::isfinite(height) ? height : qQNaN();
}

void StepPlot::fillGraphs() {
    using Points = std::vector<DownsampledCurve::Point>;
    const QCPRange range = plot_->xAxis->range();
    const int columns = qRound(plot_->width() * plot_->devicePixelRatioF());
    const std::tuple wanted(range.lower, range.upper, columns);
    if (std::exchange(filledFor_, wanted) == wanted) return;
    const auto downsampled = [&](const CurvePyramid& all) {
        return all.downsampled(range.lower, range.upper, columns);
    };
    const auto fill = [&](QCPGraph* graph, const Points& points) {
        graph->data()->clear();
        for (const auto& [step, value] : points) graph->addData(static_cast<double>(step), plottedValue(value));
    };
    for (const Series& series : series_) {
        const DownsampledCurve curve = downsampled(series.curve);
        fill(series.line, curve.line());
        // Symbols that touch show nothing, and are slow to draw.
        const bool hasRoom = series.line->dataCount() * kPixelsPerSymbol < plot_->width();
        series.line->setScatterStyle(kind_ == Kind::Samples && hasRoom ? scatterStyleFor(series.style)
                                                                       : QCPScatterStyle());
        fill(series.skips, downsampled(series.skipped).line());
        fill(series.end, series.lastFinite ? Points{*series.lastFinite} : Points{});
        series.notFinite->data()->clear();
        for (const int64_t step : curve.notFinite()) series.notFinite->addData(static_cast<double>(step), 0.95);
    }
}

void StepPlot::addBand(size_t series, int64_t step, double low, double high) {
    Series& target = series_.at(series);
    if (target.high == nullptr) {
        for (QCPGraph** edge : {&target.low, &target.high}) {
            *edge = plot_->addGraph();
            (*edge)->setPen(Qt::NoPen);
            (*edge)->setLayer("grid");
        }
        target.high->setChannelFillGraph(target.low);
        restyle();
    }
    target.low->addData(static_cast<double>(step), low);
    target.high->addData(static_cast<double>(step), high);
}

void StepPlot::addChange(int64_t step) {
    if (changes_.contains(step)) return;
    const double key = static_cast<double>(step) + 0.5;
    auto* line = new QCPItemStraightLine(plot_);
    line->point1->setCoords(key, 0);
    line->point2->setCoords(key, 1);
    auto* flag = new QCPItemText(plot_);
    flag->position->setAxes(plot_->xAxis, plot_->yAxis2);
    flag->position->setCoords(key, 1);
    flag->setPositionAlignment(Qt::AlignTop | Qt::AlignHCenter);
    flag->setText("▼");
    changes_[step] = {line, flag};
    restyle();
}

void StepPlot::setStepTitle(const QString& title) {
    plot_->xAxis->setLabel(title);
}

void StepPlot::setValueTitle(const QString& title) {
    valueTitle_ = title;
    stale_ = true;
}

int StepPlot::valueTickCount() const {
    return static_cast<int>(plot_->yAxis->tickVector().size());
}

void StepPlot::setNote(const QString& note) {
    stale_ = stale_ || note != note_->text();
    note_->setText(note);
}

void StepPlot::setStepRange(double first, double last) {
    const QSignalBlocker blocker(plot_->xAxis);
    plot_->xAxis->setRange(first, last);
    stale_ = true;
}

std::pair<double, double> StepPlot::stepRange() const {
    return {plot_->xAxis->range().lower, plot_->xAxis->range().upper};
}

void StepPlot::setCursorStep(std::optional<double> step) {
    cursor_ = step;
    stale_ = true;
}

void StepPlot::setLatestStep(int64_t step) {
    stale_ |= std::exchange(latestStep_, step) != step;
}

int StepPlot::pointCount(size_t series) const {
    return static_cast<int>(series_.at(series).curve.points().size());
}

int StepPlot::bandCount(size_t series) const {
    return series_.at(series).high == nullptr ? 0 : series_.at(series).high->dataCount();
}

double StepPlot::xPixelForStep(double step) const {
    return plot_->xAxis->coordToPixel(step);
}

int StepPlot::markCount(size_t series) const {
    return series_.at(series).marks;
}

void StepPlot::fitValueAxis() {
    std::optional<QCPRange> values;
    for (const Series& series : series_) {
        for (const QCPGraph* graph : {series.line, series.low, series.high}) {
            bool found = false;
            const QCPRange graphRange =
                graph == nullptr ? QCPRange() : graph->getValueRange(found, QCP::sdBoth, plot_->xAxis->range());
            if (found) values = values ? values->expanded(graphRange) : graphRange;
        }
    }
    QCPRange range = values.value_or(QCPRange(0, 1));
    if (kind_ == Kind::Magnitude || kind_ == Kind::Count) range.lower = 0;
    if (kind_ == Kind::Count) range.upper = std::max(range.upper, 4.0);
    if (kind_ == Kind::Scale && range.size() < 4) range.upper = range.lower + 4;
    if (range.size() == 0) range = range.lower == 0 ? QCPRange(0, 1) : QCPRange(range.lower * 0.98, range.lower * 1.02);
    const double margin = range.size() * (kind_ == Kind::Samples ? 0.15 : 0.07);
    plot_->yAxis->setRange(range.lower - margin, range.upper + margin);
    plot_->yAxis->setTickLabels(values.has_value());
    plot_->yAxis->grid()->setVisible(values.has_value() && note().isEmpty());
    plot_->xAxis->grid()->setVisible(values.has_value() && note().isEmpty());
}

QString StepPlot::describeValue(double value) const {
    if (std::isnan(value)) return "NaN";
    if (std::isinf(value)) return value > 0 ? "∞" : "−∞";
    const bool isInteger =
        kind_ == Kind::Count || (kind_ == Kind::Scale && value >= 1 && value < 1e9 && value == std::floor(value));
    return isInteger ? locale().toString(std::llround(value)) : locale().toString(value, 'g', 4);
}

// Returns the number and the values of the recorded step nearest to the cursor, among the curves that reach it.
QStringList StepPlot::valuesNear(double step) const {
    constexpr double kTolerancePixels = 4;  // Without this, the end of a long curve could not be hit.
    const double tolerance =
        std::max(0.5, kTolerancePixels * plot_->xAxis->range().size() / std::max(plot_->width(), 1));
    const auto stepOf = [](const DownsampledCurve::Point& point) { return static_cast<double>(point.step); };
    std::optional<DownsampledCurve::Point> nearest;
    const auto consider = [&](const DownsampledCurve::Point& point) {
        if (!nearest || std::abs(stepOf(point) - step) < std::abs(stepOf(*nearest) - step)) nearest = point;
    };
    for (const Series& series : series_) {
        const auto& points = series.curve.points();
        if (points.empty() || step < stepOf(points.front()) - tolerance || step > stepOf(points.back()) + tolerance)
            continue;
        const auto after = std::ranges::lower_bound(points, step, {}, stepOf);
        if (after != points.begin()) consider(*std::prev(after));
        if (after != points.end()) consider(*after);
    }
    if (!nearest) return {};
    const int64_t last = nearest->step, first = (last - 1) / stepsPerPoint_ * stepsPerPoint_ + 1;
    QStringList parts{first >= last ? tr("step %L1").arg(last) : tr("steps %L1–%L2").arg(first).arg(last)};
    for (const Series& series : series_) {
        const auto found = std::ranges::lower_bound(series.curve.points(), last, {}, &DownsampledCurve::Point::step);
        if (found != series.curve.points().end() && found->step == last)
            parts << series.style.label(describeValue(found->value));
    }
    return parts;
}

QStringList StepPlot::latestValues() const {
    QStringList parts;
    for (const Series& series : series_) {
        if (series.curve.points().empty()) continue;
        const auto [step, value] = series.curve.points().back();
        parts << series.style.label(step >= latestStep_ ? describeValue(value)
                                                        : tr("%1 at step %L2").arg(describeValue(value)).arg(step));
    }
    return parts;
}

void StepPlot::showReadout() {
    QStringList parts = readout();
    readout_->setText(parts.join(" &nbsp; "));
    // Whole values are dropped until the text fits, because a clipped number would be misread.
    while (isVisible() && !parts.isEmpty() && readout_->sizeHint().width() > readout_->width()) {
        parts.removeLast();
        readout_->setText(parts.isEmpty() ? QString() : parts.join(" &nbsp; ") + " …");
    }
}

void StepPlot::redraw() {
    stale_ = false;
    // Rounding to whole steps may bring ticks a third closer than asked.
    const int widestLabel = fontMetrics().horizontalAdvance(locale().toString(std::llround(stepRange().second)));
    const int pixelsPerTick = std::max(4 * fontMetrics().height(), 2 * widestLabel);
    plot_->xAxis->ticker()->setTickCount(std::clamp(plot_->width() / pixelsPerTick, 2, 8));
    plot_->yAxis->ticker()->setTickCount(std::clamp(plot_->height() / (2 * fontMetrics().height()) - 1, 1, 4));
    const QFontMetrics small(plot_->yAxis->labelFont());
    const bool titleFits = small.horizontalAdvance(valueTitle_) <= plot_->height() - 3 * small.height() / 2;
    plot_->yAxis->setLabel(titleFits ? valueTitle_ : QString());
    fillGraphs();
    fitValueAxis();
    showReadout();
    const QRect available = plot_->layout()->contentsRect();
    note_->setVisible(note_->heightForWidth(available.width()) <= available.height());
    cursorLine_->setVisible(cursor_.has_value());
    cursorLine_->point1->setCoords(cursor_.value_or(0), 0);
    cursorLine_->point2->setCoords(cursor_.value_or(0), 1);
    plot_->replot();
}

std::string StepPlot::csv() const {
    std::string table = "series,step,value\n";
    for (const Series& series : series_) {
        const std::string name = csvCell(series.style.name.toStdString());
        for (const auto& [step, value] : series.curve.points())
            table += name + ',' + csvCell(step) + ',' + csvCell(value) + '\n';
    }
    return table;
}

}  // namespace mantissa
