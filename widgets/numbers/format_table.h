#pragma once

#include <QStandardItemModel>

#include "engine/numerics/rounding.h"
#include "widgets/parts.h"

namespace mantissa {

/// One number in several formats: its bits, what is stored, the error and its neighbours.
class FormatTable : public QWidget {
    Q_OBJECT

public:
    enum Column { Name, BitPattern, Stored, Error, Below, Above };

    FormatTable();

    void showNumber(double number, const std::vector<Format>& formats, const RoundingRule& rule);

protected:
    void resizeEvent(QResizeEvent* event) override;

private:
    void fitWidth();
    void fitHeight();

    std::vector<double> stored_;
    bool isCompact_ = false;
    QStandardItemModel* rows_ = new QStandardItemModel(this);
    QTableView* table_ = makeTable(rows_, "formats", tr("The number in each format"));
};

/// A name for people, who know e8m10 as tf32.
QString titleOf(Format format);

}  // namespace mantissa
