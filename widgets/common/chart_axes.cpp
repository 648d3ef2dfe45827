#include "widgets/common/chart_axes.h"

#include <QApplication>
#include <algorithm>
#include <cmath>

namespace mantissa {

double wholeTickStep(double wanted) {
    wanted = std::max(1.0, wanted);
    const double decade = std::pow(10, std::floor(std::log10(wanted)));
    return decade * (wanted <= 1.3 * decade ? 1 : wanted <= 3 * decade ? 2 : wanted <= 7.5 * decade ? 5 : 10);
}

std::vector<double> roundTicksWithin(double lowest, double highest, int count) {
    const double wanted = (highest - lowest) / std::max(count, 4),
                 decade = std::pow(10, std::floor(std::log10(wanted)));
    const double step = decade * wholeTickStep(wanted / decade);
    std::vector<double> ticks;
    for (auto tick = std::llround(std::ceil(lowest / step)); static_cast<double>(tick) * step <= highest; ++tick)
        ticks.push_back(static_cast<double>(tick) * step);
    return ticks;
}

std::pair<double, double> paddedRangeOf(std::vector<double> values) {
    std::erase_if(values, [](double value) { return !std::isfinite(value); });
    if (values.empty()) return {0, 1};
    const auto [lowest, highest] = std::ranges::minmax(values);
    const double margin = std::max(0.06 * (highest - lowest), 0.002 * std::abs(highest));
    return margin == 0 ? std::pair(-1.0, 1.0) : std::pair(lowest - margin, highest + margin);
}

QFont smallFont() {
    QFont small = QApplication::font();
    small.setPointSizeF(small.pointSizeF() - 1);
    return small;
}

}  // namespace mantissa
