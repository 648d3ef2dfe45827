#pragma once

#include <QTableView>

#include "engine/runs/comparison/text_tables.h"
#include "widgets/common/table_sorter.h"

namespace mantissa {

/// Shows a TextTable, optionally with bars behind its cells, or a placeholder text while there is no table.
class TextTableView : public QTableView {
public:
    struct Bar {
        double length;  // A fraction of the cell's width.
        QColor color;
    };
    /// Maps (row, column) to a cell's bar. Row 0 is the first row below the header.
    using Bars = std::map<std::pair<int, int>, Bar>;

    TextTableView(const char* name, const QString& accessibleName);

    void showTable(TextTable table, Bars bars = {});
    void setFilterText(const QString& text) { sorter_->setFilterText(text); }
    void showNothing(const QString& placeholderText);
    /// Wraps the text of the last column to the view's width, and lets rows grow to fit it.
    void wrapLastColumn();

protected:
    void paintEvent(QPaintEvent* event) override;
    void keyPressEvent(QKeyEvent* event) override;

private:
    class Model;
    class BarDelegate;

    Model* model_;
    TableSorter* sorter_;
    QString placeholderText_;
};

}  // namespace mantissa
