#pragma once

#include <QCollator>
#include <QSortFilterProxyModel>

namespace mantissa {

/// Sorts and filters a table or a tree of text. Cells that begin with a number, such as "1,250 ms", sort by it.
class TableSorter : public QSortFilterProxyModel {
public:
    /// A cell that has a number in this role sorts by that, and not by its text.
    static constexpr int kSortRole = Qt::UserRole + 100;

    TableSorter(QAbstractItemModel* source, QObject* parent);

    /// Keeps the rows in which a word begins with `text`, so that "safe" does not find "unsafe".
    void setFilterText(const QString& text);

protected:
    bool lessThan(const QModelIndex& left, const QModelIndex& right) const override;

private:
    QCollator collator_{QLocale::English};
};

}  // namespace mantissa
