// Decoding a Hugging Face model by tokens, and keeping its tokenizer through saves, moves and stored runs.

#include "tests/support/language_models.h"
#include "tests/support/program.h"
#include "tests/support/suites.h"

using namespace mantissa;
using namespace mantissa::testing;

class LanguageModelTest : public QObject, ProgramFixture {
    Q_OBJECT

    Config firstLine() const { return parseJson(output_.section('\n', 0, 0).toStdString()).as<Config>(); }

    void verifyDecodes(const QString& project) {
        VERIFY_RUNS("predict " + project + " --text \"the cat\" --length 2 --json");
        QCOMPARE(lastLine().at("text"), " sat on");
    }

private Q_SLOTS:
    void init() {
        folder_ = std::make_unique<TempDir>();
        for (const char* const name : {"gpt2", "t5"}) copyLanguageModel(name, folder_->path());
    }

    void float32WritesWhatTransformersDoes() {
        const Value recorded = recordedJson("generated.json");
        for (const auto& [model, prompts] : JsonCursor(recorded).members()) {
            for (const auto& [prompt, wanted] : prompts.members()) {
                VERIFY_RUNS(
                    QString("predict %1.mantissa --text \"%2\" --length 14 --json").arg(model.c_str(), prompt.c_str()));
                QCOMPARE(lastLine().at("twin"), true);
                QCOMPARE(lastLine().at("ids"), wanted["ids"].value());
                QCOMPARE(lastLine().at("text"), wanted["text"].value());
            }
        }
    }

    void theFirstDifferentTokenIsGivenWithItsProbabilities() {
        const QString command = "predict gpt2.mantissa --text \"the cat\" --framework ideal --policy e3m1";
        VERIFY_RUNS(command + " --json");
        const Value variant = firstLine(), twin = lastLine();
        const JsonCursor difference = JsonCursor(variant)["first_difference"];
        const int64_t index = difference["index"].integer(0, 32);
        const std::vector<JsonCursor> own = JsonCursor(variant)["ids"].items(), wide = JsonCursor(twin)["ids"].items();
        for (int64_t i = 0; i < index; ++i) QCOMPARE(own.at(i).value(), wide.at(i).value());
        const JsonCursor chosen = difference["chosen"], twinChosen = difference["twin_chosen"];
        QCOMPARE(chosen["id"].value(), own.at(index).value());
        QCOMPARE(twinChosen["id"].value(), wide.at(index).value());
        QVERIFY(chosen["probability"].number() >= twinChosen["probability"].number());
        QVERIFY(chosen["twin_probability"].number() < twinChosen["twin_probability"].number());
        QVERIFY(JsonCursor(variant)["state_error"]["transformer.h.0.attn"].items().at(0).number() > 0.01);

        VERIFY_RUNS(command);
        VERIFY_CONTAINS(output_, QString("[%1]").arg(chosen["token"].string().c_str()));
        VERIFY_CONTAINS(output_, QString("At token %1 it gives").arg(index + 1));
    }

    void aVariantThatOverflowsStops() {
        VERIFY_RUNS("predict t5.mantissa --text \"the cat\" --framework ideal --policy e2m5 --json");
        QCOMPARE(firstLine().at("finite"), false);
        QCOMPARE(lastLine().at("text"), "le garçon");
    }

    void theModelsPositionsLimitTheText() {
        VERIFY_REFUSED("predict gpt2.mantissa --text " + QString(25, '#'),
                       "has 25 tokens, but the model takes at most 24");
        VERIFY_RUNS("predict gpt2.mantissa --set tokenizer.eos_ids=[] --json --text " + QString(22, '#'));
        VERIFY_CONTAINS(errors_, "It stops here, as the model takes at most 24 tokens.");
        QCOMPARE(lastLine().at("ids").as<Value::List>().size(), 3U);
        QCOMPARE(lastLine().at("finite"), true);
        VERIFY_REFUSED("train gpt2.mantissa --set tokenizer.max_positions=15", "'input_ids' has 16 tokens in a row");
    }

    void aModelThatCannotDecodeSaysWhy() {
        VERIFY_REFUSED("predict gpt2.mantissa --text a --set tokenizer=null", "has no tokenizer");
        VERIFY_REFUSED("predict gpt2.mantissa --text a --set tokenizer.generates=false", "masked language model");
        VERIFY_REFUSED("predict t5.mantissa --text a --set tokenizer.decoder_start_ids=[]", "decoder_start_ids");
        VERIFY_REFUSED("predict t5.mantissa --text a --set tokenizer.decoder_start_ids=[9999]", "9999");
        VERIFY_REFUSED("predict gpt2.mantissa --text a --set tokenizer.path=t5.tokenizer.json", "not the tokenizer");
        std::filesystem::remove(path("gpt2.tokenizer.json"));
        VERIFY_REFUSED("predict gpt2.mantissa --text a", "gpt2.tokenizer.json");
        VERIFY_RUNS("train gpt2.mantissa --steps 1 --save trained.mantissa");
    }

    void theTokenizerGoesWhereTheWeightsGo() {
        std::filesystem::create_directory(path("saved"));
        VERIFY_RUNS("train gpt2.mantissa --steps 2 --save saved/trained.mantissa");
        VERIFY_RUNS("export last --out saved/stored.mantissa");
        std::filesystem::rename(path("saved"), path("moved"));
        std::filesystem::remove(path("gpt2.tokenizer.json"));
        verifyDecodes("moved/trained.mantissa");
        verifyDecodes("moved/stored.mantissa");

        VERIFY_RUNS("train t5.mantissa --steps 1 --save moved/trained.mantissa");
        QCOMPARE(read("moved/trained.tokenizer.json"), read("t5.tokenizer.json"));
    }

    void savingReplacesNoFileOfTheUsers() {
        for (const std::string& content : {std::string("notes"), read("t5.tokenizer.json")}) {
            folder_->write("new.tokenizer.json", content);
            VERIFY_RUNS("train gpt2.mantissa --steps 1 --save new.mantissa");
            QCOMPARE(read("new.tokenizer.json"), content);
            verifyDecodes("new.mantissa");
        }
        VERIFY_REFUSED("export last --format jsonl --out gpt2.tokenizer.json", "reads that file");
    }

    void exportModelRunsThePythonPackage() {
        const QString command = "export-model a/b --text \"my text.txt\" --out m.mantissa --window 9";
        const auto runWith = [&](const std::string& script) {
            std::filesystem::permissions(folder_->write("python", "#!/bin/sh\n" + script),
                                         std::filesystem::perms::owner_all);
            return run(command, {"env", "MANTISSA_PYTHON=./python"});
        };
        QCOMPARE(runWith(R"([ "$1" = -c ] && exit; printf '%s|' "$@"; test -f "${PYTHONPATH%%:*}/mantissa/hub.py" &&
                            "$MANTISSA" --version && exit 7)"),
                 7);
        VERIFY_CONTAINS(output_, "-m|mantissa|export-model|--text=my text.txt|--out=m.mantissa|--window=9|--|a/b|");
        QCOMPARE(runWith("echo torch transformers"), 2);
        VERIFY_CONTAINS(errors_, "needs torch and transformers, which ./python lacks");
        QCOMPARE(run(command, {"env", "MANTISSA_PYTHON=./none"}), 2);
        VERIFY_CONTAINS(errors_, "./none cannot be run");
    }
};

REGISTER_TEST_CLASS(LanguageModelTest)
#include "language_model_test.moc"
