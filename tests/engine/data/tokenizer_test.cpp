// Reading a tokenizer.json, held to what the `tokenizers` library gave.

#include "engine/data/tokenizer/tokenizer.h"

#include <QElapsedTimer>

#include "engine/io/unicode.h"
#include "engine/support/text.h"
#include "tests/support/assertions.h"
#include "tests/support/language_models.h"
#include "tests/support/suites.h"

using namespace mantissa;
using namespace mantissa::testing;

class TokenizerTest : public QObject {
    Q_OBJECT

    Value recorded_ = recordedJson("tokenizers.json.gz");

    std::string jsonOf(const std::string& name) const {
        return JsonCursor(recorded_)["tokenizers"][name]["json"].string();
    }

    static TokenIds idsIn(const JsonCursor& list) {
        TokenIds ids;
        for (const JsonCursor& id : list.items()) ids.push_back(static_cast<int32_t>(id.number()));
        return ids;
    }

    QString refusalWith(const char* section, const char* json) const {
        Config changed = parseJson(jsonOf("gpt2")).as<Config>();
        changed[section] = parseJson(json);
        return refusalOf([&] { Tokenizer(writeJson(changed)).encode(std::string(100, 'a')); });
    }

private Q_SLOTS:
    void idsAndTextAreThoseOfTheLibrary() {
        const std::vector<JsonCursor> texts = JsonCursor(recorded_)["texts"].items();
        const auto tokenizers = JsonCursor(recorded_)["tokenizers"].members();
        QCOMPARE(tokenizers.size(), 9U);
        for (const auto& [name, cases] : tokenizers) {
            const Tokenizer tokenizer(cases["json"].string());
            const std::vector<JsonCursor> ids = cases["ids"].items(), decoded = cases["decoded"].items();
            for (size_t i = 0; i < texts.size(); ++i)
                QVERIFY2(tokenizer.encode(texts[i].string()) == idsIn(ids.at(i)), ids[i].path().c_str());
            for (size_t i = 0; i < ids.size(); ++i)
                QVERIFY2(utf8(tokenizer.decode(idsIn(ids[i]))) == decoded[i].string(), decoded[i].path().c_str());
        }
    }

    void aLabelShowsSpacesSpecialTokensAndLoneBytes() {
        const auto labelsOf = [&](const char* name, const char* text) {
            const Tokenizer tokenizer(jsonOf(name));
            QStringList labels;
            for (const int32_t id : tokenizer.encode(text)) labels << QString::fromStdString(tokenizer.label(id));
            return labels.join('|');
        };
        QCOMPARE(labelsOf("gpt2", " the\n</s>"), "␣the|↵|</s>");
        QCOMPARE(labelsOf("llama2", "the€"), "<s>|␣the|<0xE2>|<0x82>|<0xAC>");
        QCOMPARE(labelsOf("t5", "a"), "␣a|</s>");
        QCOMPARE(Tokenizer(jsonOf("t5")).label(5000), "#5000");
    }

    void whatIsNotSupportedIsRefusedByName() {
        VERIFY_CONTAINS(refusalWith("model", R"({"type": "WordPiece", "vocab": {"a": 0}})"), "type WordPiece");
        VERIFY_CONTAINS(refusalWith("model", R"({"type": "BPE", "vocab": {"a": 0}, "end_of_word_suffix": "</w>"})"),
                        "end_of_word_suffix");
        VERIFY_CONTAINS(refusalWith("model", R"({"type": "BPE", "vocab": {"a": 0}, "merges": ["a a"]})"),
                        "model.merges.0 has a token that the vocabulary lacks");
        VERIFY_CONTAINS(refusalWith("model", "[]"), "not a tokenizer.json");
        VERIFY_CONTAINS(refusalWith("normalizer", R"({"type": "BertNormalizer"})"), "type BertNormalizer");
        VERIFY_CONTAINS(refusalWith("pre_tokenizer", R"({"type": "Sequence", "pretokenizers": [{"type": "New"}]})"),
                        "pre_tokenizer.pretokenizers.0 is of the type New");
        VERIFY_CONTAINS(
            refusalWith("pre_tokenizer", R"({"type": "Split", "pattern": {"Regex": "+"}, "behavior": "Removed"})"),
            "regular expression cannot be read");
        VERIFY_CONTAINS(refusalWith("post_processor", R"({"type": "New"})"), "type New");
        VERIFY_CONTAINS(refusalWith("decoder", R"({"type": "CTC"})"), "type CTC");
    }

    void replacementsCannotFillTheMemory() {
        const std::string doubling =
            R"({"type": "Replace", "pattern": {"String": "a"}, "content": "aaaaaaaaaaaaaaaa"})";
        const std::string stages = joined(std::vector(40, doubling));
        VERIFY_CONTAINS(refusalWith("normalizer", (R"({"type": "Sequence", "normalizers": [)" + stages + "]}").c_str()),
                        "makes the text longer than");
    }

    void aLongWordTakesLinearTime() {
        constexpr int kRepeats = 50'000;  // Quadratic time would be minutes.
        std::string word;
        for (int i = 0; i < kRepeats; ++i) word += "the";
        for (const char* const name : {"gpt2", "llama3", "llama2", "t5"}) {
            const Tokenizer tokenizer(jsonOf(name));
            QElapsedTimer timer;
            timer.start();
            QCOMPARE(utf8(tokenizer.decode(tokenizer.encode(word))), word);
            QVERIFY(!tokenizer.encode(std::string(kRepeats, ' ') + 'a').empty());
            QVERIFY2(timer.elapsed() < 10'000, name);
        }
    }
};

REGISTER_TEST_CLASS(TokenizerTest)
#include "tokenizer_test.moc"
