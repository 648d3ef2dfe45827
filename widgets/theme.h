#pragma once

#include <QColor>

#include "engine/numerics/format.h"

namespace mantissa {

inline constexpr int kVariantColors = 8;

/// The colours of the light or the dark theme. style.qss refers to them by name, as in "@accent".
struct Theme {
    bool dark;
    /// `faint` is for secondary text, `onAccent` for text on the accent colour, and `tint` for the background of a
    /// selection. `twin` is the grey of the float32 twin's curves, and of disabled controls.
    QColor window, card, raised, border, grid, text, faint, accent, onAccent, tint, danger, dangerTint, warning,
        success, twin;

    /// Returns a format's colour, which is the same on every page. The palette is safe for colour-blind users.
    QColor colorOf(Format format) const;
    /// Returns a variant's colour. The first five differ in lightness too, so they can be told apart in grey.
    QColor variantColor(int slot) const;
    /// Returns the colour at a position from 0 to 1 on an ordered scale, for the values of a sweep.
    QColor orderedColor(double position) const;
};

Theme makeTheme(bool dark);
/// Returns the theme that is in use.
const Theme& theme();

/// Interpolates linearly in RGB, from `base` at a fraction of 0 to `color` at 1.
QColor blend(const QColor& base, const QColor& color, double fraction);

/// Returns white or near black, whichever can be read on that fill.
QColor textColorOn(const QColor& fill);

/// Restyles the whole application. Widgets that paint themselves see a QEvent::PaletteChange.
void applyTheme(bool dark);
/// Restyles the application for a presentation. `fontFactor` scales all text, and `layoutFactor` scales side panels and
/// diagrams.
void setPresentationScale(double fontFactor, double layoutFactor);
double layoutScale();
/// Returns the height of `lines` lines of text in the default font, in pixels, times layoutScale().
int widthOfLines(double lines);

}  // namespace mantissa
