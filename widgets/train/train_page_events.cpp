// The Train page's list of events, and the one that it explains.

#include "engine/runs/explanation.h"
#include "widgets/common/qt_strings.h"
#include "widgets/train/train_page.h"

namespace mantissa {
namespace {

constexpr int kRunRole = Qt::UserRole, kEventRole = Qt::UserRole + 1;

/// 0 for what need not be shown unasked.
int gravityOf(const EventRecord& event) {
    if (!event.finding || event.finding->kind == FindingKind::ScaleProbing) return 0;
    return event.isSkip() ? 3 : isPortabilityProblem(event.finding->kind) ? 1 : 2;
}

}  // namespace

void TrainPage::connectCauses() {
    const auto showItem = [this](const QListWidgetItem* item) {
        if (item == nullptr) return;
        const EventPlace place{item->data(kRunRole).toULongLong(), item->data(kEventRole).toULongLong()};
        showCause(place);
    };
    connect(events_, &QListWidget::currentItemChanged, this, showItem);
    connect(events_, &QListWidget::itemClicked, this, showItem);
    connect(causeBar_, &CauseBar::dismissed, this, [this] {
        cause_.reset();
        refreshCause();
    });
    connect(causeBar_, &CauseBar::fixRequested, this, [this] {
        if (cause_) Q_EMIT fixRequested(cause_->first, EventRecord(runs_[cause_->first].events[cause_->second]));
    });
    connect(causeBar_, &CauseBar::keepRequested, this, [this] {
        if (cause_) Q_EMIT keepRequested(runs_[cause_->first]);
    });
}

void TrainPage::log(EventPlace place, bool listed) {
    const EventRecord& event = runs_[place.first].events[place.second];
    if (event.changesRun()) {
        for (StepPlot* each : plots_) each->addChange(event.step);
    }
    const int gravity = gravityOf(event);
    if (listed) {
        const QString words = (runs_.size() > 1 ? styles_[place.first].name + " · " : "") + qs(event.message);
        auto* item = new QListWidgetItem(icon(gravity == 0     ? Glyph::Note
                                              : event.isSkip() ? Glyph::Error
                                                               : Glyph::Warning),
                                         words, events_);
        item->setToolTip(plainToolTip(words));
        item->setData(kRunRole, qulonglong{place.first});
        item->setData(kEventRole, qulonglong{place.second});
    }
    if (events_->count() > kMostEventsShown) {
        const QSignalBlocker notTheUser(events_);
        delete events_->takeItem(0);
    }
    if (!event.isFix() && gravity <= causeGravity_) return;
    std::tie(cause_, causeGravity_) = std::pair(place, gravity);
    if (!event.layer.empty()) probes_->turnTo(place.first, event, false);
}

void TrainPage::showSkipNear(double step, double reach) {
    std::optional<EventPlace> nearest;
    reach = std::max(reach, 0.5);
    for (size_t run = 0; run < runs_.size(); ++run) {
        for (size_t i = 0; i < runs_[run].events.size(); ++i) {
            const double distance = std::abs(static_cast<double>(runs_[run].events[i].step) - step);
            if (runs_[run].events[i].isSkip() && distance < reach)
                std::tie(nearest, reach) = std::pair(EventPlace{run, i}, distance);
        }
    }
    if (nearest) showCause(*nearest);
}

void TrainPage::showCause(EventPlace place) {
    cause_ = place;
    const EventRecord& event = runs_[place.first].events[place.second];
    setCursorStep(static_cast<double>(event.step));
    probes_->turnTo(place.first, event, true);
    if (!event.layer.empty()) Q_EMIT probes_->layerChosen(event.layer);
    refreshCause();
}

void TrainPage::refreshCause() {
    if (!cause_) return causeBar_->hide();
    const bool anyGoesOn =
        std::ranges::any_of(runs_, [](const RunLog& run) { return run.tally.status == RunStatus::Running; });
    causeBar_->showCause(runs_[cause_->first], runs_[cause_->first].events[cause_->second], anyGoesOn);
}

}  // namespace mantissa
