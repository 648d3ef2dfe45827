#include "engine/data/tokenizer/stages.h"

namespace mantissa::tokenization {
namespace {

Detokenizer onEachToken(const Normalizer& change) {
    return [change](QStringList tokens) {
        for (QString& token : tokens) token = change(token);
        return tokens;
    };
}

QStringList joinByteLevelTokens(const QStringList& tokens) {
    QByteArray bytes;
    for (const QString& token : tokens) {
        const auto isByte = [](QChar character) { return byteAlphabet().contains(character); };
        if (std::ranges::all_of(token, isByte)) {
            for (const QChar character : token) bytes += static_cast<char>(byteAlphabet().indexOf(character));
        } else {
            bytes += token.toUtf8();  // An added token is plain text.
        }
    }
    return {fromBytes(bytes)};
}

/// Joins each run of tokens such as <0xE2>. If the run is not UTF-8, every byte of it becomes U+FFFD.
QStringList joinFallbackBytes(const QStringList& tokens) {
    static const QRegularExpression byteToken(R"(\A<0x[0-9A-Fa-f]{2}>\z)");
    QStringList joinedTokens;
    QByteArray run;
    const auto endRun = [&] {
        if (const QString text = fromBytes(run); text.toUtf8() != run) {
            joinedTokens += QStringList(run.size(), QChar(QChar::ReplacementCharacter));
        } else if (!run.isEmpty()) {
            joinedTokens << text;
        }
        run.clear();
    };
    for (const QString& token : tokens) {
        if (byteToken.match(token).hasMatch()) {
            run += QByteArray::fromHex(token.mid(3, 2).toLatin1());
        } else {
            endRun();
            joinedTokens << token;
        }
    }
    endRun();
    return joinedTokens;
}

Detokenizer readSpaceRestorer(const JsonCursor& json) {
    return [mark = textOf(json["replacement"]), prepends = readPrependScheme(json) != "never"](QStringList tokens) {
        if (prepends && !tokens.isEmpty()) tokens.front().remove(mark);
        return tokens.replaceInStrings(mark, " ");
    };
}

Normalizer readTokenStrip(const JsonCursor& json) {
    return [content = textOf(json["content"]), start = json["start"].integer(0, UINT16_MAX),
            stop = json["stop"].integer(0, UINT16_MAX)](QString token) {
        for (int64_t i = 0; i < start && token.startsWith(content); ++i) token.remove(0, content.size());
        for (int64_t i = 0; i < stop && token.endsWith(content); ++i) token.chop(content.size());
        return token;
    };
}

}  // namespace

Detokenizer readDetokenizer(const JsonCursor& json) {
    if (!json) return [](const QStringList& tokens) { return QStringList{tokens.join(' ')}; };
    const std::string type = json["type"].string();
    if (type == "ByteLevel") return joinByteLevelTokens;
    if (type == "ByteFallback") return joinFallbackBytes;
    if (type == "Metaspace") return readSpaceRestorer(json);
    if (type == "Replace") return onEachToken(readReplacement(json));
    if (type == "Strip") return onEachToken(readTokenStrip(json));
    if (type == "Fuse") return [](const QStringList& tokens) { return QStringList{tokens.join("")}; };
    if (type != "Sequence") refuseType(json, "ByteLevel, ByteFallback, Metaspace, Replace, Strip and Fuse");
    std::vector<Detokenizer> stages;
    for (const JsonCursor& item : json["decoders"].items()) stages.push_back(readDetokenizer(item));
    return [stages](QStringList tokens) {
        for (const Detokenizer& stage : stages) tokens = stage(std::move(tokens));
        return tokens;
    };
}

}  // namespace mantissa::tokenization
