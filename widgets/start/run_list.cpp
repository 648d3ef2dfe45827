#include "widgets/start/run_list.h"

#include <QMenu>
#include <QPushButton>
#include <algorithm>

namespace mantissa {

RunList::RunList() : Card(tr("Runs")) {
    storeName_->setObjectName("storeName");
    storeName_->setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Preferred);
    header()->addWidget(storeName_, 1);
    QLineEdit* const filter = makeFilterBox("storedRunFilter", tr("Show only the runs with this in some cell"));
    connect(filter, &QLineEdit::textChanged, sorter_, &TableSorter::setFilterText);
    header()->addWidget(filter);
    makeSortable(table_);
    const auto any = [](const Runs&) { return true; };
    const auto one = [](const Runs& runs) { return runs.size() == 1; };
    const auto resumable = [](const Runs& runs) { return runs.size() == 1 && runs[0].canResume; };
    const auto forkable = [](const Runs& runs) { return runs.size() == 1 && runs[0].checkpointStep.has_value(); };
    const auto ended = [](const Runs& runs) {
        return std::ranges::none_of(runs, [](const RunLog& run) { return run.totals.status == RunStatus::Running; });
    };
    const auto hasProject = [](const Runs& runs) { return !runs.back().info.isWatched(); };
    QAction* show = addCommand(tr("Show Plots"), any, [this] { Q_EMIT showRequested(selectedIds()); });
    addButton("showRuns", show);
    addButton("resumeRun",
              addCommand(tr("Resume"), resumable, [this] { Q_EMIT resumeRequested(selectedIds().front()); }));
    addButton("openRunProject", addCommand(tr("Open Its Project"), hasProject,
                                           [this] { Q_EMIT projectRequested(selectedIds().back()); }));
    addButton("exportRuns", addCommand(tr("Export…"), any, [this] { Q_EMIT exportRequested(selectedIds()); }));

    auto* more = new QPushButton(tr("More") + "   ");  // Room for the arrow.
    auto* menu = new QMenu(more);
    menu->addAction(addCommand(tr("Open Its Trained Model"), forkable,
                               [this] { Q_EMIT trainedModelRequested(selectedIds().front()); }));
    menu->addAction(
        addCommand(tr("Fork Under Another Policy…"), forkable, [this] { Q_EMIT forkRequested(selected().front()); }));
    menu->addAction(addCommand(tr("Rename or Annotate…"), one, [this] { Q_EMIT editRequested(selected().front()); }));
    menu->actions().back()->setShortcut(Qt::Key_F2);
    menu->addAction(
        addCommand(tr("Delete Only the Backups…"), ended, [this] { Q_EMIT deleteRequested(selectedIds(), true); }));
    menu->addAction(addCommand(tr("Delete…"), ended, [this] { Q_EMIT deleteRequested(selectedIds(), false); }));
    menu->actions().back()->setShortcut(QKeySequence::Delete);
    menu->addSeparator();
    menu->addAction(tr("Open Another Store, or a Job's Log…"), this, &RunList::storeRequested);
    more->setObjectName("moreOfRuns");
    more->setMenu(menu);
    header()->addWidget(more);

    table_->setSelectionBehavior(QAbstractItemView::SelectRows);
    table_->setContextMenuPolicy(Qt::ActionsContextMenu);
    connect(table_, &QTableView::activated, show, &QAction::trigger);
    noRuns_->setAlignment(Qt::AlignCenter);
    body()->addWidget(table_, 1);
    body()->addWidget(noRuns_, 1);
    setRuns({});
}

QAction* RunList::addCommand(const QString& text, const std::function<bool(const Runs&)>& isEnabledFor,
                             const std::function<void()>& command) {
    auto* action = new QAction(text, this);
    action->setEnabled(false);
    action->setShortcutContext(Qt::WidgetShortcut);
    table_->addAction(action);
    connect(action, &QAction::triggered, this, command);
    const auto enable = [this, action, isEnabledFor] {
        const Runs runs = selected();
        action->setEnabled(!runs.empty() && isEnabledFor(runs));
    };
    connect(table_->selectionModel(), &QItemSelectionModel::selectionChanged, action, enable);
    connect(runs_, &RunTableModel::modelReset, action, enable);
    connect(runs_, &RunTableModel::dataChanged, action, enable);
    return action;
}

void RunList::addButton(const char* name, QAction* action) {
    auto* button = new QPushButton(action->text());
    button->setObjectName(name);
    button->setEnabled(false);
    header()->addWidget(button);
    connect(button, &QPushButton::clicked, action, &QAction::trigger);
    connect(action, &QAction::enabledChanged, button, &QPushButton::setEnabled);
}

RunList::Runs RunList::selected() const {
    Runs runs;
    for (const QModelIndex& row : table_->selectionModel()->selectedRows())
        runs.push_back(runs_->runAt(sorter_->mapToSource(row).row()));
    std::ranges::sort(runs, {}, [](const RunLog& run) { return run.info.id; });
    return runs;
}

std::vector<int64_t> RunList::selectedIds() const {
    std::vector<int64_t> ids;
    for (const RunLog& run : selected()) ids.push_back(run.info.id);
    return ids;
}

void RunList::setStoreName(const QString& name) {
    storeName_->setText(name.isEmpty() ? name : tr("in %1").arg(name));
}

void RunList::setRuns(std::vector<RunLog> runs) {
    table_->setHidden(runs.empty());
    noRuns_->setVisible(runs.empty());
    runs_->setRuns(std::move(runs));
    fitColumns(table_);
    // The last column stretches to fill the table, however long a note is.
    table_->setColumnWidth(RunTableModel::Note, 1);
    QItemSelectionModel* selection = table_->selectionModel();
    if (!selection->hasSelection())
        selection->setCurrentIndex(sorter_->index(0, 0), QItemSelectionModel::Select | QItemSelectionModel::Rows);
}

}  // namespace mantissa
