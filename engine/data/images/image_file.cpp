#include "engine/data/images/image_file.h"

#include <QFile>
#include <QImageReader>
#include <QLoggingCategory>
#include <algorithm>
#include <cmath>
#include <mutex>

#include "engine/support/error.h"

namespace mantissa {
namespace {

/// Points `reader` at the file, and returns the image's stored size, before any EXIF rotation.
QSize openImage(QImageReader& reader, const Path& path) {
    static std::once_flag once;
    std::call_once(once, [] {
        QImageReader::setAllocationLimit((kMaxPixels * 8 >> 20) + 1);
        QLoggingCategory::setFilterRules("qt.gui.imageio=false");  // It warns of colour profiles, which are unused.
    });
    requireReadableFile(path);
    reader.setFileName(QFile::decodeName(path.c_str()));
    reader.setDecideFormatFromContent(true);
    reader.setAutoTransform(true);
    const QSize size = reader.size();
    if (size.isEmpty()) refuse("it is not an image that Qt reads.");
    if (int64_t{size.width()} * size.height() > kMaxPixels) refuse("it is past the limit of {} pixels.", kMaxPixels);
    return size;
}

/// Refuses a truncated JPEG, which Qt would decode without an error, filling the rest with grey.
void requireWholeJpeg(const Path& path) {
    QFile file(QFile::decodeName(path.c_str()));
    const QByteArray bytes = file.open(QIODevice::ReadOnly) ? file.readAll() : QByteArray();
    // The end marker must follow the first scan: a thumbnail before that has its own, and a camera may append more.
    const auto byteAt = [&](qsizetype i) { return static_cast<uint8_t>(bytes[i]); };
    qsizetype segment = 2;
    while (segment + 4 <= bytes.size() && byteAt(segment + 1) != 0xDA)
        segment += byteAt(segment + 1) == 0xFF ? 1 : 2 + 256 * byteAt(segment + 2) + byteAt(segment + 3);
    if (segment + 4 <= bytes.size() && bytes.indexOf("\xFF\xD9", segment) < 0) refuse("it is cut off.");
}

/// Premultiplies alpha by hand, because Qt 6.4's conversion from 16 bits also multiplies alpha by itself on processors
/// with AVX2.
void premultiplyIn16Bits(QImage& image) {
    image.convertTo(QImage::Format_RGBA64);
    for (int row = 0; row < image.height(); ++row) {
        for (QRgba64& pixel : std::span(reinterpret_cast<QRgba64*>(image.scanLine(row)), image.width()))
            pixel = pixel.premultiplied();
    }
    image.reinterpretAsFormat(QImage::Format_RGBA64_Premultiplied);
}

std::vector<float> pixelValues(const QImage& image, int64_t channels) {
    constexpr float kToByte = 255.0F / 65535;
    std::vector<float> values;
    values.reserve(image.width() * channels * image.height());
    for (int row = 0; row < image.height(); ++row) {
        for (const QRgba64 pixel :
             std::span(reinterpret_cast<const QRgba64*>(image.constScanLine(row)), image.width())) {
            const QRgba64 colour = channels == 4 ? pixel.unpremultiplied() : pixel;
            const int white = channels == 4 ? 0 : 65535 - pixel.alpha();
            const auto level = [&](quint16 part) { return static_cast<float>(part + white) * kToByte; };
            const float red = level(colour.red()), green = level(colour.green()), blue = level(colour.blue());
            if (channels == 1) {
                values.push_back(green + 0.299F * (red - green) + 0.114F * (blue - green));  // BT.601
            } else {
                values.insert(values.end(), {red, green, blue});
            }
            if (channels == 4) values.push_back(level(pixel.alpha()));
        }
    }
    return values;
}

}  // namespace

ImageHeader ImageHeader::shrunkToFit(int64_t longestSide) const {
    const double shrink =
        std::min(1.0, static_cast<double>(longestSide) / static_cast<double>(std::max(height, width)));
    const auto shrunk = [&](int64_t side) {
        return std::max<int64_t>(1, std::llround(static_cast<double>(side) * shrink));
    };
    return {shrunk(height), shrunk(width)};
}

Shape resolveImageShape(Shape declared, const ImageHeader& own) {
    const auto [height, width] = own.shrunkToFit(kMaxDynamicImageSide);
    std::ranges::transform(declared, Shape{height, width, 3}, declared.begin(),
                           [](int64_t size, int64_t otherwise) { return size == kDynamicSize ? otherwise : size; });
    return declared;
}

ImageHeader readImageHeader(const Path& path) {
    QImageReader reader;
    QSize size = openImage(reader, path);
    if (reader.transformation().testFlag(QImageIOHandler::TransformationRotate90)) size.transpose();
    return {size.height(), size.width()};
}

Array readImage(const Path& path, const Shape& shape) {
    QImageReader reader;
    const QSize stored = openImage(reader, path);
    if (reader.format() == "jpeg") {
        requireWholeJpeg(path);
        // The JPEG decoder skips most of its work at a scale of 1/2, 1/4 or 1/8.
        const int64_t downscale = std::min(stored.width(), stored.height()) / std::max(shape[0], shape[1]) / 2;
        if (downscale >= 2) reader.setScaledSize(stored / std::min(8.0, std::exp2(std::ilogb(downscale))));
    }
    QImage image = reader.read();
    if (image.isNull()) refuse("it is damaged or cut off.");
    const bool is16Bit = image.depth() > 32 || image.format() == QImage::Format_Grayscale16;
    // Resizing needs premultiplied alpha. It is far faster in 8 bits, so 16 are used only where precision needs them.
    if (is16Bit || (image.hasAlphaChannel() && shape[2] == 4)) {
        premultiplyIn16Bits(image);
    } else {
        image.convertTo(QImage::Format_ARGB32_Premultiplied);
    }
    image = image
                .scaled(static_cast<int>(shape[1]), static_cast<int>(shape[0]), Qt::IgnoreAspectRatio,
                        Qt::SmoothTransformation)
                .convertToFormat(QImage::Format_RGBA64_Premultiplied);
    if (image.isNull()) throw std::bad_alloc();
    std::vector<float> values = pixelValues(image, shape[2]);
    if (is16Bit) return {shape, std::move(values)};
    std::vector<uint8_t> bytes(values.size());
    std::ranges::transform(values, bytes.begin(), [](float value) { return static_cast<uint8_t>(std::lround(value)); });
    return {shape, std::move(bytes)};
}

}  // namespace mantissa
