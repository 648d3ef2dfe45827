#pragma once

// Turns the engine's UTF-8 strings and messages into text for Qt.

#include <QString>
#include <string>

namespace mantissa {

inline QString qs(const std::string& utf8) {
    return QString::fromStdString(utf8);
}

/// Capitalises an engine message, which starts in lower case. A message that starts with a file or layer name, such as
/// "data.csv", is left as it is.
QString asSentence(const std::string& message);

/// Escapes text for a tool tip. Tool tips have no plain-text mode, and may show what a user wrote.
QString plainToolTip(const QString& text);

}  // namespace mantissa
