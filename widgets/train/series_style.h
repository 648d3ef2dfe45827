#pragma once

#include <QIcon>
#include <QPainterPath>
#include <QPen>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace mantissa {

struct Variant;

/// How one run, or the twin, is drawn on every page.
struct SeriesStyle {
    QString name;
    int slot = 0;  // It decides the colour and the marker.
    bool isTwin = false;
    /// For a value of a sweep: its place from 0 to 1 on an ordered scale, which replaces the slot's colour.
    std::optional<double> position{};

    static SeriesStyle twin();

    QColor color() const;
    /// The twin is broad and pale, so that it still shows where a run lies exactly on it.
    QPen pen() const;
    /// Returns the series' marker as a character, such as ● or ■, so that colour is not the only cue.
    QString symbol() const;
    /// Returns the same marker as a shape around the origin.
    QPainterPath marker(double radius) const;
    void drawMarker(QPainter& painter, QPointF centre, double radius) const;
    QIcon icon() const;
    /// Returns rich text: the coloured symbol, followed by `text`.
    QString label(const QString& text) const;
};

/// Gives each variant of a project a slot, which it keeps while others are added and deleted.
class VariantPalette {
public:
    void setVariants(const std::vector<Variant>& variants);

    /// Returns a style for each of these variants, which are shown together. One that the project lacks, or that comes
    /// a second time, takes a slot that none of the others has.
    std::vector<SeriesStyle> stylesFor(const std::vector<std::string>& variants) const;

private:
    std::map<std::string, int> slotsByName_;
};

}  // namespace mantissa
