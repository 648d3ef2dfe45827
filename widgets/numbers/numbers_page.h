#pragma once

#include <QTabWidget>

#include "widgets/numbers/block_view.h"
#include "widgets/numbers/format_table.h"
#include "widgets/numbers/range_chart.h"
#include "widgets/numbers/running_sum_card.h"

namespace mantissa {

/// The Numbers page. It shows how each format rounds a number, how rounding errors build up in a long sum, and how a
/// block of numbers shares a scale.
class NumbersPage : public QWidget {
    Q_OBJECT

public:
    NumbersPage();

    void showNumber(const QString& number);
    void showSum(Format format, const QString& start, const QString& addend, int times, bool plays);
    void showBlock(const QString& numbers, const Recipe& recipe);

private:
    QLayout* makeControls();
    void refresh();

    QLineEdit* number_ = new QLineEdit("0.1");
    QComboBox* rounding_ = new QComboBox;
    QLineEdit* customFormat_ = new QLineEdit("e6m3");
    QLabel* status_ = makeElidedLabel({}, "faint");
    FormatTable* table_ = new FormatTable;
    RangeChart* ranges_ = new RangeChart;
    RunningSumCard* sum_ = new RunningSumCard;
    BlockView* block_ = new BlockView;
    QTabWidget* tabs_ = new QTabWidget;
};

}  // namespace mantissa
