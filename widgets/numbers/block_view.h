#pragma once

#include <QComboBox>
#include <QLineEdit>

#include "widgets/common/labels.h"
#include "widgets/compare/text_table_view.h"
#include "widgets/numbers/block_chart.h"

namespace mantissa {

/// Shows how a recipe quantizes a block of numbers that the user types, and which scale it gives them.
class BlockView : public QWidget {
    Q_OBJECT

public:
    BlockView();

    void showBlock(const QString& numbers, const Recipe& recipe);

private:
    QLayout* makeExamples();
    void refresh();

    QLineEdit* numbers_ = new QLineEdit;
    QComboBox* recipe_ = new QComboBox;
    QLabel* summary_ = makeParagraph({}, "");
    BlockChart* chart_ = new BlockChart;
    TextTableView* table_ = new TextTableView("blockValues", tr("The block's numbers"));
};

}  // namespace mantissa
