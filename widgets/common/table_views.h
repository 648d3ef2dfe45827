#pragma once

// Gives every QTableView the same look.

#include <QTableView>

namespace mantissa {

/// Makes a table view, and passes it to setUpTable().
QTableView* makeTable(QAbstractItemModel* model, const char* name, const QString& accessibleName);
/// Sets a table's model, names and style. Its rows and columns then follow the font's size.
void setUpTable(QTableView* table, QAbstractItemModel* model, const char* name, const QString& accessibleName);
/// Resizes each column to its contents, and stretches the last one over the remaining width.
void fitColumns(QTableView* table);

}  // namespace mantissa
