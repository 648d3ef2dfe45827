#pragma once

#include <QImage>

#include "engine/diagnostics/preview/preview.h"

namespace mantissa {

/// The three images of a sample after a stage: in float32, under the variant's policies, and their difference.
enum class Pane { Reference, UnderVariant, Difference };

/// The zoom and pan that all the preview's images share. Coordinates are fractions of an image's width and height.
struct ImageZoom {
    double zoom = 1;
    QPointF centre{0.5, 0.5};

    QRectF window() const { return {centre - QPointF(0.5, 0.5) / zoom, QSizeF(1, 1) / zoom}; }
    /// Returns a copy whose visible rectangle is moved to lie inside the image.
    ImageZoom clamped() const;

    bool operator==(const ImageZoom&) const = default;
};

/// Renders one pane at `size`, enlarging by nearest neighbour and shrinking by a box filter. Values that are not finite
/// are magenta.
QImage paneImage(const PreviewStage& stage, const PreviewFrame& frame, Pane pane, const ImageZoom& imageZoom,
                 QSize size);

}  // namespace mantissa
