#pragma once

#include <QImage>

#include "engine/diagnostics/preview/preview.h"

namespace mantissa {

enum class Pane { Exact, Own, Difference };

/// The part of every picture that is in view, in shares of its sides.
struct Magnifier {
    double zoom = 1;
    QPointF centre{0.5, 0.5};

    QRectF window() const { return {centre - QPointF(0.5, 0.5) / zoom, QSizeF(1, 1) / zoom}; }
    /// With the window moved inside the picture.
    Magnifier confined() const;

    bool operator==(const Magnifier&) const = default;
};

/// Enlarged pixels stay square, and shrunken ones are averaged. What is not finite is magenta.
QImage paneImage(const PreviewStage& stage, const PreviewFrame& frame, Pane pane, const Magnifier& magnifier,
                 QSize size);

}  // namespace mantissa
