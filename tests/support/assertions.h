#pragma once

#include <QTest>
#include <cmath>
#include <functional>

namespace mantissa::testing {

/// Returns the message of the InputError that `work` throws, or an empty string.
QString refusalOf(const std::function<void()>& work);

}  // namespace mantissa::testing

#define VERIFY_CONTAINS(text, part)                                    \
    do {                                                               \
        const QString& actual = (text);                                \
        QVERIFY2(actual.contains(part), qPrintable("got: " + actual)); \
    } while (false)

#define VERIFY_NEAR(value, wanted, tolerance)                                                               \
    do {                                                                                                    \
        const double actual = (value);                                                                      \
        QVERIFY2(std::abs(actual - (wanted)) <= (tolerance), qPrintable(QString::number(actual, 'g', 12))); \
    } while (false)
