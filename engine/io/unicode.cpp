#include "engine/io/unicode.h"

#include <QString>

namespace mantissa {
namespace {

QString decoded(std::string_view utf8Text) {
    return QString::fromUtf8(QByteArrayView(utf8Text));
}

}  // namespace

std::u32string charactersOf(std::string_view utf8Text) {
    return decoded(utf8Text).toStdU32String();
}

std::string utf8(std::u32string_view characters) {
    // The space keeps Qt from taking a first U+FEFF for a byte-order mark.
    return QString::fromStdU32String(U' ' + std::u32string(characters)).toStdString().substr(1);
}

std::u32string composedCharactersOf(std::string_view utf8Text) {
    return decoded(utf8Text).normalized(QString::NormalizationForm_C).toStdU32String();
}

std::string visibleForm(char32_t character) {
    if (character == U' ') return "␣";
    if (character == U'\n') return "↵";
    if (character == U'\t') return "⇥";
    if (QChar::isPrint(character) && !QChar::isSpace(character)) return utf8({&character, 1});
    return QString::asprintf("U+%04X", static_cast<unsigned>(character)).toStdString();
}

}  // namespace mantissa
