#include <limits>
#include <queue>
#include <unordered_map>

#include "engine/data/tokenizer/stages.h"
#include "engine/support/error.h"

namespace mantissa::tokenization {
namespace {

constexpr int32_t kNoToken = -1;

int32_t idOf(const TokenTable& vocabulary, QStringView token) {
    const auto found = vocabulary.find(token);
    return found == vocabulary.end() ? kNoToken : found->second;
}

/// Appends a token such as <0xE2> for each byte of `text`. Returns false, and appends none, if one is missing.
bool appendByteTokens(const TokenTable& vocabulary, QStringView text, TokenIds& ids) {
    TokenIds bytes;
    for (const unsigned char byte : text.toUtf8())
        bytes.push_back(idOf(vocabulary, QString::asprintf("<0x%02X>", static_cast<unsigned>(byte))));
    if (std::ranges::count(bytes, kNoToken) > 0) return false;
    ids.insert(ids.end(), bytes.begin(), bytes.end());
    return true;
}

/// Byte-pair encoding: from single characters, it merges the adjacent pair of the lowest rank until none is left.
class BytePairModel {
public:
    explicit BytePairModel(const JsonCursor& json)
        : fallsBackToBytes_(flagOr(json["byte_fallback"], false)),
          fusesUnknown_(flagOr(json["fuse_unk"], false)),
          keepsKnownWords_(flagOr(json["ignore_merges"], false)) {
        for (const char* const key : {"dropout", "continuing_subword_prefix", "end_of_word_suffix"}) {
            if (json[key] && json[key].value() != Value("") && json[key].value() != Value(0))
                refuse("its BPE model has the setting {}, which Mantissa lacks.", key);
        }
        for (const auto& [token, id] : json["vocab"].members())
            vocabulary[fromBytes(token)] = static_cast<int32_t>(id.integer(0, kMaxTokenId));
        if (json["unk_token"]) unknown_ = idOf(vocabulary, textOf(json["unk_token"]));
        for (int32_t rank = 0; const JsonCursor& merge : json["merges"].items()) addMerge(merge, rank++);
    }

    void tokenize(const QString& word, TokenIds& ids) const {
        if (const int32_t whole = keepsKnownWords_ ? idOf(vocabulary, word) : kNoToken; whole != kNoToken)
            return ids.push_back(whole);
        TokenIds symbols = charactersOf(word);
        merge(symbols);
        std::ranges::copy_if(symbols, std::back_inserter(ids), [](int32_t id) { return id != kNoToken; });
    }

    TokenTable vocabulary;

private:
    struct Merge {
        int32_t rank, id;
    };

    static int64_t keyOf(int32_t left, int32_t right) { return left * (kMaxTokenId + 1) + right; }

    void addMerge(const JsonCursor& json, int32_t rank) {
        QStringList pair;
        if (json.value().is<std::string>()) {
            pair = textOf(json).split(' ');
        } else {
            for (const JsonCursor& item : json.items()) pair << textOf(item);
        }
        if (pair.size() != 2) json.refuseAsNot("two tokens");
        const TokenIds ids{idOf(vocabulary, pair[0]), idOf(vocabulary, pair[1]), idOf(vocabulary, pair.join(""))};
        if (std::ranges::count(ids, kNoToken) > 0) refuse("{} has a token that the vocabulary lacks.", json.path());
        merges_[keyOf(ids[0], ids[1])] = {rank, ids[2]};
    }

    TokenIds charactersOf(QStringView word) const {
        TokenIds ids;
        bool wasUnknown = false;
        for (qsizetype i = 0; i < word.size(); i += characterSizeAt(word, i)) {
            const QStringView character = word.sliced(i, characterSizeAt(word, i));
            const int32_t id = idOf(vocabulary, character);
            if (id != kNoToken) ids.push_back(id);
            const bool isUnknown =
                id == kNoToken && !(fallsBackToBytes_ && appendByteTokens(vocabulary, character, ids));
            if (isUnknown && unknown_ != kNoToken && !(fusesUnknown_ && wasUnknown)) ids.push_back(unknown_);
            wasUnknown = isUnknown;
        }
        return ids;
    }

    /// Leaves kNoToken in the place of each right half. A heap over a linked list keeps a long word to n log n.
    void merge(TokenIds& symbols) const {
        const int64_t size = std::ssize(symbols);
        std::vector<int64_t> previous(size), next(size);
        const auto mergeAt = [&](int64_t left) -> const Merge* {
            if (left < 0 || symbols[left] == kNoToken || next[left] == size) return nullptr;
            const auto found = merges_.find(keyOf(symbols[left], symbols[next[left]]));
            return found == merges_.end() ? nullptr : &found->second;
        };
        using RankAndPlace = std::pair<int32_t, int64_t>;
        std::priority_queue<RankAndPlace, std::vector<RankAndPlace>, std::greater<>> pending;
        const auto offer = [&](int64_t left) {
            if (const Merge* const found = mergeAt(left)) pending.emplace(found->rank, left);
        };
        for (int64_t i = 0; i < size; ++i) {
            previous[i] = i - 1;
            next[i] = i + 1;
            offer(i);
        }
        while (!pending.empty()) {
            const auto [rank, left] = pending.top();
            pending.pop();
            const Merge* const found = mergeAt(left);
            if (found == nullptr || found->rank != rank) continue;  // A neighbour has been merged since.
            symbols[left] = found->id;
            symbols[next[left]] = kNoToken;
            next[left] = next[next[left]];
            if (next[left] < size) previous[next[left]] = left;
            offer(previous[left]);
            offer(left);
        }
    }

