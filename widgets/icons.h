#pragma once

#include <QIcon>
#include <QWidget>

namespace mantissa {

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
    Compare,
    Advise,
    Numbers,
    Logo,
    Fold,
    Error,
    Warning,
    Note
};

/// Drawn when it is shown, so that it is crisp at any scale and follows the theme.
QIcon icon(Glyph glyph);

/// A glyph as large as it is wide.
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
