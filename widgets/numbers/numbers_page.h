#pragma once

#include "widgets/numbers/format_table.h"
#include "widgets/numbers/range_chart.h"
#include "widgets/numbers/running_sum_card.h"

namespace mantissa {

/// The Numbers page. It shows how each format rounds a number, and how rounding errors build up in a long sum.
class NumbersPage : public QWidget {
    Q_OBJECT

public:
    NumbersPage();

    void showNumber(const QString& number);
    void showSum(Format format, const QString& start, const QString& addend, int times, bool plays);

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
};

}  // namespace mantissa
