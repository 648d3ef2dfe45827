#pragma once

#include <QFontMetrics>
#include <QPainter>

#include "widgets/preview/pane_image.h"

namespace mantissa {

/// Lays out and paints a preview, for the window or a PNG file. It has a row for each sample, and a group of columns
/// for each stage.
class PreviewGrid {
public:
    struct Cell {
        size_t stage, row;
        Pane pane;

        auto operator<=>(const Cell&) const = default;
    };

    const std::shared_ptr<const Preview>& preview() const { return preview_; }
    void setPreview(std::shared_ptr<const Preview> preview);
    const ImageZoom& imageZoom() const { return imageZoom_; }
    void setImageZoom(const ImageZoom& imageZoom);
    /// Chooses the largest panes that fit `width`, but no smaller than their labels need.
    void layOut(const QFont& font, int width, int largestSide);

    int headerHeight() const;
    /// Returns the size of the rows. They lie below the header, and their coordinates start at their own top left.
    QSize size() const;
    QRect rectOf(const Cell& cell) const;
    std::optional<Cell> cellAt(QPoint point) const;
    std::vector<Cell> cellsIn(size_t row) const;
    const FloatImage& imageOf(const Cell& cell) const {
        return *preview_->stages[cell.stage]->frames[cell.row].reference;
    }

    void paintHeader(QPainter& painter) const;
    void paintRows(QPainter& painter, const QRect& area);

private:
    int paneCount(size_t stage) const { return preview_->stages[stage]->isInput() ? 1 : 3; }
    int leftOf(size_t stage) const;
    int widthOf(size_t stage) const;
    int rowHeight() const;
    void paintHeading(QPainter& painter, size_t index) const;

    std::shared_ptr<const Preview> preview_;
    ImageZoom imageZoom_;
    QFont font_, small_;
    int side_ = 0, paneHeight_ = 0;
    std::map<Cell, QImage> images_;
};

/// Returns the bytes of a PNG file that shows the whole preview, under a title line.
std::string previewAsPng(std::shared_ptr<const Preview> preview, const ImageZoom& imageZoom, const QFont& font);

/// Describes a stage's error, as in "largest error 0.75 · PSNR 54.1 dB".
QString describeErrors(const PreviewStage& stage);
/// Says how many distinct values a stage has, under the variant and in float32.
QString describeLevels(const PreviewStage& stage);
/// Returns the shortest digits that read back as the same float.
QString describeFloat(float value);

}  // namespace mantissa
