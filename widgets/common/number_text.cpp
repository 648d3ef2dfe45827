#include "widgets/common/number_text.h"

#include <QLocale>
#include <QObject>
#include <QRegularExpression>
#include <clocale>
#include <cmath>

#include "engine/numerics/number_representation.h"
#include "engine/support/error.h"
#include "widgets/common/qt_strings.h"

namespace mantissa {

void writeNumbersInEnglish() {
    std::setlocale(LC_NUMERIC, "C");
    QLocale english = QLocale::c();  // Unlike QLocale::English, it writes an exponent with a small e.
    english.setNumberOptions(QLocale::RejectGroupSeparator);  // A typed "2,5" must not become 25.
    QLocale::setDefault(english);
}

double readNumber(const QString& typed) {
    static const QRegularExpression thousands(R"(^\s*-?[1-9]\d{0,2},\d{3}\s*$)");
    if (typed.contains(thousands))
        refuse("'{}' could be read two ways. Write it without a comma.", typed.toStdString());
    if (typed.count(',') != 1 || typed.contains('.')) return parseNumber(typed.toStdString());
    return parseNumber(QString(typed).replace(',', '.').toStdString());
}

QString describeNumber(double value) {
    constexpr int kMaxDigits = 7;
    const QString digits = qs(exactDigits(value));
    const bool isPower = std::isnormal(value) && value == std::ldexp(1.0, std::ilogb(value));
    return isPower && digits.size() > kMaxDigits ? QString("2^%1").arg(std::ilogb(value)) : digits;
}

QString describeRange(const ValueRange& range) {
    if (range.notFinite > 0) return QObject::tr("%L1 not finite").arg(range.notFinite);
    const auto number = [](double value) {
        return QString::number(value, 'g', std::abs(value) < 1e3 || std::abs(value) > 999'999 ? 3 : 6)
            .replace('-', u'−');
    };
    const auto rounded = [](double value) { return std::abs(value) < 1e3 ? value + 0.0 : std::round(value); };
    return QObject::tr("%1 to %2").arg(number(rounded(range.lowest)), number(rounded(range.highest)));
}

QString superscript(int64_t number) {
    QString digits;
    for (const QChar digit : QString::number(number))
        digits += digit == '-' ? QChar(u'⁻') : QStringView(u"⁰¹²³⁴⁵⁶⁷⁸⁹")[digit.digitValue()];
    return digits;
}

}  // namespace mantissa
