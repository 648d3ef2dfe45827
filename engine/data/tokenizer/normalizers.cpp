#include <QtEndian>

#include "engine/data/tokenizer/stages.h"
#include "engine/support/error.h"

namespace mantissa::tokenization {
namespace {

/// SentencePiece's precompiled_charsmap: the size of a double-array trie over UTF-8 bytes, the trie's 32-bit units, and
/// the replacements, each ending in a zero byte.
class CharacterMap {
public:
    explicit CharacterMap(const JsonCursor& json) {
        const QByteArray bytes = QByteArray::fromBase64(QByteArray::fromStdString(json.string()));
        const qsizetype trieBytes = bytes.size() < 4 ? 0 : qFromLittleEndian<quint32>(bytes.data());
        if (trieBytes < 4 || trieBytes > bytes.size() - 4) refuse("{} is damaged.", json.path());
        units_.resize(trieBytes / 4);
        qFromLittleEndian<quint32>(bytes.data() + 4, std::ssize(units_), units_.data());
        replacements_ = bytes.mid(4 + trieBytes);
    }

    /// Like `tokenizers`, and unlike SentencePiece, it replaces a short grapheme whole by its shortest match.
    QString operator()(const QString& text) const {
        constexpr qsizetype kMaxGraphemeBytes = 5;
        QString mapped;
        static const QRegularExpression graphemes = compilePattern(R"(\X)");
        for (const QRegularExpressionMatch& match : graphemes.globalMatch(text)) {
            const QString grapheme = match.captured();
            const QByteArray bytes = grapheme.toUtf8();
            if (const auto whole = bytes.size() <= kMaxGraphemeBytes ? find(bytes) : std::nullopt) {
                mapped += *whole;
            } else {
                for (qsizetype i = 0; i < grapheme.size(); i += characterSizeAt(grapheme, i)) {
                    const QString character = grapheme.mid(i, characterSizeAt(grapheme, i));
                    mapped += find(character.toUtf8()).value_or(character);
                }
            }
            requireBounded(mapped);
        }
        return mapped;
    }

private:
    std::optional<QString> find(const QByteArray& key) const {
        constexpr quint32 kIsValue = 1U << 31U, kHasValue = 1U << 8U;
        const auto unitAt = [&](size_t node) { return node < units_.size() ? units_[node] : kIsValue; };
        const auto childrenOf = [](quint32 unit) { return (unit >> 10U) << ((unit & (1U << 9U)) >> 6U); };
        size_t node = childrenOf(units_[0]);
        for (const unsigned char byte : key) {
            const quint32 unit = unitAt(node ^= byte);
            if (byte == 0 || (unit & (kIsValue | 0xFFU)) != byte) break;
            node ^= childrenOf(unit);
            const qsizetype start = unitAt(node) & ~kIsValue;
            if ((unit & kHasValue) != 0 && start < replacements_.size())
                return fromBytes(replacements_.constData() + start);
        }
        return std::nullopt;
    }

    std::vector<quint32> units_;
    QByteArray replacements_;
};

Normalizer readStrip(const JsonCursor& json) {
    return [left = flagOr(json["strip_left"], true), right = flagOr(json["strip_right"], true)](const QString& text) {
        QStringView rest(text);
        while (left && !rest.empty() && rest.front().isSpace()) rest = rest.sliced(1);
        while (right && !rest.empty() && rest.back().isSpace()) rest.chop(1);
        return rest.toString();
    };
}

}  // namespace

Normalizer readNormalizer(const JsonCursor& json) {
    static const std::map<std::string, QString::NormalizationForm> forms{{"NFC", QString::NormalizationForm_C},
                                                                         {"NFD", QString::NormalizationForm_D},
                                                                         {"NFKC", QString::NormalizationForm_KC},
                                                                         {"NFKD", QString::NormalizationForm_KD}};
    if (!json) return [](QString text) { return text; };
    const std::string type = json["type"].string();
    if (forms.contains(type)) return [form = forms.at(type)](const QString& text) { return text.normalized(form); };
    if (type == "Lowercase") return [](const QString& text) { return text.toLower(); };
    if (type == "Replace") return readReplacement(json);
    if (type == "Strip") return readStrip(json);
    if (type == "Precompiled") return CharacterMap(json["precompiled_charsmap"]);
    if (type == "Prepend")
        return [first = textOf(json["prepend"])](const QString& text) { return text.isEmpty() ? text : first + text; };
    if (type != "Sequence")
        refuseType(json, "NFC, NFD, NFKC, NFKD, Lowercase, Replace, Strip, Prepend and Precompiled");
    std::vector<Normalizer> stages;
    for (const JsonCursor& item : json["normalizers"].items()) stages.push_back(readNormalizer(item));
    return [stages](QString text) {
        for (const Normalizer& stage : stages) text = stage(std::move(text));
        return text;
    };
}

}  // namespace mantissa::tokenization
