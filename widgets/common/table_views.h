#pragma once

// Gives every table and tree the same look, and the same ways to sort and filter.

#include <QLineEdit>
#include <QTableView>
#include <QTreeView>

namespace mantissa {

/// Makes a table view, and passes it to setUpTable().
QTableView* makeTable(QAbstractItemModel* model, const char* name, const QString& accessibleName);
/// Sets a table's model, names and style. Its rows and columns then follow the font's size.
void setUpTable(QTableView* table, QAbstractItemModel* model, const char* name, const QString& accessibleName);
/// Resizes each column to its contents, and stretches the last one over the remaining width.
void fitColumns(QTableView* table);

/// Sets a tree's model and style, and makes it sortable.
void setUpTree(QTreeView* tree, QAbstractItemModel* model);

/// Lets a click on a column's heading, or Alt and its number, sort the view. The second time reverses the order, and
/// the third restores the model's own.
void makeSortable(QTableView* table);

QLineEdit* makeFilterBox(const char* name, const QString& accessibleName);

}  // namespace mantissa
