// Sentence pairs, plain text and forecasts: how they are read, and the commands that train on them and decode.

#include <QStringEncoder>

#include "engine/data/dataset.h"
#include "engine/data/starter_model.h"
#include "engine/data/text/corpus.h"
#include "engine/io/project/project_file.h"
#include "engine/io/unicode.h"
#include "tests/support/program.h"
#include "tests/support/suites.h"

using namespace mantissa;
using namespace mantissa::testing;

namespace {

constexpr const char* kPairs = "Go.\tVa !\nTea?\tDu thé ?\nYes\tДа\nCat\t猫 🐈\n";

QString example(const QString& name) {
    return MANTISSA_SOURCE_DIR "/projects/" + name + ".mantissa";
}

Batch firstBatchOf(const DataSpec& spec, int64_t rows) {
    Project project = makeStarterProject(summarizeData(spec));
    project.training.shuffle = false;
    project.training.batchSize = rows;
    return openData(project, makeTask(project.graph, project.training).objectives).source->training(1);
}

}  // namespace

class TextTest : public QObject {
    Q_OBJECT

    TempDir folder_;

    QString pairsIn(std::string_view bytes) {
        QString listed;
        for (const auto& [source, target] :
             readCorpus({.path = folder_.write("pairs.txt", bytes), .task = DataTask::Translation}).training.pairs)
            listed += QString::fromStdString(fmt::format("{}\t{}\n", utf8(source), utf8(target)));
        return listed;
    }

    std::vector<Config> run(const QStringList& arguments) {
        ProgramRun program(folder_, arguments + QStringList{"--json"});
        std::vector<Config> lines = program.lines();
        if (program.finish() != 0) qWarning("%s", qPrintable(program.errors));
        return lines;
    }

    QString refusal(const QStringList& arguments) {
        ProgramRun program(folder_, arguments);
        return program.finish() == 2 ? program.errors : "it was not refused";
    }

private Q_SLOTS:
    void pairsAreTheSameHoweverTheyWereSaved() {
        const QString clean = kPairs;
        QCOMPARE(pairsIn(kPairs), clean);
        for (const QString& saved :
             {QChar(0xFEFF) + clean, QString(clean).replace("\n", "\r\n"), QString(clean).replace("\n", "\r"),
              QString(clean).replace("\n", "\tCC-BY 2.0 #12\n\n"), clean.trimmed(),
              QString(clean).replace("\t", " \t "), clean.normalized(QString::NormalizationForm_D),
              QString(clean).replace("Go.", "\"Go.\"")})
            QCOMPARE(pairsIn(saved.toStdString()), clean);
        QCOMPARE(pairsIn(QByteArray(QStringEncoder(QStringEncoder::Utf16LE, QStringEncoder::Flag::WriteBom)(clean))
                             .toStdString()),
                 clean);
        QCOMPARE(pairsIn("\"Hi,\" I said.\t« Salut »\n\"No\"\tNon\n"), "\"Hi,\" I said.\t« Salut »\n\"No\"\tNon\n");
    }

    void wrongPairsAreRefusedOrNamed() {
        VERIFY_CONTAINS(refusalOf([&] { pairsIn("Go.\tVa !\nRun! Cours !\n"); }), "pairs.txt: line 2 has no tab");
        VERIFY_CONTAINS(refusalOf([&] { pairsIn("Tea\tTh\xE9\n"); }), "UTF-8");
        VERIFY_CONTAINS(refusalOf([&] { pairsIn("\n\n"); }), "pairs.txt");
        const Path gaps = folder_.write("gaps.txt", fmt::format("a\tb\nc\t\n{}\te\n", std::string(1001, 'd')));
        QCOMPARE(readCorpus({.path = gaps, .task = DataTask::Translation}).notices,
                 (std::vector<std::string>{"Left out for an empty sentence: line 2.",
                                           "Left out for a sentence past the limit of 1000 characters: line 3."}));
    }

    void aTextFileIsToldFromATable() {
        const auto taskOf = [&](std::string_view bytes) {
            return summarizeData({folder_.write("some.txt", bytes)}).task;
        };
        QCOMPARE(taskOf(kPairs), DataTask::Translation);
        std::string threeForEach;
        for (int line = 0; line < 36; ++line) threeForEach += fmt::format("phrase {}\tsentence {}\n", line, line / 3);
        QCOMPARE(taskOf(threeForEach), DataTask::Translation);
        QCOMPARE(taskOf("It was late, and the lamps were lit.\nNobody came.\nThe door stayed shut all night.\n"),
                 DataTask::NextCharacter);
        QCOMPARE(taskOf("size\tkind\n1\tcat\n2\tdog\n3\tcat\n4\tdog\n"), DataTask::Classification);
    }

