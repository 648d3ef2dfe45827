#include "widgets/theme.h"

#include <QApplication>
#include <QFile>
#include <QFont>
#include <QFontMetrics>
#include <QPalette>
#include <QRegularExpression>

#include "widgets/control_style.h"

namespace mantissa {
namespace {

Theme& currentTheme() {
    static Theme theme = makeTheme(false);
    return theme;
}

double currentFontScale = 1, currentLayoutScale = 1;

QFont defaultFont() {
    static const QFont cached = [] {
        QFont font = QApplication::font();
        font.setFamilies({"Inter", font.family()});
        font.setPointSizeF(std::max(font.pointSizeF(), 9.5));
        return font;
    }();
    return cached;
}

/// Multiplies each font size in a style sheet by the font scale.
QString withScaledFonts(const QString& sheet) {
    QString scaled;
    qsizetype done = 0;
    for (const QRegularExpressionMatch& size : QRegularExpression(R"([\d.]+(?=pt;))").globalMatch(sheet)) {
        scaled += sheet.mid(done, size.capturedStart() - done) +
                  QString::number(currentFontScale * size.captured().toDouble());
        done = size.capturedEnd();
    }
    return scaled + sheet.mid(done);
}

QPalette paletteOf(const Theme& t) {
    QPalette palette(t.raised, t.window);
    for (const auto role : {QPalette::WindowText, QPalette::Text, QPalette::ButtonText, QPalette::HighlightedText,
                            QPalette::ToolTipText}) {
        palette.setColor(role, t.text);
        palette.setColor(QPalette::Disabled, role, t.twin);
    }
    for (const auto role : {QPalette::Base, QPalette::Button, QPalette::ToolTipBase}) palette.setColor(role, t.card);
    if (t.dark) palette.setColor(QPalette::Base, t.border);  // The style's outlines are too dark to show a field.
    palette.setColor(QPalette::Highlight, t.tint);
    palette.setColor(QPalette::PlaceholderText, t.faint);
    palette.setColor(QPalette::Link, t.accent);
    return palette;
}

QString styleSheetOf(const Theme& t) {
    QFile file(":/style.qss");
    QString sheet = file.open(QIODevice::ReadOnly) ? QString::fromUtf8(file.readAll()) : QString();
    for (const auto& [name, color] : {std::pair{"window", t.window},
                                      {"card", t.card},
                                      {"raised", t.raised},
                                      {"border", t.border},
                                      {"grid", t.grid},
                                      {"text", t.text},
                                      {"faint", t.faint},
                                      {"accent", t.accent},
                                      {"on-accent", t.onAccent},
                                      {"tint", t.tint},
                                      {"danger-tint", t.dangerTint},
                                      {"danger", t.danger},
                                      {"warning", t.warning},
                                      {"success", t.success},
                                      {"muted", t.twin}}) {
        sheet.replace(QString("@") + name, color.name());
    }
    return withScaledFonts(sheet);
}

}  // namespace

// The hues are Okabe and Ito's, with a teal, a violet and a brown.
Theme makeTheme(bool dark) {
    const auto pick = [dark](QRgb onLight, QRgb onDark) { return QColor(dark ? onDark : onLight); };
    return {.dark = dark,
            .window = pick(0xF3F5F8, 0x14171C),
            .card = pick(0xFFFFFF, 0x1D2128),
            .raised = pick(0xEBEEF3, 0x292F39),
            .border = pick(0xD9DEE6, 0x333A46),
            .grid = pick(0xECEFF3, 0x282D37),
            .text = pick(0x1B2330, 0xE6EAF0),
            .faint = pick(0x5F6B7C, 0x9AA5B5),
            .accent = pick(0x0B63CE, 0x6CB2FF),
            .onAccent = pick(0xFFFFFF, 0x0C1420),
            .tint = pick(0xE3EEFC, 0x22344C),
            .danger = pick(0xA8261B, 0xFF9C91),
            .dangerTint = pick(0xFCEBE9, 0x42231F),
            .warning = pick(0xB26A00, 0xF2C14E),
            .success = pick(0x0B7040, 0x6FD69B),
            .twin = pick(0xB4BCC8, 0x5E6878)};
}

QColor Theme::colorOf(Format format) const {
    if (format == kBfloat16) return QColor(dark ? 0x56B4E9 : 0x0072B2);
    if (format == kFloat16) return QColor(dark ? 0xE69F00 : 0xD55E00);
    if (format == kFloat64) return QColor(dark ? 0x3CC9A0 : 0x00835F);
    if (format == kFloat32) return QColor(dark ? 0xC3CBD8 : 0x475163);
    if (format == kFloat8E5m2) return QColor(dark ? 0x6FD6D6 : 0x0E7C86);
    // Other formats are coloured by their width in bits.
    if (format.bits() > 16) return QColor(dark ? 0xE3D84F : 0x7D7200);
    if (format.bits() > 8) return QColor(dark ? 0xA99BF5 : 0x5B49B8);
    if (format.bits() > 4) return QColor(dark ? 0xE596C2 : 0xB04E88);
    return QColor(dark ? 0xCFA283 : 0x80502C);
}

QColor Theme::variantColor(int slot) const {
    using Colors = std::array<QRgb, kVariantColors>;
    constexpr Colors kOnLight{0x1466CC, 0xE07000, 0x3A1450, 0x3CC4A8, 0x861E3C, 0x7D8A00, 0xD870C0, 0x2F5D50},
        kOnDark{0x5AABF8, 0xFFBD5E, 0x8447BF, 0x85FFF3, 0xD6598C, 0xA3B83A, 0xF3D9FF, 0x2E9E7A};
    return {(dark ? kOnDark : kOnLight).at(slot % kVariantColors)};
}

QColor Theme::orderedColor(double position) const {
    const QColor darkest = variantColor(2), middle = variantColor(0), lightest = variantColor(3);
    return position < 0.5 ? blend(darkest, middle, 2 * position) : blend(middle, lightest, 2 * position - 1);
}

QColor textColorOn(const QColor& fill) {
    return qGray(fill.rgb()) > 140 ? QColor(0x1B2330) : QColor(Qt::white);
}

const Theme& theme() {
    return currentTheme();
}

QColor blend(const QColor& base, const QColor& color, double fraction) {
    const auto mix = [fraction](int from, int to) { return qRound(from + fraction * (to - from)); };
    return {mix(base.red(), color.red()), mix(base.green(), color.green()), mix(base.blue(), color.blue())};
}

void applyTheme(bool dark) {
    currentTheme() = makeTheme(dark);
    if (qApp->styleSheet().isEmpty()) QApplication::setStyle(new ControlStyle);
    QFont font = defaultFont();
    font.setPointSizeF(currentFontScale * font.pointSizeF());
    QApplication::setFont(font);
    QApplication::setPalette(paletteOf(theme()));
    qApp->setStyleSheet(styleSheetOf(theme()));
}

void setPresentationScale(double fontFactor, double layoutFactor) {
    currentFontScale = fontFactor;
    currentLayoutScale = layoutFactor;
    applyTheme(theme().dark);
}

double layoutScale() {
    return currentLayoutScale;
}

int widthOfLines(double lines) {
    return qRound(lines * currentLayoutScale * QFontMetrics(defaultFont()).height());
}

}  // namespace mantissa
