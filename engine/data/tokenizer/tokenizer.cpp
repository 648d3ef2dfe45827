#include "engine/data/tokenizer/tokenizer.h"

#include <unordered_map>

#include "engine/data/tokenizer/stages.h"
#include "engine/io/project/tokenizer_file.h"
#include "engine/io/unicode.h"
#include "engine/support/error.h"

namespace mantissa {
namespace tokenization {

/// A token that is found in the text before the model sees it, such as <|endoftext|>.
struct AddedToken {
    bool isSpecial, isSingleWord, takesSpaceBefore, takesSpaceAfter;
};

/// The special tokens that the post-processor puts round a single sequence.
struct Frame {
    TokenIds before, after;
};

namespace {

int32_t readTokenId(const JsonCursor& json) {
    return static_cast<int32_t>(json.integer(0, kMaxTokenId));
}

Frame readTemplate(const JsonCursor& json) {
    Frame frame;
    int sequences = 0;
    for (const JsonCursor& item : json["single"].items()) {
        if (item["Sequence"]) {
            ++sequences;
            continue;
        }
        for (const JsonCursor& id : json["special_tokens"][item["SpecialToken"]["id"].string()]["ids"].items())
            (sequences == 0 ? frame.before : frame.after).push_back(readTokenId(id));
    }
    if (sequences != 1) json["single"].refuseAsNot("a template with one sequence");
    return frame;
}

Frame readPostProcessor(const JsonCursor& json) {
    const std::string type = json ? json["type"].string() : "ByteLevel";
    if (type == "ByteLevel") return {};  // It changes only offsets.
    if (type == "TemplateProcessing") return readTemplate(json);
    if (type == "RobertaProcessing" || type == "BertProcessing") {
        const auto idIn = [](const JsonCursor& pair) {
            if (pair.items().size() != 2) pair.refuseAsNot("a token and its id");
            return TokenIds{readTokenId(pair.items()[1])};
        };
        return {idIn(json["cls"]), idIn(json["sep"])};
    }
    if (type != "Sequence") refuseType(json, "TemplateProcessing, RobertaProcessing, BertProcessing and ByteLevel");
    Frame frame;
    for (const JsonCursor& item : json["processors"].items()) {
        const Frame outer = readPostProcessor(item);
        frame.before.insert(frame.before.begin(), outer.before.begin(), outer.before.end());
        frame.after.insert(frame.after.end(), outer.after.begin(), outer.after.end());
    }
    return frame;
}

bool touchesAWord(const QString& text, qsizetype start, qsizetype end) {
    static const QRegularExpression endsInWord = compilePattern(R"([\p{L}\p{M}\p{Nd}\p{Nl}\p{Pc}\x{200C}\x{200D}]\z)");
    const qsizetype before = std::min<qsizetype>(start, start > 1 && text[start - 1].isLowSurrogate() ? 2 : 1);
    return endsInWord.match(text.mid(start - before, before)).hasMatch() ||
           (end < text.size() && endsInWord.match(text.mid(end, characterSizeAt(text, end))).hasMatch());
}

}  // namespace

struct Pipeline {
    SubwordModel model;
    Normalizer normalize;
    PreTokenizer preTokenize;
    Frame frame;
    Detokenizer detokenize;
    /// The added tokens that are looked for in the text as it was given, and those in the normalised text.
    TokenTable rawAdded{}, normalizedAdded{};
    std::unordered_map<int32_t, AddedToken> added{};
    std::unordered_map<int32_t, QString> tokens{};

