#include "widgets/train/run_tool_bar.h"

#include <QAbstractItemView>
#include <QStandardItemModel>
#include <algorithm>
#include <set>

#include "widgets/common/labels.h"
#include "widgets/common/qt_strings.h"
#include "widgets/icons.h"

namespace mantissa {

RunToolBar::RunToolBar(const std::vector<BackendStatus>& backends)
    : QToolBar(tr("Run")),
      run(addCommand("run", icon(Glyph::Run), tr("Run"), Qt::CTRL | Qt::Key_R)),
      pause(addCommand("pause", icon(Glyph::Pause), tr("Pause"), Qt::Key_F6)),
      step(addCommand("step", icon(Glyph::Step), tr("Step"), Qt::Key_F10)),
      stop(addCommand("stop", icon(Glyph::Stop), tr("Stop"), Qt::SHIFT | Qt::Key_F5)),
      twin(new QAction(tr("Train a Float32 &Twin"), this)),
      backups(new QAction(tr("Keep &Backups"), this)) {
    setObjectName("runBar");
    setMovable(false);
    setIconSize({16, 16});
    setToolButtonStyle(Qt::ToolButtonTextBesideIcon);
    run->setShortcuts({run->shortcut(), Qt::Key_F5});
    for (const auto& [action, name] : {std::pair{twin, "trainsTwin"}, {backups, "keepsBackups"}}) {
        action->setObjectName(name);
        action->setCheckable(true);
        action->setChecked(true);
    }

    addSeparator();
    addWidget(makeLabel(tr("Variants"), "faint"));
    auto* row = new QHBoxLayout(variants_);
    row->setContentsMargins(6, 0, 0, 0);
    row->setSpacing(14);
    row->addStretch();
    variants_->setSizePolicy(QSizePolicy::Expanding, QSizePolicy::Preferred);
    variants_->setMinimumWidth(1);
    addWidget(variants_);

    addWidget(makeLabel(tr("Back end"), "faint"));
    backends_->setObjectName("backend");
    backends_->setAccessibleName(tr("Back end"));
    auto* items = qobject_cast<QStandardItemModel*>(backends_->model());
    for (const auto& [info, whyUnavailable] : backends) {
        const QString reason = qs(whyUnavailable).section(". ", 0, 0);
        backends_->addItem(whyUnavailable.empty() ? qs(info.title) : qs(info.title) + ": " + reason, qs(info.name));
        QStandardItem* item = items->item(backends_->count() - 1);
        item->setToolTip(plainToolTip(whyUnavailable.empty() ? qs(info.device) : asSentence(whyUnavailable)));
        item->setEnabled(whyUnavailable.empty());
    }
    // Only the open list needs room for a reason.
    backends_->setMinimumContentsLength(10);
    backends_->setSizeAdjustPolicy(QComboBox::AdjustToMinimumContentsLengthWithIcon);
    backends_->view()->setMinimumWidth(backends_->view()->sizeHintForColumn(0) + 24);
    addWidget(backends_);
    connect(backends_, &QComboBox::currentIndexChanged, this, &RunToolBar::backendChanged);
    setState(RunState::Idle);
}

QAction* RunToolBar::addCommand(const char* name, const QIcon& buttonIcon, const QString& text,
                                const QKeySequence& shortcut) {
    QAction* action = addAction(buttonIcon, text);
    action->setShortcut(shortcut);
    action->setIconVisibleInMenu(false);
    action->setToolTip(QString("%1 (%2)").arg(text, shortcut.toString(QKeySequence::NativeText)));
    widgetForAction(action)->setObjectName(name);
    return action;
}

void RunToolBar::setState(RunState state) {
    const bool idle = state == RunState::Idle;
    run->setEnabled(idle || state == RunState::Paused);
    run->setText(state == RunState::Paused ? tr("Resume") : tr("Run"));
    pause->setEnabled(state == RunState::Running);
    step->setEnabled(state != RunState::Stopping);
    stop->setEnabled(!idle && state != RunState::Stopping);
    variants_->setEnabled(idle);
    backends_->setEnabled(idle);
}

void RunToolBar::setVariants(const std::vector<Variant>& variants, bool resetTicks) {
    if (!resetTicks && std::ranges::equal(variants, names_, {}, &Variant::name)) return;
    std::set<std::string> ticked;
    // If the number of variants is unchanged, one has been renamed, so ticks are kept by position.
    for (const size_t index : tickedVariants())
        ticked.insert(variants.size() == names_.size() ? variants[index].name : names_[index]);
    for (const Variant& variant : variants) {
        if (variants.size() > names_.size() && std::ranges::count(names_, variant.name) == 0)
            ticked.insert(variant.name);
    }
    qDeleteAll(std::exchange(boxes_, {}));
    names_.clear();
    for (const Variant& variant : variants) {
        auto* box = new QCheckBox(qs(names_.emplace_back(variant.name)).replace('&', "&&"));
        box->setObjectName("variant:" + qs(variant.name));
        box->setChecked(!resetTicks && ticked.contains(variant.name));
        static_cast<QHBoxLayout*>(variants_->layout())->insertWidget(static_cast<int>(boxes_.size()), box);
        box->setIconSize({13, 13});
        connect(box, &QCheckBox::clicked, this, &RunToolBar::ticksChanged);
        boxes_.push_back(box);
    }
    if (tickedVariants().empty()) boxes_.at(0)->setChecked(true);
}

void RunToolBar::tickOnly(const std::vector<std::string>& names) {
    for (size_t i = 0; i < boxes_.size(); ++i) boxes_[i]->setChecked(std::ranges::count(names, names_[i]) > 0);
    if (tickedVariants().empty()) boxes_.at(0)->setChecked(true);
    Q_EMIT ticksChanged();
}

void RunToolBar::showMarkers(const VariantPalette& palette) {
    for (size_t i = 0; const SeriesStyle& style : palette.stylesFor(names_)) boxes_[i++]->setIcon(style.icon());
}

std::vector<size_t> RunToolBar::tickedVariants() const {
    std::vector<size_t> ticked;
    for (size_t i = 0; i < boxes_.size(); ++i) {
        if (boxes_[i]->isChecked()) ticked.push_back(i);
    }
    return ticked;
}

}  // namespace mantissa
