// The only file that includes qcustomplot.h, which is slow to compile and needs Qt's keywords.
#undef QT_NO_KEYWORDS

#include "widgets/train/step_plot.h"

#include <span>

#include "engine/runs/exports/csv_cell.h"
#include "widgets/common/chart_axes.h"
#include "widgets/common/controls.h"
#include "widgets/common/qt_strings.h"
#include "widgets/common/stage.h"
#include "widgets/theme.h"
#include "widgets/train/axis_tickers.h"
#include "widgets/train/plot_commands.h"

namespace mantissa {
namespace {

constexpr int kPixelsPerSymbol = 6, kPixelsBetweenMarkers = 110;

QCPScatterStyle scatterStyleFor(const SeriesStyle& style) {
    return {style.marker(style.isTwin ? 4.5 : 3.2), QPen(style.color(), 0.5), style.color()};
}

}  // namespace

StepPlot::StepPlot(const QString& heading, const QString& valueTitle, Kind kind)
    : Card(heading),
      title_(heading),
      defaultValueTitle_(valueTitle),
      kind_(kind),
      plot_(new QCustomPlot),
      cursorLine_(new QCPItemStraightLine(plot_)) {
    this->heading()->setMinimumWidth(1);
    body()->addWidget(plot_, 1);
    setWidgetNames(plot_, "canvas", heading);
    plot_->setMinimumSize(120, 50);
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
    addViewCommands();
    setUpInteraction();
    outlineWhileFocused(plot_);
    updateView();
}

void StepPlot::setUpAxes() {
    plot_->xAxis->setTicker(QSharedPointer<IntegerTicker>::create(false));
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
    addCommand(tr("Fit and Follow"), Qt::Key_Home, [this] { Q_EMIT fitRequested(); });
    addCommand(tr("Zoom In"), Qt::Key_Plus, [=] { move(0.5, 0); });
    addCommand(tr("Zoom Out"), Qt::Key_Minus, [=] { move(2, 0); });
    addCommand(tr("Earlier"), Qt::Key_Left, [=] { move(1, -0.25); });
    addCommand(tr("Later"), Qt::Key_Right, [=] { move(1, 0.25); });
    addExportCommands(plot_,
                      {title_, this, [this] { return csv(); }, [this](const QString& error) { Q_EMIT failed(error); },
                       [this](const QString& path, bool asPdf) {
                           return asPdf ? plot_->savePdf(path) : plot_->savePng(path, 0, 0, 2);
                       }});
}

QAction* StepPlot::addCommand(const QString& text, const QKeySequence& key, const std::function<void()>& command) {
    return addPlotCommand(plot_, text, key, command);
}

void StepPlot::addViewCommands() {
    smoothing_ = addCommand(tr("Smooth"), Qt::Key_S, [this] { updateView(); });
    logarithmic_ = addCommand(tr("Logarithmic Scale"), Qt::Key_L, [this] { updateView(); });
    for (QAction* choice : {smoothing_, logarithmic_}) choice->setCheckable(true);
    smoothing_->setVisible(kind_ == Kind::Curve || kind_ == Kind::Magnitude);
    logarithmic_->setVisible(kind_ != Kind::Scale);
    addCommand(tr("Enlarge or Restore"), Qt::Key_E, [this] { Stage::toggle(this); });

    auto* button = new QToolButton;
    setWidgetNames(button, "plotMenu", tr("Options for %1").arg(title_));
    button->setText("•••");
    button->setFocusPolicy(Qt::NoFocus);  // The plot has the same menu, under the Menu key.
    header()->addWidget(button);
    connect(button, &QToolButton::clicked, this, [this, button] {
        auto* menu = new QMenu(this);
        menu->setAttribute(Qt::WA_DeleteOnClose);
        menu->addActions(plot_->actions());
        menu->popup(button->mapToGlobal(button->rect().bottomLeft()));
    });
}

void StepPlot::setSmoothed(bool isSmoothed) {
    smoothing_->setChecked(isSmoothed);
    updateView();
}

void StepPlot::setHelp(const QString& help) {
    heading()->setToolTip(plainToolTip(help_ = help));
    plot_->setAccessibleDescription(help);
}

void StepPlot::updateView() {
    heading()->setText(smoothing_->isChecked() ? tr("%1, smoothed").arg(title_) : title_);
    if (logarithmic_->isChecked()) {
        plot_->yAxis->setTicker(QSharedPointer<LogarithmTicker>::create());
    } else if (kind_ == Kind::Scale || kind_ == Kind::Count) {
        plot_->yAxis->setTicker(QSharedPointer<IntegerTicker>::create(kind_ == Kind::Scale));
    } else {
        plot_->yAxis->setTicker(QSharedPointer<MinTwoTicksTicker>::create());
    }
    readout_.shrink();
    restyle();
    Q_EMIT redrawNeeded();
}

void StepPlot::restyle() {
    const Theme& t = theme();
    const QFont small = smallFont();
    plot_->setBackground(t.card);
    // A label that would reach past the top is left out.
    plot_->axisRect()->setMinimumMargins({0, QFontMetrics(small).height() / 2 + 1, 12, 0});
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
        series.symbols->setScatterStyle(scatterStyleFor(series.style));
        series.forecast->setPen(QPen(series.style.color(), 1.6, Qt::DotLine));
        // In the divergence plot the twin's curve is float32's drift from itself, so the area under it is shaded.
        const bool isYardstick = series.style.isTwin && kind_ == Kind::Magnitude && !logarithmic_->isChecked();
        series.line->setBrush(isYardstick ? QBrush(bandColor) : QBrush());
        if (isYardstick) series.line->setPen(QPen(series.style.color(), 2));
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

void StepPlot::resizeEvent(QResizeEvent* event) {
    if (event->oldSize().width() == width()) return;
    readout_.shrink();
    stale_ = true;
    Q_EMIT redrawNeeded();
}

bool StepPlot::eventFilter(QObject* watched, QEvent* event) {
    if (event->type() == QEvent::Resize || event->type() == QEvent::Show) {
        stale_ = true;
        Q_EMIT redrawNeeded();
    }
    if (event->type() == QEvent::Leave) Q_EMIT cursorMoved(std::nullopt);
    return Card::eventFilter(watched, event);
}

void StepPlot::setSeries(const std::vector<SeriesStyle>& styles) {
    plot_->clearGraphs();
    for (const Series& series : std::exchange(series_, {})) delete series.visibility;
    readout_.shrink();
    setValueTitle(defaultValueTitle_);
    for (const auto& [step, items] : std::exchange(changes_, {})) {
        plot_->removeItem(items.first);
        plot_->removeItem(items.second);
    }
    for (const SeriesStyle& style : styles) {
        const size_t number = series_.size() + 1;
        QAction* const visibility =
            addCommand({}, number <= 9 ? QString::number(number) : QString(), [this] { updateView(); });
        visibility->setCheckable(true);
        visibility->setChecked(true);
        visibility->setVisible(styles.size() > 1);
        const Series& series = series_.emplace_back(Series{style, plot_->addGraph(), plot_->addGraph(),
                                                           plot_->addGraph(plot_->xAxis, plot_->yAxis2),
                                                           plot_->addGraph(), plot_->addGraph(), visibility});
        setSeriesName(number - 1, style.name);
        for (QCPGraph* graph : {series.line, series.skips}) graph->setAdaptiveSampling(false);
        if (kind_ == Kind::Scale || kind_ == Kind::Count) series.line->setLineStyle(QCPGraph::lsStepLeft);
        for (QCPGraph* marks : {series.skips, series.notFinite, series.symbols}) marks->setLineStyle(QCPGraph::lsNone);
        for (QCPGraph* graph : {series.line, series.symbols}) graph->setLayer(style.isTwin ? "twin" : "main");
    }
    restyle();
}

void StepPlot::setSeriesName(size_t series, const QString& name) {
    Series& target = series_.at(series);
    target.style.name = name;
    target.visibility->setText(target.style.symbol() + ' ' + QString(name).replace('&', "&&"));
}

void StepPlot::clearPoints() {
    for (Series& series : series_)
        series = {series.style,   series.line,     series.skips,     series.notFinite,
                  series.symbols, series.forecast, series.visibility};
    filledFor_.reset();
    stale_ = true;
}

void StepPlot::setZeroForecast(size_t series, std::optional<double> step) {
    if (std::exchange(series_.at(series).zeroForecast, step) == step) return;
    filledFor_.reset();
    stale_ = true;
}

void StepPlot::add(size_t series, int64_t step, double value, bool skipped) {
    Series& target = series_.at(series);
    const bool isFinite = std::isfinite(value) && (kind_ != Kind::Scale || value > 0);
    target.curve.add({step, value});
    target.varies |= value != target.curve.points().front().value;
    if (isFinite) target.lastFinite = target.curve.points().size() - 1;
    if (isFinite && skipped) target.skipped.add({step, value});
    target.marks += skipped || !isFinite ? 1 : 0;
    filledFor_.reset();
    stale_ = true;
}

double StepPlot::plottedValue(double value) const {
    const double height = kind_ == Kind::Scale        ? std::log2(value)
                          : logarithmic_->isChecked() ? std::log10(value)
                                                      : value;
    return std::isfinite(height) ? height : qQNaN();
}

const CurvePyramid& StepPlot::drawnCurve(Series& series) const {
    size_t longest = 0;
    for (const Series& each : series_) longest = std::max(longest, each.curve.points().size());
    const size_t window = smoothing_->isChecked() ? SmoothedCurve::windowFor(longest) : 1;
    return window == 1 ? series.curve : series.smoothed.update(series.curve, window);
}

void StepPlot::fillGraphs() {
    const QCPRange range = plot_->xAxis->range();
    const std::tuple wanted(range.lower, range.upper, qRound(plot_->width() * plot_->devicePixelRatioF()));
    if (std::exchange(filledFor_, wanted) == wanted) return;
    // The series take turns along the axis, so that the markers of lines that coincide do not hide each other.
    for (double turn = 0.5; Series & series : series_)
        fillGraphsOf(series, turn++ / static_cast<double>(series_.size()));
}

void StepPlot::fillGraphsOf(Series& series, double symbolPhase) {
    using Points = std::vector<DownsampledCurve::Point>;
    const QCPRange range = plot_->xAxis->range();
    const int columns = qRound(plot_->width() * plot_->devicePixelRatioF());
    const auto fill = [&](QCPGraph* graph, const Points& points) {
        graph->data()->clear();
        for (const auto& [step, value] :
             series.visibility->isChecked() ? std::span(points) : std::span(points).first(0))
            graph->addData(static_cast<double>(step), graph == series.notFinite ? value : plottedValue(value));
    };
    const CurvePyramid& drawn = drawnCurve(series);
    const DownsampledCurve curve = drawn.downsampled(range.lower, range.upper, columns);
    const Points line = curve.line();
    fill(series.line, line);
    // Symbols that touch show nothing, and are slow to draw.
    const bool marksEach = kind_ == Kind::Samples && std::ssize(line) * kPixelsPerSymbol < plot_->width();
    series.line->setScatterStyle(marksEach ? scatterStyleFor(series.style) : QCPScatterStyle());

    Points skips = series.skipped.downsampled(range.lower, range.upper, columns).line(), symbols, notFinite, forecast;
    for (DownsampledCurve::Point& skip : skips) {
        const auto onLine = std::ranges::lower_bound(drawn.points(), skip.step, {}, &DownsampledCurve::Point::step);
        if (onLine != drawn.points().end() && std::isfinite(skip.value)) skip.value = onLine->value;
    }
    const double spacing = kPixelsBetweenMarkers * range.size() / std::max(plot_->width(), 1);
    double next =
        marksEach || series.style.isTwin || series_.size() < 3 ? INFINITY : range.lower + symbolPhase * spacing;
    for (const DownsampledCurve::Point& point : line) {
        if (static_cast<double>(point.step) < next) continue;
        symbols.push_back(point);
        next += spacing * (1 + std::floor((static_cast<double>(point.step) - next) / spacing));
    }
    if (series.lastFinite) symbols.push_back(drawn.points()[*series.lastFinite]);
    if (series.lastFinite && series.zeroForecast) forecast = {symbols.back(), {std::llround(*series.zeroForecast), 0}};
    for (const int64_t step : curve.notFinite()) notFinite.push_back({step, 0.95});
    fill(series.skips, skips);
    fill(series.symbols, symbols);
    fill(series.notFinite, notFinite);
    fill(series.forecast, forecast);
    if (series.high == nullptr) return;
    fill(series.low, series.lows);
    fill(series.high, series.highs);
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
    target.lows.push_back({step, low});
    target.highs.push_back({step, high});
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
    stepTitle_ = title;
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

std::pair<double, double> StepPlot::valueRange() const {
    return {plot_->yAxis->range().lower, plot_->yAxis->range().upper};
}

bool StepPlot::isEmpty() const {
    return std::ranges::all_of(series_, [](const Series& series) { return series.curve.points().empty(); });
}

bool StepPlot::isFlat() const {
    return std::ranges::none_of(series_, [](const Series& series) { return series.varies || series.marks > 0; });
}

int StepPlot::pointCount(size_t series) const {
    return static_cast<int>(series_.at(series).curve.points().size());
}

int StepPlot::bandCount(size_t series) const {
    return static_cast<int>(series_.at(series).highs.size());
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
        for (const QCPGraph* graph : {series.line, series.low, series.high, series.forecast}) {
            bool found = false;
            const QCPRange graphRange =
                graph == nullptr ? QCPRange() : graph->getValueRange(found, QCP::sdBoth, plot_->xAxis->range());
            if (found) values = values ? values->expanded(graphRange) : graphRange;
        }
    }
    QCPRange range = values.value_or(QCPRange(0, 1));
    const bool isLinear = !logarithmic_->isChecked();
    if (isLinear && (kind_ == Kind::Magnitude || kind_ == Kind::Count)) range.lower = 0;
    if (isLinear && kind_ == Kind::Count) range.upper = std::max(range.upper, 4.0);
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
    return isInteger ? locale().toString(std::llround(value)) : qs(describeQuantity(value));
}

// An enlarged plot covers the legend, and so names its series.
QString StepPlot::labelValue(const Series& series, const QString& value) const {
    if (qobject_cast<Stage*>(parentWidget()) != nullptr) return series.style.label(series.style.name + ": " + value);
    return series.style.label(series.style.isTwin && kind_ == Kind::Magnitude ? tr("nudged twin %1").arg(value)
                                                                              : value);
}

// Returns the number and the values of the recorded step nearest to the cursor, among the curves that reach it.
QStringList StepPlot::valuesNear(double step) {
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
    for (Series& series : series_) {
        const auto& points = drawnCurve(series).points();
        const auto found = std::ranges::lower_bound(points, last, {}, &DownsampledCurve::Point::step);
        if (series.visibility->isChecked() && found != points.end() && found->step == last)
            parts << labelValue(series, describeValue(found->value));
    }
    return parts;
}

QStringList StepPlot::latestValues() {
    QStringList parts;
    for (Series& series : series_) {
        if (series.curve.points().empty() || !series.visibility->isChecked()) continue;
        const auto [step, value] = drawnCurve(series).points().back();
        // With many series there is no room for the step, and the end of each curve shows it.
        const bool namesStep = step < latestStep_ && (series.style.isTwin || series_.size() <= 4);
        parts << labelValue(
            series, !namesStep ? describeValue(value) : tr("%1\nat step %L2").arg(describeValue(value)).arg(step));
    }
    return parts;
}

void StepPlot::redraw() {
    stale_ = false;
    // Rounding to whole steps may bring ticks a third closer than asked.
    const int widestLabel = fontMetrics().horizontalAdvance(locale().toString(std::llround(stepRange().second)));
    const int pixelsPerTick = std::max(4 * fontMetrics().height(), 2 * widestLabel);
    plot_->xAxis->ticker()->setTickCount(std::clamp(plot_->width() / pixelsPerTick, 2, 8));
    plot_->yAxis->ticker()->setTickCount(std::clamp(plot_->height() / (2 * fontMetrics().height()) - 1, 1, 4));
    const QFontMetrics small(plot_->yAxis->labelFont());
    // A narrow plot spends no width on the title, nor on lining its axis up with its neighbours'.
    const bool isNarrow = plot_->width() < 16 * small.height();
    QMargins margins = plot_->axisRect()->minimumMargins();
    margins.setLeft(isNarrow ? 32 : 62);
    plot_->axisRect()->setMinimumMargins(margins);
    const bool titleFits =
        !isNarrow && small.horizontalAdvance(valueTitle_) <= plot_->height() - 3 * small.height() / 2;
    plot_->yAxis->setLabel(titleFits ? valueTitle_ : QString());
    if (kind_ == Kind::Samples)
        heading()->setText(titleFits || valueTitle_ == defaultValueTitle_ ? title_ : title_ + ": " + valueTitle_);
    plot_->xAxis->setLabel(plot_->height() > 9 * small.height() ? stepTitle_ : QString());
    fillGraphs();
    fitValueAxis();
    readout_.show(readout());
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
