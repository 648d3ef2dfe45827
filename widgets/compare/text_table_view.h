#pragma once

#include <QTableView>

#include "engine/runs/comparison/tables.h"

namespace mantissa {

/// A TextTable, whose cells may have bars behind them, or else words that say why it is empty.
class TextTableView : public QTableView {
public:
    struct Bar {
        double length;  // From 0 to 1.
        QColor color;
    };
    /// By row and column, not counting the headings.
    using Bars = std::map<std::pair<int, int>, Bar>;

    TextTableView(const char* name, const QString& accessibleName);

    void showTable(TextTable table, Bars bars = {});
    void showNothing(const QString& why);
    /// For a last column of sentences, which then fits the view and grows downwards.
    void wrapLastColumn();

protected:
    void paintEvent(QPaintEvent* event) override;
    void keyPressEvent(QKeyEvent* event) override;

private:
    class Model;
    class BarPainter;

    Model* model_;
    QString whyEmpty_;
};

}  // namespace mantissa
