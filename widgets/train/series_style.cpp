#include "widgets/train/series_style.h"

#include <algorithm>
#include <array>

#include "widgets/theme.h"

namespace mantissa {

QColor SeriesStyle::color() const {
    if (isTwin) return theme().twin;
    const QColor base = theme().colorOf(format);
    const int shade = 100 + 65 * ((repeat + 1) / 2);
    return (repeat % 2 == 1) == theme().dark ? base.lighter(shade) : base.darker(shade);
}

QPen SeriesStyle::pen() const {
    return {color(), isTwin ? 3.4 : 1.4, Qt::SolidLine, Qt::SquareCap, Qt::BevelJoin};
}

QString SeriesStyle::symbol() const {
    constexpr std::array kSymbols{u'●', u'■', u'▲', u'◆'};
    return QChar(isTwin ? u'▬' : kSymbols.at(static_cast<size_t>(mark)));
}

QString SeriesStyle::label(const QString& text) const {
    return QString("<span style='color:%1'>%2</span>&nbsp;%3").arg(color().name(), symbol(), text.toHtmlEscaped());
}

void addSeriesStyle(std::vector<SeriesStyle>& styles, const QString& name, Format format) {
    const auto repeat = static_cast<int>(std::ranges::count(styles, format, &SeriesStyle::format));
    styles.push_back({name, format, repeat, false, static_cast<SeriesStyle::Mark>(styles.size() % 4)});
}

}  // namespace mantissa
