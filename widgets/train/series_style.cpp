#include "widgets/train/series_style.h"

#include <QPainter>
#include <cmath>
#include <numbers>
#include <set>

#include "engine/project/training_config.h"
#include "widgets/common/qt_strings.h"
#include "widgets/icons.h"
#include "widgets/theme.h"

namespace mantissa {
namespace {

/// A regular polygon, or a star if `innerRadius` is less than 1. Shapes with fewer corners are larger, to look as
/// heavy.
struct MarkerShape {
    char16_t symbol;
    int corners;
    double size, turn = 0, innerRadius = 1;
};

constexpr std::array<MarkerShape, 5> kMarkers{
    {{u'●', 20, 1}, {u'■', 4, 1.25, 0.5}, {u'▲', 3, 1.35}, {u'◆', 4, 1.25}, {u'★', 10, 1.5, 0, 0.45}}};

int takeFreeSlot(std::set<int>& taken) {
    int slot = 0;
    while (!taken.insert(slot).second) ++slot;
    return slot;
}

}  // namespace

SeriesStyle SeriesStyle::twin() {
    return {.name = QObject::tr("float32 twin"), .isTwin = true};
}

QColor SeriesStyle::color() const {
    return isTwin ? theme().twin : position ? theme().orderedColor(*position) : theme().variantColor(slot);
}

QPen SeriesStyle::pen() const {
    return {color(), isTwin ? 4.4 : 1.6, Qt::SolidLine, Qt::SquareCap, Qt::BevelJoin};
}

QString SeriesStyle::symbol() const {
    return QChar(isTwin ? u'▬' : kMarkers.at(slot % kMarkers.size()).symbol);
}

QPainterPath SeriesStyle::marker(double radius) const {
    QPainterPath path;
    if (isTwin) {
        path.addRect(-1.3 * radius, -0.6 * radius, 2.6 * radius, 1.2 * radius);
        return path;
    }
    const MarkerShape& shape = kMarkers.at(slot % kMarkers.size());
    QPolygonF corners;
    for (int i = 0; i < shape.corners; ++i) {
        const double angle = 2 * std::numbers::pi * (i + shape.turn) / shape.corners;
        corners << radius * shape.size * (i % 2 == 0 ? 1 : shape.innerRadius) *
                       QPointF(std::sin(angle), -std::cos(angle));
    }
    path.addPolygon(corners);
    path.closeSubpath();
    return path;
}

void SeriesStyle::drawMarker(QPainter& painter, QPointF centre, double radius) const {
    painter.save();
    painter.setRenderHint(QPainter::Antialiasing);
    painter.fillPath(marker(radius).translated(centre), color());
    painter.restore();
}

QIcon SeriesStyle::icon() const {
    return paintedIcon([style = *this](QPainter& painter, QIcon::Mode, QIcon::State) {
        style.drawMarker(painter, {kIconUnits / 2, kIconUnits / 2}, kIconUnits / 3);
    });
}

QString SeriesStyle::label(const QString& text) const {
    return QString("<span style='color:%1'>%2</span>&nbsp;%3").arg(color().name(), symbol(), text.toHtmlEscaped());
}

void VariantPalette::setVariants(const std::vector<Variant>& variants) {
    std::erase_if(slotsByName_,
                  [&](const auto& entry) { return std::ranges::count(variants, entry.first, &Variant::name) == 0; });
    std::set<int> taken;
    for (const auto& entry : slotsByName_) taken.insert(entry.second);
    for (const Variant& variant : variants) {
        if (!slotsByName_.contains(variant.name)) slotsByName_[variant.name] = takeFreeSlot(taken);
    }
}

std::vector<SeriesStyle> VariantPalette::stylesFor(const std::vector<std::string>& variants) const {
    constexpr int kNoSlot = -1;
    std::vector<SeriesStyle> styles;
    styles.reserve(variants.size());
    std::set<int> taken;
    for (const std::string& name : variants) {
        const auto own = slotsByName_.find(name);
        // A slot beyond the theme's colours would repeat an earlier one.
        const bool keepsSlot =
            own != slotsByName_.end() && own->second < kVariantColors && taken.insert(own->second).second;
        styles.push_back({qs(name), keepsSlot ? own->second : kNoSlot});
    }
    for (SeriesStyle& style : styles) {
        if (style.slot == kNoSlot) style.slot = takeFreeSlot(taken);
    }
    return styles;
}

}  // namespace mantissa
