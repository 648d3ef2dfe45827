#include "widgets/start/run_table_model.h"

#include <QDateTime>
#include <QLocale>
#include <algorithm>

#include "engine/runs/run_verdict.h"
#include "widgets/common/qt_strings.h"
#include "widgets/common/table_sorter.h"
#include "widgets/theme.h"

namespace mantissa {
namespace {

constexpr int kMaxNoteLength = 60;

QString describeResult(const RunLog& run, bool ofTwin) {
    if (run.validations.empty()) return "–";
    const Metric& metric = mostReadableMetric(run.validations.back());
    const std::optional<double> value = ofTwin ? metric.twin : metric.value;
    if (!value) return "–";
    return (ofTwin ? "" : qs(kMetricKinds.of(metric.kind)) + " ") + qs(describeQuantity(*value));
}

QString runCellText(const RunLog& run, int column) {
    using enum RunTableModel::Column;
    switch (column) {
        case Id: return QString::number(run.info.id);
        case Started:
            return QLocale().toString(QDateTime::fromString(qs(run.info.started), Qt::ISODate).toLocalTime(),
                                      "d MMM yyyy, HH:mm");
        case Title: return qs(run.info.title + " · " + run.info.plainName());
        case Note: return qs(run.info.note).simplified().left(kMaxNoteLength);
        case Policy: return qs(run.info.policy.describe() + run.info.changeSuffix());
        case Framework: return qs(kFrameworks.of(run.info.policy.framework));
        case Status: return qs(kRunStatuses.of(run.totals.status));
        case Judged: return run.totals.status == RunStatus::Running ? "" : qs(kSafeties.of(verdictOn(run).safety));
        case Steps: return QLocale().toString(qlonglong{run.totals.steps});
        case Skipped: return QLocale().toString(qlonglong{run.totals.skippedSteps});
        default: return describeResult(run, column == Twin);
    }
}

int runColumnAlignment(int column) {
    const bool isCount = column == RunTableModel::Steps || column == RunTableModel::Skipped;
    return (isCount ? Qt::AlignRight : Qt::AlignLeft) | Qt::AlignVCenter;
}

}  // namespace

void RunTableModel::setRuns(std::vector<RunLog> oldestFirst) {
    std::vector<RunLog> runs = std::move(oldestFirst);
    std::ranges::reverse(runs);
    const auto idOf = [](const RunLog& run) { return run.info.id; };
    if (std::ranges::equal(runs, runs_, {}, idOf, idOf)) {  // Keeps the selection.
        runs_ = std::move(runs);
        if (!runs_.empty()) Q_EMIT dataChanged(index(0, 0), index(rowCount({}) - 1, ColumnCount - 1));
        return;
    }
    beginResetModel();
    runs_ = std::move(runs);
    endResetModel();
}

QVariant RunTableModel::data(const QModelIndex& index, int role) const {
    if (!index.isValid()) return {};
    const RunLog& run = runs_.at(index.row());
    if (role == Qt::DisplayRole) return runCellText(run, index.column());
    if (role == Qt::TextAlignmentRole) return runColumnAlignment(index.column());
    if (role == TableSorter::kSortRole && index.column() == Started) return qlonglong{run.info.id};
    if (role == TableSorter::kSortRole && index.column() == Result && !run.validations.empty())
        return mostReadableMetric(run.validations.back()).value;
    if (role == Qt::ToolTipRole) {
        if (index.column() == Judged) return plainToolTip(qs(verdictOn(run).message));
        if (index.column() == Policy) return plainToolTip(qs(run.info.describePolicy()));
        const QString checkpoint =
            run.checkpointStep ? tr("It has a backup of step %L1.").arg(*run.checkpointStep) : tr("It has no backup.");
        return plainToolTip(index.column() == Note ? qs(run.info.note)
                                                   : (qs(run.totals.reason) + ' ' + checkpoint).trimmed());
    }
    if (role == Qt::ForegroundRole && index.column() == Status && run.totals.status == RunStatus::Failed)
        return theme().danger;
    return {};
}

QVariant RunTableModel::headerData(int section, Qt::Orientation orientation, int role) const {
    if (orientation != Qt::Horizontal) return {};
    if (role == Qt::TextAlignmentRole) return runColumnAlignment(section);
    const QStringList titles{tr("Run"),        tr("Started"),      tr("Project and variant"),
                             tr("Policy"),     tr("Framework"),    tr("Status"),
                             tr("Verdict"),    tr("Steps"),        tr("Skipped"),
                             tr("Validation"), tr("Float32 twin"), tr("Note")};
    return role == Qt::DisplayRole ? titles.value(section) : QVariant();
}

}  // namespace mantissa