    /// Appends the id of each of `table`'s tokens in the word, the longest where several begin. Calls encodeRest() for
    /// the text between them.
    void splitAtAddedTokens(const TokenTable& table, const Word& word, TokenIds& ids,
                            const std::function<void(const Word&)>& encodeRest) const {
        const QString& text = word.text;
        qsizetype done = 0;
        const auto encodeUpTo = [&](qsizetype end) {
            if (end > done) encodeRest({text.mid(done, end - done), word.startsTheText && done == 0});
        };
        for (qsizetype next = 0; next < text.size();) {
            qsizetype start = next++;
            std::optional<int32_t> found;
            forEachTokenAt(table, QStringView(text).sliced(start), [&](qsizetype size, int32_t id) {
                next = start + size;
                found = id;
            });
            if (!found) continue;
            const AddedToken& token = added.at(*found);
            if (token.isSingleWord && touchesAWord(text, start, next)) continue;
            while (token.takesSpaceBefore && start > done && text[start - 1].isSpace()) --start;
            encodeUpTo(start);
            ids.push_back(*found);
            for (done = next; token.takesSpaceAfter && done < text.size() && text[done].isSpace();) ++done;
        }
        encodeUpTo(text.size());
    }
};

namespace {

Pipeline readPipeline(std::string_view json) {
    const Value document = parseJson(json);
    const JsonCursor root(document);
    if (!document.is<Config>() || !root["model"].value().is<Config>() || !root["model"]["vocab"])
        refuse("this is not a tokenizer.json, as it has no model.vocab.");
    Pipeline pipeline{readSubwordModel(root["model"]), readNormalizer(root["normalizer"]),
                      readPreTokenizer(root["pre_tokenizer"]), readPostProcessor(root["post_processor"]),
                      readDetokenizer(root["decoder"])};
    for (const auto& [token, id] : *pipeline.model.vocabulary) pipeline.tokens[id] = token;
    for (const JsonCursor& item : root["added_tokens"].items()) {
        const int32_t id = readTokenId(item["id"]);
        const bool isSpecial = flagOr(item["special"], false), isNormalized = flagOr(item["normalized"], !isSpecial);
        const QString content = isNormalized ? pipeline.normalize(textOf(item["content"])) : textOf(item["content"]);
        pipeline.added[id] = {isSpecial, flagOr(item["single_word"], false), flagOr(item["lstrip"], false),
                              flagOr(item["rstrip"], false)};
        (isNormalized ? pipeline.normalizedAdded : pipeline.rawAdded)[content] = id;
        pipeline.tokens[id] = content;
    }
    return pipeline;
}

}  // namespace
}  // namespace tokenization

Tokenizer::Tokenizer(std::string_view json)
    : pipeline_(std::make_shared<const tokenization::Pipeline>(tokenization::readPipeline(json))) {}

Tokenizer Tokenizer::load(const TokenizerSpec& spec) {
    const std::string json = readTokenizerFile(spec);
    return within(spec.path.string(), [&] { return Tokenizer(json); });
}

TokenIds Tokenizer::encode(std::string_view text) const {
    using tokenization::Word;
    const tokenization::Pipeline& pipeline = *pipeline_;
    TokenIds ids = pipeline.frame.before;
    pipeline.splitAtAddedTokens(pipeline.rawAdded, {tokenization::fromBytes(text), true}, ids, [&](const Word& raw) {
        const Word normalized{pipeline.normalize(raw.text), raw.startsTheText};
        pipeline.splitAtAddedTokens(pipeline.normalizedAdded, normalized, ids, [&](const Word& rest) {
            for (const Word& word : pipeline.preTokenize(rest)) pipeline.model.tokenize(word.text, ids);
        });
    });
    ids.insert(ids.end(), pipeline.frame.after.begin(), pipeline.frame.after.end());
    return ids;
}

std::u32string Tokenizer::decode(std::span<const int32_t> ids) const {
    QStringList tokens;
    for (const int32_t id : ids) {
        const bool isSpecial = pipeline_->added.contains(id) && pipeline_->added.at(id).isSpecial;
        if (!isSpecial && pipeline_->tokens.contains(id)) tokens << pipeline_->tokens.at(id);
    }
    return pipeline_->detokenize(tokens).join("").toStdU32String();
}

std::string Tokenizer::label(int32_t id) const {
    // A model's embedding often has a few more rows than its tokenizer has tokens.
    if (!pipeline_->tokens.contains(id)) return fmt::format("#{}", id);
    const QString& token = pipeline_->tokens.at(id);
    // A token loses its space at the start of a text, so decode it after another.
    const QString text = pipeline_->detokenize({"a", token}).join("").mid(1);
    const bool isPartOfACharacter = text.contains(QChar::ReplacementCharacter);
    std::string visible;
    for (const char32_t character : (isPartOfACharacter || text.isEmpty() ? token : text).toStdU32String())
        visible += visibleForm(character);
    return visible;
}

}  // namespace mantissa
