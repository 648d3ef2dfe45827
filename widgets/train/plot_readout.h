#pragma once

#include <QLabel>

#include "widgets/common/card.h"

namespace mantissa {

/// The values above a plot. They stand beside the card's heading while they fit, and then wrap on lines of their own.
class PlotReadout {
public:
    explicit PlotReadout(Card& card);

    /// Each part is rich text, and is never broken or cut.
    void show(const QStringList& parts);
    /// Gives back the lines. Until then they stay, so that the plot does not jump as the values change.
    void shrink();

private:
    QLabel* beside_ = new QLabel;
    QLabel* below_;
};

}  // namespace mantissa
