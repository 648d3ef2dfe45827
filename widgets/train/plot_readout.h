#pragma once

#include <QLabel>

#include "widgets/common/card.h"

namespace mantissa {

/// The values above a plot. They stand beside the card's heading while they fit, and then wrap on lines of their own.
class PlotReadout {
public:
    explicit PlotReadout(Card& card);

    /// Each part is rich text. One that is too wide for a line is broken at its newlines.
    void show(const QStringList& parts);
    /// Gives back the lines, until the next values need them.
    void shrink();

private:
    QLabel* beside_ = new QLabel;
    QLabel* below_ = new QLabel;
    qsizetype lineCount_ = 0;
    int width_ = 0;
};

}  // namespace mantissa
