#include "engine/data/text_file.h"

#include <QStringDecoder>

#include "engine/support/error.h"

namespace mantissa {
namespace {

struct DecodedText {
    QString content;
    bool hasError;
};

DecodedText decode(const std::string& bytes) {
    QStringDecoder decoder(QStringConverter::encodingForData(bytes).value_or(QStringConverter::Utf8));
    QString content = decoder(bytes);
    content.replace("\r\n", "\n").replace('\r', '\n');
    return {content, decoder.hasError()};
}

}  // namespace

std::string readText(const Path& path, size_t maxBytes, const char* advice) {
    if (std::error_code failure; std::filesystem::file_size(path, failure) > maxBytes && !failure)
        refuse("it is past the limit of {} MiB.", maxBytes >> 20U);
    const auto [content, hasError] = decode(readAll(streamFile(path), maxBytes));
    if (const qsizetype bad = content.indexOf(hasError ? QChar::ReplacementCharacter : QChar::Null); bad >= 0)
        refuse("line {} is not text in UTF-8. {}", QStringView(content).left(bad).count('\n') + 1, advice);
    return content.toStdString();
}

std::string peekText(const Path& path, size_t bytes) {
    std::string head(bytes, '\0');
    if (whyRefused([&] { head.resize(streamFile(path)(head)); })) return {};
    return decode(head).content.toStdString();
}

}  // namespace mantissa
