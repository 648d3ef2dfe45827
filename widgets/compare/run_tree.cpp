#include "widgets/compare/run_tree.h"

#include <QHeaderView>
#include <QScopedValueRollback>
#include <ranges>
#include <set>

#include "engine/runs/run_verdict.h"
#include "widgets/common/controls.h"
#include "widgets/common/font_scaling.h"
#include "widgets/common/qt_strings.h"
#include "widgets/common/table_views.h"

namespace mantissa {
namespace {

constexpr int kRunIdRole = Qt::UserRole;

QList<QStandardItem*> makeTreeRow(const QStringList& cells, const QString& toolTip) {
    QList<QStandardItem*> row;
    for (int column = 0; column <= RunTree::Safety; ++column) {
        row << new QStandardItem(cells.value(column));
        row.back()->setEditable(false);
        row.back()->setToolTip(plainToolTip(toolTip));
    }
    row.front()->setCheckable(true);
    return row;
}

QStandardItem* addGroup(QStandardItem* parent, const QString& name) {
    parent->appendRow(makeTreeRow({name}, name));
    return parent->child(parent->rowCount() - 1);
}

}  // namespace

RunTree::RunTree() {
    setWidgetNames(this, "comparedRuns", tr("Stored runs"));
    setProperty("role", "chart");
    items_->setHorizontalHeaderLabels({tr("Variant"), tr("Run"), tr("Seed"), tr("Verdict")});
    setUpTree(this, sorter_);
    setTextElideMode(Qt::ElideMiddle);
    header()->setStretchLastSection(false);
    header()->setSectionResizeMode(Name, QHeaderView::Stretch);
    followFontSize(this, [this] {
        for (const auto& [column, widest] :
             {std::pair{Id, tr("Run")}, {Seed, tr("Seed")}, {Safety, tr("inconclusive")}})
            setColumnWidth(column, fontMetrics().horizontalAdvance(widest) + 14);
    });
    connect(items_, &QStandardItemModel::itemChanged, this, &RunTree::onItemChanged);
}

void RunTree::setRuns(const std::vector<RunLog>& oldestFirst) {
    QList<QStringList> listed;
    std::map<std::pair<std::string, std::string>, int> variantSizes;
    for (const RunLog& run : std::views::reverse(oldestFirst)) {
        const bool isLive = run.totals.status == RunStatus::Running;
        const Verdict verdict = verdictOn(run);
        listed << QStringList{
            qs(run.info.label()), QString::number(run.info.id), run.info.seed ? QString::number(*run.info.seed) : "",
            isLive ? tr("training") : qs(kSafeties.of(verdict.safety)),
            qs(run.info.label() + ", " + kRunStatuses.of(run.totals.status) + ". " + (isLive ? "" : verdict.message))};
        ++variantSizes[{run.info.title, run.info.label()}];
    }
    if (std::exchange(listed_, listed) == listed) return;

    items_->removeRows(0, items_->rowCount());
    QStandardItem projects;
    std::map<std::string, QStandardItem*> byTitle;
    std::map<std::pair<std::string, std::string>, QStandardItem*> byVariant;
    for (qsizetype i = 0; const RunLog& run : std::views::reverse(oldestFirst)) {
        const QStringList& cells = listed[i++];
        QStandardItem*& project = byTitle[run.info.title];
        if (project == nullptr) project = addGroup(&projects, qs(run.info.title));
        const std::pair key(run.info.title, run.info.label());
        QStandardItem*& variant = byVariant[key];
        if (variant == nullptr) variant = variantSizes[key] == 1 ? project : addGroup(project, cells[Name]);
        variant->appendRow(makeTreeRow(cells, cells.back()));
        variant->child(variant->rowCount() - 1)->setData(qlonglong{run.info.id}, kRunIdRole);
    }
    while (projects.hasChildren()) items_->appendRow(projects.takeRow(0));
    unfoldGroups();
    showTicks(items_->invisibleRootItem());
}

void RunTree::setFilterText(const QString& text) {
    sorter_->setFilterText(text);
    unfoldGroups();
    showTicks(items_->invisibleRootItem());
}

void RunTree::unfoldGroups() {
    for (int i = 0; i < sorter_->rowCount(); ++i) {
        const QModelIndex project = sorter_->index(i, 0);
        setFirstColumnSpanned(i, {}, true);
        for (int row = 0; row < sorter_->rowCount(project); ++row)
            setFirstColumnSpanned(row, project, sorter_->hasChildren(sorter_->index(row, 0, project)));
    }
    expandAll();
}

std::vector<int64_t> RunTree::runsUnder(const QStandardItem* item) const {
    if (!sorter_->mapFromSource(item->index()).isValid()) return {};
    if (!item->hasChildren()) return {item->data(kRunIdRole).toLongLong()};
    std::vector<int64_t> ids;
    for (int row = 0; row < item->rowCount(); ++row)
        std::ranges::copy(runsUnder(item->child(row)), std::back_inserter(ids));
    return ids;
}

void RunTree::showTicks(QStandardItem* item) {
    const QScopedValueRollback guard(isShowingTicks_, true);
    for (int row = 0; row < item->rowCount(); ++row) {
        QStandardItem* const child = item->child(row);
        const std::vector<int64_t> ids = runsUnder(child);
        const auto ticks =
            std::ranges::count_if(ids, [&](int64_t id) { return std::ranges::binary_search(ticked_, id); });
        child->setCheckState(ticks == 0                 ? Qt::Unchecked
                             : ticks == std::ssize(ids) ? Qt::Checked
                                                        : Qt::PartiallyChecked);
        showTicks(child);
    }
}

void RunTree::onItemChanged(const QStandardItem* item) {
    if (isShowingTicks_) return;
    std::set<int64_t> ids(ticked_.begin(), ticked_.end());
    for (const int64_t id : runsUnder(item))
        item->checkState() == Qt::Checked ? void(ids.insert(id)) : void(ids.erase(id));
    tick({ids.begin(), ids.end()});
}

void RunTree::tick(std::vector<int64_t> ids) {
    std::ranges::sort(ids);
    ticked_ = std::move(ids);
    showTicks(items_->invisibleRootItem());
    Q_EMIT tickedChanged();
}

}  // namespace mantissa
