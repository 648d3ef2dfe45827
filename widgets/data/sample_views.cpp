#include "widgets/data/sample_views.h"

#include <QPainter>
#include <algorithm>
#include <numbers>

#include "engine/diagnostics/preview/float_image.h"
#include "widgets/common/qt_strings.h"
#include "widgets/theme.h"

namespace mantissa {
namespace {

constexpr int kThumbnailSide = 84;

/// Converts one image of an [N, H, W, C] array to RGB.
QImage toQImage(const Array& pictures, int64_t index, const ValueRange& range) {
    const int height = static_cast<int>(pictures.shape[1]), width = static_cast<int>(pictures.shape[2]);
    const int64_t channels = pictures.shape[3];
    const std::array scale = displayRangeFor(range.lowest, range.highest);
    QImage image(width, height, QImage::Format_RGB32);
    for (int pixel = 0; pixel < width * height; ++pixel) {
        const auto level = [&](int64_t channel) {
            const double value =
                pictures.at((index * width * height + pixel) * channels + std::min(channel, channels - 1));
            const double fraction = (value - scale[0]) / (scale[1] - scale[0]);
            return fraction > 0 ? qRound(255 * std::min(fraction, 1.0)) : 0;
        };
        image.setPixel(pixel % width, pixel / width, qRgb(level(0), level(1), level(2)));
    }
    return image;
}

}  // namespace

ImageGrid::ImageGrid() {
    setProperty("role", "pictures");
    setViewMode(IconMode);
    setMovement(Static);
    setResizeMode(Adjust);
    setSelectionMode(NoSelection);
    setIconSize({kThumbnailSide, kThumbnailSide});
    setGridSize({kThumbnailSide + 14, kThumbnailSide + fontMetrics().height() + 14});
}

void ImageGrid::setDataSummary(const DataSummary& dataSummary) {
    clear();
    const ValueRange range = rangeOf(dataSummary.images);
    for (int64_t i = 0; i < dataSummary.images.rows(); ++i) {
        const QImage image = toQImage(dataSummary.images, i, range);
        const int side = qCeil(kThumbnailSide * devicePixelRatioF());
        const auto filter = image.width() > side ? Qt::SmoothTransformation : Qt::FastTransformation;
        new QListWidgetItem(QPixmap::fromImage(image.scaled(side, side, Qt::KeepAspectRatio, filter)),
                            qs(dataSummary.captions.at(i)), this);
    }
}

void ScatterPlot::setDataSummary(const DataSummary& dataSummary) {
    points_ = dataSummary.points;
    std::erase_if(points_, [](const auto& point) { return !std::isfinite(point[0] + point[1] + point[2]); });
    isClassification_ = dataSummary.task == DataTask::Classification;
    update();
}

void ScatterPlot::paintEvent(QPaintEvent*) {
    if (points_.empty()) return;
    std::array<double, 3> lowest = points_[0], highest = points_[0];
    for (const auto& point : points_) {
        std::ranges::transform(point, lowest, lowest.begin(), std::ranges::min);
        std::ranges::transform(point, highest, highest.begin(), std::ranges::max);
    }
    // The colours are from Okabe and Ito's colour-blind-safe palette. Classes also differ in their marker's shape.
    constexpr std::array<QRgb, 6> kHues{0x0072B2, 0xE69F00, 0x009E73, 0xCC79A7, 0x56B4E9, 0xD55E00};
    const double side = std::min(width(), height()) - 16;
    QPainter painter(this);
    painter.setRenderHint(QPainter::Antialiasing);
    painter.setPen(Qt::NoPen);
    painter.translate((width() - side) / 2, (height() + side) / 2);
    for (const auto& point : points_) {
        const auto fraction = [&](size_t axis) {
            return highest[axis] > lowest[axis] ? (point[axis] - lowest[axis]) / (highest[axis] - lowest[axis]) : 0.5;
        };
        const int kind = isClassification_ ? static_cast<int>(point[2]) : 0,
                  corners = std::array{10, 3, 4, 5}.at(kind % 4);
        painter.setBrush(isClassification_ ? QColor(kHues.at(kind % kHues.size()))
                                           : blend(theme().border, theme().accent, fraction(2)));
        QPolygonF mark;
        for (int i = 0; i < corners; ++i) {
            const double angle = 2 * std::numbers::pi * i / corners;
            mark << QPointF(side * fraction(0) + 2.8 * std::sin(angle), -side * fraction(1) - 2.8 * std::cos(angle));
        }
        painter.drawPolygon(mark);
    }
}

}  // namespace mantissa
