#include "widgets/common/qt_strings.h"

#include <QRegularExpression>

namespace mantissa {

QString asSentence(const std::string& message) {
    const QString words = qs(message);
    const bool startsWithName = words.section(' ', 0, 0).contains(QRegularExpression("[._/:]"));
    return startsWithName ? words : words.left(1).toUpper() + words.mid(1);
}

QString plainToolTip(const QString& words) {
    return words.isEmpty() ? words : "<qt>" + words.toHtmlEscaped() + "</qt>";
}

}  // namespace mantissa
