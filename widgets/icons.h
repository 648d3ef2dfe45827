#pragma once

#include <QIcon>
#include <QWidget>
#include <functional>

namespace mantissa {

/// The application's icons. Those up to Stop are drawn filled.
enum class Glyph {
    Run,
    Pause,
    Step,
    Stop,
    Start,
    Model,
    Data,
    Train,
    Decode,
    Predict,
    Compare,
    Advise,
    Numbers,
    Logo,
    Fold,
    Error,
    Warning,
    Note
};

/// Icons are drawn in a square of this many units.
inline constexpr double kIconUnits = 24;

using IconPainting = std::function<void(QPainter&, QIcon::Mode, QIcon::State)>;
QIcon paintedIcon(IconPainting paint);

/// Returns a vector icon. It is painted on demand, so it is crisp at any scale and follows the theme.
QIcon icon(Glyph glyph);

/// A widget that shows one icon, as a square of the widget's width.
class GlyphLabel : public QWidget {
public:
    explicit GlyphLabel(Glyph glyph) : glyph_(glyph) {}

    void setGlyph(Glyph glyph);

protected:
    void paintEvent(QPaintEvent* event) override;

private:
    Glyph glyph_;
};

}  // namespace mantissa
