#pragma once

#include <QStandardItemModel>

#include "engine/numerics/rounding.h"
#include "widgets/common/table_views.h"

namespace mantissa {

/// A table of one number in several formats: its bits, the stored value, the rounding error and the neighbouring
/// values.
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

/// Returns a format's name for display, which for e8m10 is "tf32".
QString titleOf(Format format);

}  // namespace mantissa