    void theDecoderIsGivenTheAnswerOneStepLate() {
        const Batch batch = firstBatchOf({folder_.write("two.txt", "ab\tyx\nb\tz\n")}, 2);
        // The alphabets are " ab" and "\t\n xyz", and a starter model pads its sentences on the left.
        QCOMPARE(valuesOf(batch.inputs.at("sentence")), (std::vector<double>{1, 2, 0, 2}));
        QCOMPARE(valuesOf(batch.inputs.at("so_far")), (std::vector<double>{0, 4, 3, 1, 0, 5, 1, 2}));
        QCOMPARE(valuesOf(batch.targets.at("logits")), (std::vector<double>{4, 3, 1, 2, 5, 1, 2, 2}));
    }

    void aMaskedDecoderIsScoredOnRealCharactersAlone() {
        Project project = makeStarterProject(summarizeData({folder_.write("two.txt", "ab\tyx\nb\tz\n")}));
        project.graph.findLayer("so_far_embedding")->config["mask_zero"] = true;
        project.training.shuffle = false;
        const Batch batch = openData(project, makeTask(project.graph, project.training).objectives).source->training(1);
        QCOMPARE(valuesOf(batch.inputs.at("so_far")), (std::vector<double>{1, 4, 3, 0, 1, 5, 0, 0}));
        QCOMPARE(valuesOf(batch.targets.at("logits")), (std::vector<double>{4, 3, 2, 0, 5, 2, 0, 0}));
    }

    void eachCharacterOfATextIsATargetOnce() {
        const Batch batch = firstBatchOf(
            {.path = folder_.write("plain.txt", "a bcdef"), .task = DataTask::NextCharacter, .window = 3}, 2);
        QCOMPARE(valuesOf(batch.inputs.at("text")), (std::vector<double>{1, 0, 2, 3, 4, 5}));
        QCOMPARE(valuesOf(batch.targets.at("logits")), (std::vector<double>{0, 2, 3, 4, 5, 6}));
    }

    void aTableOfWordsIsNoSetOfPairs() {
        const auto taskWith = [&](const char* third) {
            std::string table;
            for (int row = 0; row < 30; ++row) table += fmt::format("Name {}\tCity {}\t{}\n", row, row, third);
            return textTaskOf({folder_.write("words.tsv", table)});
        };
        for (const char* third : {"12.50", "$1,200", "2024-01-05", "cheap"}) QCOMPARE(taskWith(third), DataTask::Auto);
        QCOMPARE(taskWith("CC-BY 2.0 (France) Attribution: tatoeba.org"), DataTask::Translation);
    }

    void aForecastsTargetsFollowItsWindow() {
        for (const char* rows : {"2024-01-01,1\n2024-01-02,2\n2024-01-03,3\n2024-01-04,4\n2024-01-05,5\n",
                                 "2024-01-05,5\n2024-01-04,4\n2024-01-03,3\n2024-01-02,2\n2024-01-01,1\n",
                                 "1/2/2024,5\n1/1/2024,4\n12/31/2023,3\n12/30/2023,2\n12/29/2023,1\n",
                                 "30.12.2023,1\n31.12.2023,2\n01.01.2024,3\n02.01.2024,4\n03.01.2024,5\n",
                                 "5/2/2024 1:00 PM,5\n5/2/2024 9:00 AM,4\n5/2/2024 8:00,3\n4/9/2024,2\n4/8/2024,1\n",
                                 "May 2 2024,5\nMay 1 2024,4\nApr 30 2024,3\nApr 9 2024,2\nMar 9 2024,1\n"}) {
            const Path table = folder_.write("days.csv", fmt::format("day,sold\n{}", rows));
            const Batch batch = firstBatchOf({.path = table, .task = DataTask::Forecast, .window = 2, .horizon = 2}, 8);
            QCOMPARE(valuesOf(batch.inputs.at("input")), (std::vector<double>{1, 2, 2, 3}));
            QCOMPARE(valuesOf(batch.targets.at("prediction")), (std::vector<double>{3, 4, 4, 5}));
        }
    }

