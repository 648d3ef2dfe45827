#include "widgets/common/table_sorter.h"

#include <QRegularExpression>
#include <cmath>
#include <optional>

namespace mantissa {
namespace {

std::optional<double> numberIn(const QModelIndex& cell) {
    if (const QVariant key = cell.data(TableSorter::kSortRole); key.isValid()) return key.toDouble();
    bool isNumber = false;
    const double number = cell.data().toString().section(' ', 0, 0).remove(',').remove('%').toDouble(&isNumber);
    return isNumber && !std::isnan(number) ? std::optional(number) : std::nullopt;
}

}  // namespace

TableSorter::TableSorter(QAbstractItemModel* source, QObject* parent) : QSortFilterProxyModel(parent) {
    collator_.setNumericMode(true);
    setFilterKeyColumn(-1);
    setRecursiveFilteringEnabled(true);
    setAutoAcceptChildRows(true);
    setSourceModel(source);
}

void TableSorter::setFilterText(const QString& text) {
    setFilterRegularExpression(QRegularExpression("(?<![a-z])" + QRegularExpression::escape(text.trimmed()),
                                                  QRegularExpression::CaseInsensitiveOption));
}

bool TableSorter::lessThan(const QModelIndex& left, const QModelIndex& right) const {
    const std::optional<double> first = numberIn(left), second = numberIn(right);
    return first || second ? first < second : collator_(left.data().toString(), right.data().toString());
}

}  // namespace mantissa
