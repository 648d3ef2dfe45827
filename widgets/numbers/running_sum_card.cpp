#include "widgets/numbers/running_sum_card.h"

#include <QEvent>
#include <QPushButton>
#include <algorithm>
#include <cmath>

#include "engine/numerics/number_representation.h"
#include "widgets/common/controls.h"
#include "widgets/common/number_text.h"
#include "widgets/common/qt_strings.h"
#include "widgets/numbers/format_table.h"

namespace mantissa {
namespace {

constexpr int kFrames = 75, kReplayFrameMilliseconds = 33, kMaxAdditions = 1'000'000, kMaxPlottedPoints = 2000;

}  // namespace

RunningSumCard::RunningSumCard() : StepPlot(tr("A running sum"), tr("Total"), Kind::Curve) {
    setObjectName("runningSum");
    count_->setRange(1, kMaxAdditions);
    count_->setValue(2000);
    count_->setKeyboardTracking(false);
    format_->addItem(titleOf(formats_.front()));
    auto* again = makeLink(tr("Replay"));
    auto* row = new QHBoxLayout;
    const auto add = [&](const QString& label, QWidget* editor, const char* name, int stretch) {
        editor->setObjectName(name);
        editor->setAccessibleName(label);
        editor->setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Fixed);
        editor->setMinimumWidth(36);
        row->addWidget(makeLabel(label, "faint"));
        row->addWidget(editor, stretch);
    };
    add(tr("From"), start_, "sumStart", 2);
    add(tr("add"), addend_, "sumAddend", 3);
    add(tr("times"), count_, "sumCount", 5);
    add(tr("in"), format_, "sumFormat", 6);
    auto* below = new QHBoxLayout;
    below->addWidget(legend_, 1);
    below->addWidget(again);
    legend_->setTextFormat(Qt::RichText);
    outcome_->setObjectName("sumVerdict");
    body()->insertLayout(1, row);
    body()->addLayout(below);
    body()->addWidget(outcome_);

    for (QLineEdit* line : {start_, addend_}) connect(line, &QLineEdit::textEdited, this, &RunningSumCard::play);
    connect(count_, &QSpinBox::valueChanged, this, &RunningSumCard::play);
    connect(format_, &QComboBox::activated, this, &RunningSumCard::play);
    connect(again, &QPushButton::clicked, this, &RunningSumCard::play);
    connect(&timer_, &QTimer::timeout, this, &RunningSumCard::advance);
    connect(this, &StepPlot::stepRangeChanged, this, &StepPlot::redraw);
    connect(this, &StepPlot::fitRequested, this, [this] {
        setStepRange(0, 1.02 * count_->value());
        redraw();
    });
    connect(this, &StepPlot::cursorMoved, this, [this](std::optional<double> step) {
        setCursorStep(step);
        redraw();
    });
    connect(this, &StepPlot::redrawNeeded, this, &StepPlot::redraw, Qt::QueuedConnection);
}

void RunningSumCard::setFormats(const std::vector<Format>& formats) {
    if (formats == formats_) return;
    const Format chosen = format();
    formats_ = formats;
    format_->clear();
    for (const Format each : formats) format_->addItem(titleOf(each));
    const auto kept = std::ranges::find(formats, chosen);
    format_->setCurrentIndex(static_cast<int>(kept == formats.end() ? formats.size() - 1 : kept - formats.begin()));
    if (format() != chosen) play();
}

void RunningSumCard::setSum(Format format, const QString& start, const QString& addend, int times, bool plays) {
    if (hasFormat(format))
        format_->setCurrentIndex(static_cast<int>(std::ranges::find(formats_, format) - formats_.begin()));
    start_->setText(start);
    addend_->setText(addend);
    count_->setValue(times);
    play();
    if (plays) return;
    isWaiting_ = true;
    timer_.stop();
    clearPoints();
    outcome_->clear();
    redraw();
}

void RunningSumCard::showEvent(QShowEvent* event) {
    StepPlot::showEvent(event);
    if (!isWaiting_) play();
}

void RunningSumCard::changeEvent(QEvent* event) {
    StepPlot::changeEvent(event);
    // The legend holds the theme's colours.
    if (event->type() == QEvent::PaletteChange && isVisible() && !isWaiting_)
        QTimer::singleShot(0, this, &RunningSumCard::play);
}

void RunningSumCard::play() {
    isWaiting_ = false;
    // The first three are in the order of UpdateMode.
    const std::vector<SeriesStyle> styles{
        {tr("Nearest"), 0}, {tr("Stochastic"), 1}, {tr("Kahan"), 2}, {.name = tr("Exact"), .isTwin = true}};
    QStringList entries;
    for (const SeriesStyle& style : styles) entries << style.label(style.name);
    legend_->setText(entries.join(" &nbsp; &nbsp; "));
    setSeries(styles);
    setStepRange(0, 1.02 * count_->value());
    try {
        sum_.emplace(format(), readNumber(start_->text()), readNumber(addend_->text()));
        timer_.start(kReplayFrameMilliseconds);
        advance();
    } catch (const InputError& error) {
        timer_.stop();
        outcome_->setText(asSentence(error.what()));
        redraw();
    }
}

void RunningSumCard::advance() {
    if (!sum_) return;
    RunningSum& sum = *sum_;
    const int64_t count = count_->value(), until = std::min(count, sum.additions() + count / kFrames + 1);
    while (sum.additions() < until) {
        sum.add();
        if (sum.additions() % (count / kMaxPlottedPoints + 1) != 0 && sum.additions() < count) continue;
        for (const auto& [mode, name] : kUpdateModes.entries)
            add(static_cast<size_t>(mode), sum.additions(), sum.total(mode));
        add(kUpdateModes.entries.size(), sum.additions(), sum.exact());
    }
    if (sum.additions() >= count) timer_.stop();
    showOutcome(sum);
    redraw();
}

void RunningSumCard::showOutcome(const RunningSum& sum) {
    const double total = sum.total(UpdateMode::Nearest);
    const std::optional<int64_t> stalledAfter = sum.stalledAfter();
    if (!stalledAfter) {
        return outcome_->setText(std::isfinite(total)
                                     ? tr("Nearest rounding has not stalled after %L1 additions.").arg(sum.additions())
                                     : tr("Under nearest rounding the total is no longer finite."));
    }
    const Neighbours neighbours = neighboursOf(total, format());
    const double next = readNumber(addend_->text()) > 0 ? neighbours.above : neighbours.below;
    outcome_->setText(tr("Nearest rounding stalls at %1 after %L2 additions: %3.")
                          .arg(describeNumber(total))
                          .arg(*stalledAfter)
                          .arg(std::isinf(next) ? tr("the format ends there")
                                                : tr("the next value is %1").arg(describeNumber(next))));
}

}  // namespace mantissa
