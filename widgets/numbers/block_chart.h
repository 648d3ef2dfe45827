#pragma once

#include <QWidget>

#include "engine/ops/quantized_block.h"

namespace mantissa {

/// Draws a block's numbers as bars over the levels that its scale and its elements can represent.
class BlockChart : public QWidget {
    Q_OBJECT

public:
    BlockChart();

    void showBlock(const QuantizedBlock& block);

protected:
    void paintEvent(QPaintEvent* event) override;

private:
    QRectF plotArea() const;
    double yOf(double magnitude) const;
    void paintLevels(QPainter& painter) const;

    QuantizedBlock block_;
    double top_ = 1;  // The magnitude at the top of the plot.
};

}  // namespace mantissa
