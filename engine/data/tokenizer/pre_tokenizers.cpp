#include "engine/data/tokenizer/stages.h"
#include "engine/support/enum_names.h"

namespace mantissa::tokenization {
namespace {

/// What becomes of the matches at which a word is split.
enum class Delimiters { Removed, Isolated, MergedWithPrevious, MergedWithNext, Contiguous };

constexpr Names<Delimiters, 5> kDelimiters{"behavior",
                                           {{{Delimiters::Removed, "Removed"},
                                             {Delimiters::Isolated, "Isolated"},
                                             {Delimiters::MergedWithPrevious, "MergedWithPrevious"},
                                             {Delimiters::MergedWithNext, "MergedWithNext"},
                                             {Delimiters::Contiguous, "Contiguous"}}}};

PreTokenizer splitter(const QRegularExpression& pattern, Delimiters delimiters, bool invert = false) {
    return [=](const Word& word) {
        std::vector<Word> words;
        qsizetype done = 0;
        bool wasDelimiter = false;
        const auto takeUpTo = [&](qsizetype end, bool isDelimiter) {
            if (end == done) return;
            const bool joins = (delimiters == Delimiters::MergedWithPrevious && isDelimiter && !wasDelimiter) ||
                               (delimiters == Delimiters::MergedWithNext && wasDelimiter && !isDelimiter) ||
                               (delimiters == Delimiters::Contiguous && isDelimiter == wasDelimiter);
            if (joins && !words.empty()) {
                words.back().text += word.text.mid(done, end - done);
            } else if (!isDelimiter || delimiters != Delimiters::Removed) {
                words.push_back({word.text.mid(done, end - done), word.startsTheText && done == 0});
            }
            done = end;
            wasDelimiter = isDelimiter;
        };
        for (const QRegularExpressionMatch& match : pattern.globalMatch(word.text)) {
            takeUpTo(match.capturedStart(), invert);
            takeUpTo(match.capturedEnd(), !invert);
        }
        takeUpTo(word.text.size(), invert);
        return words;
    };
}

std::vector<Word> keepWhole(const Word& word) {
    return {word};
}

PreTokenizer readByteLevel(const JsonCursor& json) {
    // GPT-2's pattern, which the file does not spell out.
    const char* const pattern = R"('(?:[sdmt]|ll|ve|re)| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";
    const PreTokenizer split =
        flagOr(json["use_regex"], true) ? splitter(compilePattern(pattern), Delimiters::Isolated) : keepWhole;
    return [split, addsSpace = flagOr(json["add_prefix_space"], true)](Word whole) {
        if (addsSpace && !whole.text.startsWith(' ')) whole.text.prepend(' ');
        std::vector<Word> words = split(whole);
        for (Word& word : words) {
            for (const unsigned char byte : std::exchange(word.text, {}).toUtf8()) word.text += byteAlphabet()[byte];
        }
        return words;
    };
}

PreTokenizer readMetaspace(const JsonCursor& json) {
    const QString mark = textOf(json["replacement"]);
    if (mark.toUcs4().size() != 1) json["replacement"].refuseAsNot("one character");
    const PreTokenizer split = flagOr(json["split"], true) ? splitter(compilePattern(QRegularExpression::escape(mark)),
                                                                      Delimiters::MergedWithNext)
                                                           : keepWhole;
    return [mark, split, scheme = readPrependScheme(json)](Word word) {
        word.text.replace(' ', mark);
        if (!word.text.startsWith(mark) && (scheme == "always" || (scheme == "first" && word.startsTheText)))
            word.text.prepend(mark);
        return split(word);
    };
}

}  // namespace

PreTokenizer readPreTokenizer(const JsonCursor& json) {
    if (!json) return keepWhole;
    const std::string type = json["type"].string();
    if (type == "ByteLevel") return readByteLevel(json);
    if (type == "Metaspace") return readMetaspace(json);
    if (type == "WhitespaceSplit") return splitter(compilePattern(R"(\s+)"), Delimiters::Removed);
    if (type == "Digits")
        return splitter(compilePattern(R"(\p{N})"),
                        flagOr(json["individual_digits"], false) ? Delimiters::Isolated : Delimiters::Contiguous);
    if (type == "Split")
        return splitter(readPattern(json["pattern"]), kDelimiters.parse(json["behavior"].string()),
                        flagOr(json["invert"], false));
    if (type != "Sequence") refuseType(json, "ByteLevel, Metaspace, Split, WhitespaceSplit and Digits");
    std::vector<PreTokenizer> stages;
    for (const JsonCursor& item : json["pretokenizers"].items()) stages.push_back(readPreTokenizer(item));
    return [stages](const Word& whole) {
        std::vector<Word> words{whole};
        for (const PreTokenizer& stage : stages) {
            for (const Word& word : std::exchange(words, {})) {
                requireBounded(word.text);
                std::ranges::move(stage(word), std::back_inserter(words));
            }
        }
        return words;
    };
}

}  // namespace mantissa::tokenization
