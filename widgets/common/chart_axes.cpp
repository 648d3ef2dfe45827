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

QFont smallFont() {
    QFont small = QApplication::font();
    small.setPointSizeF(small.pointSizeF() - 1);
    return small;
}

}  // namespace mantissa
