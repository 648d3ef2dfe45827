#pragma once

#include <QColor>

#include "engine/numerics/format.h"

namespace mantissa {

struct Theme {
    bool dark;
    QColor window, card, raised, border, grid, text, faint, accent, onAccent, tint, danger, dangerTint, warning, twin;

    /// The same on every page, and told apart by colour-blind eyes.
    QColor colorOf(Format format) const;
};

Theme makeTheme(bool dark);
/// The window's.
const Theme& theme();

/// `base`, with that share of `color` in it.
QColor mixed(const QColor& base, const QColor& color, double share);

/// Restyles the whole application. Widgets that paint themselves see a QEvent::PaletteChange.
void applyTheme(bool dark);
/// The same, with type, and with side panels and diagrams, so many times their usual size.
void scaleUp(double type, double layout);
double layoutScale();
/// So many usual lines of type, in pixels, scaled as the layout is.
int widthOfLines(double lines);

}  // namespace mantissa
