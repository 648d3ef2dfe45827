#pragma once

#include <QImage>

#include "engine/diagnostics/preview/preview.h"

namespace mantissa {

/// The three images of a sample after a stage: in float32, under the variant's policies, and their difference.
enum class Pane { Exact, Own, Difference };

/// The zoom and pan that all the preview's images share. Coordinates are fractions of an image's width and height.
struct Magnifier {
    double zoom = 1;
    QPointF centre{0.5, 0.5};

    QRectF window() const { return {centre - QPointF(0.5, 0.5) / zoom, QSizeF(1, 1) / zoom}; }
    /// Returns a copy whose visible rectangle is moved to lie inside the image.
    Magnifier clamped() const;

    bool operator==(const Magnifier&) const = default;
};

/// Renders one pane at `size`, enlarging by nearest neighbour and shrinking by a box filter. Values that are not finite
/// are magenta.
QImage paneImage(const PreviewStage& stage, const PreviewFrame& frame, Pane pane, const Magnifier& magnifier,
                 QSize size);

}  // namespace mantissa
