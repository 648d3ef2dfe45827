#include "widgets/preview/preview_grid.h"

#include <QBuffer>
#include <charconv>

#include "widgets/common/number_text.h"
#include "widgets/common/qt_strings.h"
#include "widgets/theme.h"

namespace mantissa {
namespace {

constexpr int kPaneGap = 3, kStageGap = 16, kRowGap = 6, kSheetMargin = 2;

void drawElidedText(QPainter& painter, const QRect& area, const QString& text, const QColor& color,
                    Qt::Alignment side = Qt::AlignLeft) {
    painter.setPen(color);
    painter.drawText(area, side | Qt::AlignVCenter,
                     painter.fontMetrics().elidedText(text, Qt::ElideMiddle, area.width()));
}

QString describeGain(const PreviewStage& stage) {
    constexpr int kMaxPowerInDigits = 12;
    const int power = std::ilogb(stage.gain());
    return power > kMaxPowerInDigits ? "×2" + superscript(power) : QString("×%1").arg(1 << power);
}

}  // namespace

void PreviewGrid::setPreview(std::shared_ptr<const Preview> preview) {
    std::erase_if(images_, [&](const auto& entry) {
        const size_t stage = entry.first.stage;
        return !preview || stage >= preview->stages.size() ||
               preview->stages[stage]->frames.front().reference != preview_->stages[stage]->frames.front().reference ||
               preview->request.samples != preview_->request.samples;
    });
    preview_ = std::move(preview);
}

void PreviewGrid::setImageZoom(const ImageZoom& imageZoom) {
    if (std::exchange(imageZoom_, imageZoom.clamped()) != imageZoom_) images_.clear();
}

void PreviewGrid::layOut(const QFont& font, int width, int largestSide) {
    font_ = small_ = font;
    small_.setPointSizeF(font.pointSizeF() * 0.9);
    side_ = 0;
    const int panes = 3 * static_cast<int>(preview_->stages.size()) - 2,
              smallestSide = QFontMetrics(small_).height() * 11 / 2;
    side_ = std::max(smallestSide, std::min(largestSide, (width - size().width()) / panes));
    paneHeight_ = 1;
    for (const auto& stage : preview_->stages) {
        for (const PreviewFrame& frame : stage->frames)
            paneHeight_ = std::max(paneHeight_, static_cast<int>(std::min<int64_t>(
                                                    side_, side_ * frame.reference->height / frame.reference->width)));
    }
}

int PreviewGrid::headerHeight() const {
    return QFontMetrics(font_).height() + 3 * QFontMetrics(small_).height() + 12;
}

int PreviewGrid::rowHeight() const {
    return paneHeight_ + QFontMetrics(small_).height() + kRowGap;
}

int PreviewGrid::widthOf(size_t stage) const {
    return paneCount(stage) * (side_ + kPaneGap) - kPaneGap;
}

int PreviewGrid::leftOf(size_t stage) const {
    int left = kSheetMargin;
    for (size_t earlier = 0; earlier < stage; ++earlier) left += widthOf(earlier) + kStageGap;
    return left;
}

QSize PreviewGrid::size() const {
    return {leftOf(preview_->stages.size()) - kStageGap + kSheetMargin,
            static_cast<int>(preview_->stages[0]->frames.size()) * rowHeight()};
}

QRect PreviewGrid::rectOf(const Cell& cell) const {
    const FloatImage& picture = imageOf(cell);
    const QSize size = QSize(static_cast<int>(picture.width), static_cast<int>(picture.height))
                           .scaled(side_, paneHeight_, Qt::KeepAspectRatio)
                           .expandedTo({1, 1});
    return {QPoint(leftOf(cell.stage) + static_cast<int>(cell.pane) * (side_ + kPaneGap) + (side_ - size.width()) / 2,
                   static_cast<int>(cell.row) * rowHeight() + (paneHeight_ - size.height()) / 2),
            size};
}

std::vector<PreviewGrid::Cell> PreviewGrid::cellsIn(size_t row) const {
    std::vector<Cell> cells;
    for (size_t stage = 0; stage < preview_->stages.size() && row < preview_->stages[0]->frames.size(); ++stage) {
        for (int pane = 0; pane < paneCount(stage); ++pane) cells.push_back({stage, row, static_cast<Pane>(pane)});
    }
    return cells;
}

std::optional<PreviewGrid::Cell> PreviewGrid::cellAt(QPoint point) const {
    for (const Cell& cell : cellsIn(std::max(0, point.y()) / rowHeight())) {
        if (rectOf(cell).contains(point)) return cell;
    }
    return std::nullopt;
}

void PreviewGrid::paintHeading(QPainter& painter, size_t index) const {
    const PreviewStage& stage = *preview_->stages[index];
    const FloatImage& first = *stage.frames.front().reference;
    const bool oneSize = std::ranges::all_of(stage.frames, [&](const PreviewFrame& frame) {
        return frame.reference->height == first.height && frame.reference->width == first.width;
    });
    const QString size = oneSize ? QString("%1 × %2").arg(first.height).arg(first.width) : "";
    QFont bold = font_;
    bold.setWeight(QFont::DemiBold);
    QRect line(leftOf(index), 0, widthOf(index), QFontMetrics(font_).height() + 2);
    const int sizeRoom = stage.isInput() ? 0 : QFontMetrics(small_).horizontalAdvance(size) + 8;
    painter.setFont(bold);
    drawElidedText(painter, line.adjusted(0, 0, -sizeRoom, 0), qs(stage.node), theme().text);
    painter.setFont(small_);
    if (!stage.isInput()) drawElidedText(painter, line, size, theme().faint, Qt::AlignRight);

    const auto nextLine = [&](int gap = 0) {
        return line = {line.left(), line.bottom() + 1 + gap, line.width(), painter.fontMetrics().height()};
    };
    drawElidedText(painter, nextLine(), stage.isInput() ? size : describeErrors(stage),
                   stage.differences.notFinite > 0 ? theme().danger : theme().text);
    drawElidedText(painter, nextLine(), describeLevels(stage), theme().faint);
    nextLine(4);
    const std::array<std::pair<QString, QColor>, 3> labels{
        {{stage.isInput() ? QObject::tr("as given") : "float32",
          stage.isInput() ? theme().twin : theme().colorOf(kFloat32)},
         {qs(stage.policy.compute.name()), theme().colorOf(stage.policy.compute)},
         {QObject::tr("error %1").arg(describeGain(stage)), theme().twin}}};
    for (int pane = 0; pane < paneCount(index); ++pane) {
        const QRect label(line.left() + pane * (side_ + kPaneGap), line.top(), side_, line.height());
        drawElidedText(painter, label, labels.at(pane).first, theme().faint, Qt::AlignHCenter);
        painter.fillRect(label.left(), label.bottom() + 2, side_, 2, labels.at(pane).second);
    }
}

void PreviewGrid::paintHeader(QPainter& painter) const {
    for (size_t stage = 0; stage < preview_->stages.size(); ++stage) paintHeading(painter, stage);
}

void PreviewGrid::paintRows(QPainter& painter, const QRect& area) {
    const double ratio = painter.device()->devicePixelRatioF();
    painter.setFont(small_);
    for (int row = std::max(0, area.top()) / rowHeight(); row <= area.bottom() / rowHeight(); ++row) {
        for (const Cell& cell : cellsIn(row)) {
            const PreviewStage& stage = *preview_->stages[cell.stage];
            const PreviewFrame& frame = stage.frames[cell.row];
            if (cell.pane == Pane::Reference)
                drawElidedText(painter,
                               {leftOf(cell.stage), row * rowHeight() + paneHeight_, widthOf(cell.stage),
                                painter.fontMetrics().height() + 2},
                               qs(frame.drawDescription), theme().faint);
            const QRect rect = rectOf(cell);
            if (!rect.intersects(area)) continue;
            QImage& image = images_[cell];
            if (image.size() != rect.size() * ratio)
                image = paneImage(stage, frame, cell.pane, imageZoom_, rect.size() * ratio);
            painter.drawImage(rect, image);
        }
    }
}

std::string previewAsPng(std::shared_ptr<const Preview> preview, const ImageZoom& imageZoom, const QFont& font) {
    constexpr int kBorder = 16, kTypicalSide = 256, kMaxWidth = 16'000;
    const PreviewRequest& request = preview->request;
    const FloatImage& last = *preview->stages.back()->frames.front().reference;
    const auto longest =
        static_cast<int>(std::min<int64_t>(std::max(last.height, last.width), 2 * int64_t{kTypicalSide}));
    QStringList parts{QObject::tr("%1 beside float32").arg(qs(request.policies.describe())),
                      QObject::tr("seed %1").arg(request.seed), qs(preview->arithmetic)};
    if (request.narrowCoordinates) parts.insert(1, QObject::tr("coordinates in the compute format"));
    if (imageZoom.zoom > 1) parts << QObject::tr("enlarged %1 times").arg(imageZoom.zoom, 0, 'f', 1);
    parts.removeAll("");

    PreviewGrid grid;
    grid.setPreview(std::move(preview));
    grid.setImageZoom(imageZoom);
    grid.layOut(font, kMaxWidth,
                longest * std::max(1, kTypicalSide * 3 / 4 / longest));  // Each pixel is enlarged by a whole factor.
    const QString title = parts.join(" · ");
    const QRect titleArea(kSheetMargin, 0,
                          std::max(grid.size().width(), QFontMetrics(font).horizontalAdvance(title) + 2),
                          QFontMetrics(font).height());
    QImage image(titleArea.width() + 2 * kBorder,
                 2 * titleArea.height() + grid.headerHeight() + grid.size().height() + 2 * kBorder,
                 QImage::Format_RGB32);
    if (image.isNull()) throw std::bad_alloc();
    image.fill(theme().card);
    QPainter painter(&image);
    painter.setFont(font);
    painter.translate(kBorder, kBorder);
    drawElidedText(painter, titleArea, title, theme().faint);
    painter.translate(0, 2 * titleArea.height());
    grid.paintHeader(painter);
    painter.translate(0, grid.headerHeight());
    grid.paintRows(painter, {QPoint(), grid.size()});
    painter.end();

    image.setText("Software", "Mantissa");  // This tag lets a later preview overwrite the file.
    QBuffer bytes;
    if (!image.save(&bytes, "PNG")) throw std::runtime_error("the picture could not be encoded.");
    return bytes.data().toStdString();
}

QString describeErrors(const PreviewStage& stage) {
    const ImageErrorStats& differences = stage.differences;
    if (differences.notFinite > 0) return QObject::tr("%L1 values are not finite").arg(differences.notFinite);
    if (differences.largest == 0) return QObject::tr("no error");
    return QObject::tr("largest error %1 · PSNR %2 dB")
        .arg(differences.largest, 0, 'g', 3)
        .arg(stage.psnr(), 0, 'f', 1);
}

QString describeLevels(const PreviewStage& stage) {
    if (!stage.levels) return QObject::tr("… levels");
    if (stage.isInput()) return QObject::tr("%L1 levels").arg(stage.levels->reference);
    return QObject::tr("%L1 levels, float32 has %L2").arg(stage.levels->variant).arg(stage.levels->reference);
}

QString describeFloat(float value) {
    std::array<char, 32> digits{};
    return QString::fromLatin1(digits.data(), std::to_chars(digits.begin(), digits.end(), value).ptr - digits.data());
}

}  // namespace mantissa
