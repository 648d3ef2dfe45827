#pragma once

// The stages of a Tokenizer, each made from its section of a tokenizer.json. A section that is null makes a stage that
// changes nothing. The functions throw InputError.

#include <QRegularExpression>
#include <functional>

#include "engine/data/tokenizer/tokenizer.h"
#include "engine/io/json.h"

namespace mantissa::tokenization {

inline constexpr int64_t kMaxTokenId = (int64_t{1} << 24) - 1;

/// A stretch of text that no token spans.
struct Word {
    QString text;
    bool startsTheText = false;
};

/// Ids by token. It is sorted, so that forEachTokenAt() can stop where no token goes on.
using TokenTable = std::map<QString, int32_t, std::less<>>;

using Normalizer = std::function<QString(QString)>;
using PreTokenizer = std::function<std::vector<Word>(const Word&)>;
using Detokenizer = std::function<QStringList(QStringList)>;

/// The section "model": a vocabulary, and the algorithm that cuts a word into its tokens.
struct SubwordModel {
    std::shared_ptr<const TokenTable> vocabulary;
    std::function<void(const QString& word, TokenIds& appendTo)> tokenize;
};

Normalizer readNormalizer(const JsonCursor& json);
PreTokenizer readPreTokenizer(const JsonCursor& json);
SubwordModel readSubwordModel(const JsonCursor& json);
Detokenizer readDetokenizer(const JsonCursor& json);

// What the stages share.

/// Decodes UTF-8 as Rust does: a byte-order mark stays, and each broken character becomes one U+FFFD.
QString fromBytes(QByteArrayView bytes);
QString textOf(const JsonCursor& json);
bool flagOr(const JsonCursor& json, bool absent);
/// Reads {"String": ...} or {"Regex": ...}.
QRegularExpression readPattern(const JsonCursor& json);
QRegularExpression compilePattern(const QString& pattern);
/// Reads the "pattern" and "content" of a Replace.
Normalizer readReplacement(const JsonCursor& json);
/// Refuses a text that replacements have blown up.
void requireBounded(const QString& text);
/// Returns a Metaspace's "always", "first" or "never".
std::string readPrependScheme(const JsonCursor& json);
/// The printable character that stands for each byte in a byte-level vocabulary, such as "Ġ" for a space.
const QString& byteAlphabet();
[[noreturn]] void refuseType(const JsonCursor& section, const char* supported);

/// Returns the UTF-16 length of the character at `index`.
inline qsizetype characterSizeAt(QStringView text, qsizetype index) {
    return text[index].isHighSurrogate() && index + 1 < text.size() ? 2 : 1;
}

/// Calls use(size, id) for each token with which `text` starts, from the shortest.
template <class Use>
void forEachTokenAt(const TokenTable& tokens, QStringView text, const Use& use) {
    for (qsizetype size = 1; size <= text.size(); ++size) {
        const auto found = tokens.lower_bound(text.first(size));
        if (found == tokens.end() || !found->first.startsWith(text.first(size))) return;
        if (found->first.size() == size) use(size, found->second);
    }
}

}  // namespace mantissa::tokenization
