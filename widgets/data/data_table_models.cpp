#include "widgets/data/data_table_models.h"

#include <QLocale>
#include <algorithm>

#include "widgets/common/qt_strings.h"
#include "widgets/theme.h"

namespace mantissa {

using ColumnRole = ColumnSummary::Role;

void DataTableModel::setDataSummary(std::shared_ptr<const DataSummary> dataSummary) {
    if (!dataSummary) dataSummary = std::make_shared<DataSummary>();
    const auto tableShape = [](const DataSummary& of) {
        return std::tuple(of.columns.size(), of.cells.size(), of.cells.empty() ? 0 : of.cells[0].size());
    };
    const bool sameShape = tableShape(*dataSummary) == tableShape(*dataSummary_);
    if (!sameShape) beginResetModel();
    dataSummary_ = std::move(dataSummary);
    if (!sameShape) return endResetModel();
    if (rowCount() == 0 || columnCount() == 0) return;
    Q_EMIT dataChanged(index(0, 0), index(rowCount() - 1, columnCount() - 1));
    Q_EMIT headerDataChanged(Qt::Horizontal, 0, columnCount() - 1);
}

int ColumnsModel::rowCount(const QModelIndex& parent) const {
    return parent.isValid() ? 0 : static_cast<int>(dataSummary().columns.size());
}

/// Prefers the project's list of features, because the column's role is out of date while the data is read again.
bool ColumnsModel::isFeature(const ColumnSummary& column) const {
    const auto& features = editor_.project().data.features;
    return features && column.role != ColumnRole::Target ? std::ranges::count(*features, column.name) > 0
                                                         : column.role == ColumnRole::Feature;
}

QVariant ColumnsModel::data(const QModelIndex& index, int role) const {
    if (!index.isValid()) return {};
    const ColumnSummary& column = dataSummary().columns.at(index.row());
    const bool isTarget = column.role == ColumnRole::Target;
    switch (role) {
        case Qt::DisplayRole:
            return QStringList{qs(column.name),
                               isTarget                                   ? tr("Target")
                               : isFeature(column)                        ? tr("Feature")
                               : column.role == ColumnRole::Validation    ? tr("Validation")
                               : column.role == ColumnRole::SampleWeights ? tr("Sample weights")
                                                                          : tr("Unused"),
                               column.missing == 0 ? "" : QLocale().toString(qlonglong{column.missing}),
                               qs(column.description)}
                .at(index.column());
        case Qt::ToolTipRole: return plainToolTip(qs(column.description));
        case Qt::CheckStateRole:
            return index.column() == Name ? QVariant(isFeature(column) ? Qt::Checked : Qt::Unchecked) : QVariant();
        case Qt::ForegroundRole:
            if (index.column() == Contents) return column.hasError ? theme().danger : theme().faint;
            return isTarget ? theme().accent : isFeature(column) ? theme().text : theme().faint;
        default: return {};
    }
}

QVariant ColumnsModel::headerData(int section, Qt::Orientation orientation, int role) const {
    if (role == Qt::TextAlignmentRole) return int{Qt::AlignLeft | Qt::AlignVCenter};
    if (orientation != Qt::Horizontal || role != Qt::DisplayRole) return {};
    return QStringList{dataSummary().kind == DataKind::Table ? tr("Column") : tr("Array"), tr("Use"), tr("Missing"),
                       tr("Holds")}
        .value(section);
}

Qt::ItemFlags ColumnsModel::flags(const QModelIndex& index) const {
    const bool isCheckable = index.isValid() && index.column() == Name && dataSummary().namedInputs.empty() &&
                             dataSummary().columns.at(index.row()).role != ColumnRole::Target;
    return DataTableModel::flags(index).setFlag(Qt::ItemIsUserCheckable, isCheckable);
}

bool ColumnsModel::setData(const QModelIndex& index, const QVariant& value, int role) {
    const bool checked = value.toInt() == Qt::Checked, allowsSeveral = dataSummary().kind == DataKind::Table;
    if (role != Qt::CheckStateRole || (!checked && !allowsSeveral)) return false;
    std::vector<std::string> features;
    for (int row = 0; const ColumnSummary& column : dataSummary().columns) {
        if (row++ == index.row() ? checked : allowsSeveral && isFeature(column)) features.push_back(column.name);
    }
    Q_EMIT editor_.editRequested({tr("Features"), [&](Project& edited) { edited.data.features = features; }});
    Q_EMIT dataChanged(index, index.siblingAtColumn(Use));
    return true;
}

int FirstRowsModel::rowCount(const QModelIndex& parent) const {
    return parent.isValid() || dataSummary().cells.empty() ? 0 : static_cast<int>(dataSummary().cells.size()) - 1;
}

int FirstRowsModel::columnCount(const QModelIndex& parent) const {
    return parent.isValid() || dataSummary().cells.empty() ? 0 : static_cast<int>(dataSummary().cells[0].size());
}

QVariant FirstRowsModel::colorOf(int column) const {
    if (dataSummary().kind != DataKind::Table)
        return dataSummary().cells[0].at(column) == "y" ? theme().accent : theme().text;
    const ColumnRole role = dataSummary().columns.at(column).role;
    return role == ColumnRole::Target ? theme().accent : role == ColumnRole::Feature ? theme().text : theme().twin;
}

QVariant FirstRowsModel::data(const QModelIndex& index, int role) const {
    constexpr int kMaxCellLength = 60;
    if (!index.isValid()) return {};
    if (role == Qt::ForegroundRole) return colorOf(index.column());
    return role == Qt::DisplayRole ? qs(dataSummary().cells.at(index.row() + 1).at(index.column())).left(kMaxCellLength)
                                   : QVariant();
}

QVariant FirstRowsModel::headerData(int section, Qt::Orientation orientation, int role) const {
    if (orientation != Qt::Horizontal || section < 0 || section >= columnCount({})) return {};
    if (role == Qt::TextAlignmentRole) return int{Qt::AlignLeft | Qt::AlignVCenter};
    return role == Qt::DisplayRole ? qs(dataSummary().cells[0].at(section)) : QVariant();
}

}  // namespace mantissa