    bool fallsBackToBytes_, fusesUnknown_, keepsKnownWords_;
    int32_t unknown_ = kNoToken;
    std::unordered_map<int64_t, Merge> merges_;
};

/// SentencePiece's unigram model: the tokens whose log-probabilities have the highest sum, by Viterbi's algorithm.
class UnigramModel {
public:
    explicit UnigramModel(const JsonCursor& json) : fallsBackToBytes_(flagOr(json["byte_fallback"], false)) {
        constexpr double kUnknownPenalty = 10;
        for (const JsonCursor& entry : json["vocab"].items()) {
            const std::vector<JsonCursor> pair = entry.items();
            if (pair.size() != 2) entry.refuseAsNot("a token and its score");
            vocabulary[textOf(pair[0])] = static_cast<int32_t>(scores_.size());
            scores_.push_back(pair[1].number());
            unknownScore_ = std::min(unknownScore_, scores_.back() - kUnknownPenalty);
        }
        if (json["unk_id"]) unknown_ = static_cast<int32_t>(json["unk_id"].integer(0, std::ssize(scores_) - 1));
    }

    void tokenize(const QString& word, TokenIds& ids) const {
        const std::vector<LastToken> best = bestPathsThrough(word);
        std::vector<QStringView> tokens;
        for (qsizetype end = word.size(); end > 0;) {
            qsizetype start = best[end].start;
            while (best[end].id == unknown_ && start > 0 && best[start].id == unknown_) start = best[start].start;
            tokens.push_back(QStringView(word).sliced(start, end - start));
            end = start;
        }
        std::ranges::reverse(tokens);
        for (const QStringView token : tokens) {
            const int32_t id = idOf(vocabulary, token);
            if (id == kNoToken && fallsBackToBytes_ && appendByteTokens(vocabulary, token, ids)) continue;
            if (id == kNoToken && unknown_ == kNoToken)
                refuse("the tokenizer has no token for '{}'.", token.toString().toStdString());
            ids.push_back(id == kNoToken ? unknown_ : id);
        }
    }

    TokenTable vocabulary;

private:
    /// The end of the best path to some place in a word.
    struct LastToken {
        qsizetype start = -1;
        int32_t id = kNoToken;
        double pathScore = 0;
    };

    std::vector<LastToken> bestPathsThrough(QStringView word) const {
        std::vector<LastToken> best(word.size() + 1);
        for (qsizetype start = 0; start < word.size(); start += characterSizeAt(word, start)) {
            const auto offer = [&](qsizetype size, int32_t id, double score) {
                LastToken& last = best[start + size];
                if (last.start < 0 || best[start].pathScore + score > last.pathScore)
                    last = {start, id, best[start].pathScore + score};
            };
            bool isKnown = false;
            forEachTokenAt(vocabulary, word.sliced(start), [&](qsizetype size, int32_t id) {
                offer(size, id, scores_[id]);
                isKnown = isKnown || size == characterSizeAt(word, start);
            });
            if (!isKnown) offer(characterSizeAt(word, start), unknown_, unknownScore_);
        }
        return best;
    }

    bool fallsBackToBytes_;
    int32_t unknown_ = kNoToken;
    std::vector<double> scores_;
    double unknownScore_ = std::numeric_limits<double>::infinity();
};

template <class Model>
SubwordModel makeSubwordModel(const JsonCursor& json) {
    const auto model = std::make_shared<const Model>(json);
    if (model->vocabulary.empty()) json["vocab"].refuseAsNot("at least one token");
    return {{model, &model->vocabulary}, [model](const QString& word, TokenIds& ids) { model->tokenize(word, ids); }};
}

}  // namespace

SubwordModel readSubwordModel(const JsonCursor& json) {
    // Files from before 2021 do not name the type.
    const std::string type = json["type"]                              ? json["type"].string()
                             : json["merges"]                          ? "BPE"
                             : json["vocab"].value().is<Value::List>() ? "Unigram"
                                                                       : "";
    if (type == "BPE") return makeSubwordModel<BytePairModel>(json);
    if (type == "Unigram") return makeSubwordModel<UnigramModel>(json);
    refuseType(json, "BPE and Unigram");
}

}  // namespace mantissa::tokenization
