#include "engine/data/tokenizer/stages.h"

#include <QStringDecoder>

#include "engine/support/error.h"

namespace mantissa::tokenization {

QString fromBytes(QByteArrayView bytes) {
    const auto decode = [](QByteArrayView given) -> QString {
        return QStringDecoder(QStringConverter::Utf8,
                              QStringConverter::Flag::ConvertInitialBom | QStringConverter::Flag::Stateless)(given);
    };
    QString text = decode(bytes);
    if (!text.contains(QChar::ReplacementCharacter)) return text;
    // Qt replaces each byte of a character that is cut short, so shorten those to one byte.
    static const QRegularExpression cutShort(
        R"((?:\xE0[\xA0-\xBF]|\xED[\x80-\x9F]|[\xE1-\xEC\xEE\xEF][\x80-\xBF])"
        R"(|(?:\xF0[\x90-\xBF]|\xF4[\x80-\x8F]|[\xF1-\xF3][\x80-\xBF])[\x80-\xBF]?+)(?![\x80-\xBF]))");
    return decode(QString::fromLatin1(bytes).replace(cutShort, QChar(0xFF)).toLatin1());
}

QString textOf(const JsonCursor& json) {
    return fromBytes(json.string());
}

bool flagOr(const JsonCursor& json, bool absent) {
    return json ? json.flag() : absent;
}

QRegularExpression compilePattern(const QString& pattern) {
    // PCRE's \s has U+180E, which Unicode's White_Space and so Oniguruma's lack.
    const QString spaces = R"(\t-\r\x{85}\p{Z})";
    QString spelledOut;
    bool inClass = false;
    for (qsizetype i = 0; i < pattern.size(); ++i) {
        const QString item = pattern.mid(i, pattern[i] == '\\' ? 2 : 1);
        i += item.size() - 1;
        inClass = item == "[" || (inClass && item != "]");
        if (item == "\\s") {
            spelledOut += inClass ? spaces : '[' + spaces + ']';
        } else {
            spelledOut += item == "\\S" && !inClass ? "[^" + spaces + ']' : item;
        }
    }
    QRegularExpression compiled(spelledOut,
                                QRegularExpression::UseUnicodePropertiesOption | QRegularExpression::MultilineOption);
    if (!compiled.isValid()) refuse("its regular expression cannot be read: {}.", compiled.errorString().toStdString());
    return compiled;
}

QRegularExpression readPattern(const JsonCursor& json) {
    const QString pattern = json["Regex"] ? textOf(json["Regex"]) : QRegularExpression::escape(textOf(json["String"]));
    return within(json.path(), [&] { return compilePattern(pattern); });
}

Normalizer readReplacement(const JsonCursor& json) {
    return [pattern = readPattern(json["pattern"]), content = textOf(json["content"])](const QString& text) {
        QString replaced;  // QString::replace() would expand any \1 in the content.
        qsizetype done = 0;
        for (const QRegularExpressionMatch& match : pattern.globalMatch(text)) {
            replaced += text.mid(done, match.capturedStart() - done) + content;
            done = match.capturedEnd();
            requireBounded(replaced);
        }
        return replaced + text.mid(done);
    };
}

void requireBounded(const QString& text) {
    constexpr qsizetype kMaxSize = qsizetype{1} << 22;
    if (text.size() > kMaxSize) refuse("the tokenizer makes the text longer than {} characters.", kMaxSize);
}

std::string readPrependScheme(const JsonCursor& json) {
    if (!flagOr(json["add_prefix_space"], true)) return "never";
    std::string scheme = json["prepend_scheme"] ? json["prepend_scheme"].string() : "always";
    if (scheme != "always" && scheme != "first" && scheme != "never")
        json["prepend_scheme"].refuseAsNot("always, first or never");
    return scheme;
}

const QString& byteAlphabet() {
    static const QString alphabet = [] {
        QString characters;
        for (char16_t byte = 0, spare = 256; byte < 256; ++byte) {
            const bool isPrintable = (byte > 0x20 && byte < 0x7F) || (byte > 0xA0 && byte != 0xAD);
            characters += QChar(isPrintable ? byte : spare++);
        }
        return characters;
    }();
    return alphabet;
}

void refuseType(const JsonCursor& section, const char* supported) {
    refuse("its {} is of the type {}, which Mantissa lacks. It has {}.", section.path(), section["type"].string(),
           supported);
}

}  // namespace mantissa::tokenization
