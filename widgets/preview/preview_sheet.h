#pragma once

#include <QFontMetrics>
#include <QPainter>

#include "widgets/preview/pane_image.h"

namespace mantissa {

/// Lays out and paints a preview, for the window and for a file: samples down, and stages across.
class PreviewSheet {
public:
    struct Cell {
        size_t stage, row;
        Pane pane;

        auto operator<=>(const Cell&) const = default;
    };

    const std::shared_ptr<const Preview>& preview() const { return preview_; }
    void setPreview(std::shared_ptr<const Preview> preview);
    const Magnifier& magnifier() const { return magnifier_; }
    void setMagnifier(const Magnifier& magnifier);
    /// With the largest panes that fit this width, within limits.
    void layOut(const QFont& font, int width, int largestSide);

    int headerHeight() const;
    /// Of the rows, which lie under the header and have their own origin.
    QSize size() const;
    QRect rectOf(const Cell& cell) const;
    std::optional<Cell> cellAt(QPoint point) const;
    std::vector<Cell> cellsIn(size_t row) const;
    const Picture& pictureOf(const Cell& cell) const { return *preview_->stages[cell.stage]->frames[cell.row].exact; }

    void paintHeader(QPainter& painter) const;
    void paintRows(QPainter& painter, const QRect& area);

private:
    int panesOf(size_t stage) const { return preview_->stages[stage]->isInput() ? 1 : 3; }
    int leftOf(size_t stage) const;
    int widthOf(size_t stage) const;
    int rowHeight() const;
    void paintHeading(QPainter& painter, size_t index) const;

    std::shared_ptr<const Preview> preview_;
    Magnifier magnifier_;
    QFont font_, small_;
    int side_ = 0, paneHeight_ = 0;
    std::map<Cell, QImage> images_;
};

/// The whole sheet under a line that says what it shows, as the bytes of a PNG file.
std::string previewAsPng(std::shared_ptr<const Preview> preview, const Magnifier& magnifier, const QFont& font);

/// As in "largest error 0.75 · PSNR 54.1 dB".
QString describeErrors(const PreviewStage& stage);
QString describeLevels(const PreviewStage& stage);
/// The shortest digits that tell it from every other float.
QString describeFloat(float value);

}  // namespace mantissa
