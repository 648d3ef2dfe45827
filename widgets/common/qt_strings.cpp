#include "widgets/common/qt_strings.h"

#include <QRegularExpression>

namespace mantissa {

QString asSentence(const std::string& message) {
    const QString text = qs(message);
    const bool startsWithName = text.section(' ', 0, 0).contains(QRegularExpression("[._/:]"));
    return startsWithName ? text : text.left(1).toUpper() + text.mid(1);
}

QString plainToolTip(const QString& text) {
    return text.isEmpty() ? text : "<qt>" + text.toHtmlEscaped() + "</qt>";
}

}  // namespace mantissa