    void aForecastPassesOverUnitsAndRemarks() {
        const Path table = folder_.write("noted.csv", "sold,remark\n-,\n1,dry\n2,wet\n4,dry\n8,dry\n");
        const Batch batch = firstBatchOf({.path = table, .task = DataTask::Forecast, .window = 2}, 8);
        QCOMPARE(valuesOf(batch.targets.at("prediction")), (std::vector<double>{4, 8}));
    }

    void aStarterForecasterLearnsAWave() {
        std::string table = "level\n";
        for (int day = 0; day < 400; ++day) table += fmt::format("{}\n", std::sin(day * 0.7));
        folder_.write("wave.csv", table);
        const Config summary = run({"train", "--data", "wave.csv", "--task", "forecast", "--validation-split", "0.2",
                                    "--steps", "300", "--no-twin"})
                                   .back();
        QVERIFY(summary.at("val_mae").number() < 0.05);  // Repeating the last value is 0.44 out.
    }

    void theDatesExampleRewritesUnseenDates() {
        QCOMPARE(run({"train", example("seq2seq-dates"), "--no-twin", "--save", "dates.mantissa"}).back().at("status"),
                 "finished");
        const std::vector<Config> scores = run({"predict", "dates.mantissa"});
        QVERIFY(scores.at(0).at("held_out") == Value(true) && scores[0].at("share").number() >= 0.99);
        const std::vector<Config> answers =
            run({"predict", "dates.mantissa", "--policy", "mixed_float16", "--text", "20 July 1969"});
        QCOMPARE(answers.size(), 2U);
        for (const Config& answer : answers) QCOMPARE(answer.at("text"), "1969-07-20");
        QCOMPARE(answers[0].at("state_error").as<Config>().at("decoder").as<Value::List>().size(), 11U);
        VERIFY_CONTAINS(refusal({"predict", "dates.mantissa", "--text", "20 Jülÿ"}),
                        "not trained with these characters: ü, ÿ");
    }

    void aSavedTranslatorCarriesItsVocabulary() {
        const Path pairs = folder_.write("four.tsv", kPairs);
        run({"train", "--data", "four.tsv", "--validation-split", "0", "--epochs", "100", "--save", "four.mantissa"});
        std::filesystem::remove(pairs);
        const std::vector<Config> answers = run({"predict", "four.mantissa", "--text", "Cat", "--text", "Tea?"});
        QCOMPARE(answers.at(0).at("text"), "猫 🐈");
        QCOMPARE(answers.at(2).at("text"), "Du thé ?");
    }

    void theTransformerExampleGoesOnWithAText() {
        VERIFY_CONTAINS(refusal({"train", example("char-transformer")}), "plain text file");
        folder_.write("song.txt", QString("row your boat, ").repeated(60).toStdString());
        run({"train", example("char-transformer"), "--data", "song.txt", "--set", "data.window=16", "--batch-size", "8",
             "--epochs", "12", "--no-twin", "--save", "song.mantissa"});
        QCOMPARE(run({"predict", "song.mantissa", "--text", "your b", "--length", "24"}).at(0).at("text"),
                 "oat, row your boat, row ");
        VERIFY_CONTAINS(refusal({"predict", "song.mantissa", "--set",
                                 "model.layers.transformer/attention.config.use_causal_mask=false", "--text", "row"}),
                        "transformer/attention");
    }

    void theTranslationExampleSaysWhereItsDataIs() {
        VERIFY_CONTAINS(refusal({"train", example("seq2seq-translation")}), "manythings.org");
        folder_.write("many.txt", QString(kPairs).repeated(5).toStdString());
        QVERIFY(run({"train", example("seq2seq-translation"), "--data", "many.txt", "--steps", "2"})
                    .back()
                    .contains("twin_val_accuracy"));
    }

    void checkSaysWhichPathAGpuTakes() {
        const auto pathUnder = [&](const QStringList& options) {
            for (const Config& line : run(QStringList{"check", example("seq2seq-dates")} + options)) {
                if (line.contains("gpu_path")) return QString::fromStdString(line.at("gpu_path").as<std::string>());
            }
            return QString();
        };
        VERIFY_CONTAINS(pathUnder({"--policy", "mixed_bfloat16"}), "fused steps on tensor cores");
        QCOMPARE(pathUnder({"--policy", "float32"}),
                 "the general path, since it does not compute in float16 or bfloat16");
        QCOMPARE(pathUnder({"--policy", "mxfp8"}), "the general path, since its operands are quantized");
    }
};

REGISTER_TEST_CLASS(TextTest)
#include "text_test.moc"
