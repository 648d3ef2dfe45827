// Lesson files, and the `lesson` command that works through them.

#include <fstream>

#include "app/lessons/claims.h"
#include "engine/io/bundled_files.h"
#include "engine/io/project/project_file.h"
#include "tests/support/program.h"
#include "tests/support/suites.h"

using namespace mantissa;
using namespace mantissa::testing;

class LessonsTest : public QObject {
    Q_OBJECT

    TempDir folder_;

    Path writeLesson(const std::string& steps, const std::string& project = {}) {
        std::ofstream(folder_ / "mine.lesson")
            << R"({"mantissa_lesson": 1, "title": "<b>Mine", )" << project << R"("steps": [)" << steps << "]}";
        return folder_ / "mine.lesson";
    }

private Q_SLOTS:
    void eachShowsWhatItClaims_data() {
        QTest::addColumn<QString>("path");
        QTest::addColumn<int>("seed");
        QCOMPARE(bundledLessons().size(), 11U);
        for (const Path& path : bundledLessons()) {
            for (int seed = 1; seed <= std::max(1, qEnvironmentVariableIntValue("MANTISSA_SEEDS")); ++seed)
                QTest::addRow("%s, seed %d", path.stem().c_str(), seed) << path.c_str() << seed;
        }
    }
    void eachShowsWhatItClaims() {
        QFETCH(QString, path);
        QFETCH(int, seed);
        const Lesson lesson = openLesson(path.toStdString());
        if (lesson.project && !lesson.project->data.path.empty() && !std::filesystem::exists(lesson.project->data.path))
            QSKIP("dataset-fashion-mnist is not installed");
        for (const LessonStep& step : lesson.steps)
            QVERIFY2(step.result.empty() == step.claims.empty(), step.title.c_str());
        ProgramRun run(folder_, {"lesson", path, "--seed", QString::number(seed), "--threads", "1"});
        QVERIFY2(run.finish() == 0, qPrintable(run.output + run.errors));
        QVERIFY(!std::filesystem::exists(folder_ / "runs.sqlite"));
    }

    void aFalseClaimIsReportedInPlaceOfTheResult_data() {
        QTest::addColumn<QString>("claim");
        QTest::addColumn<QString>("surprise");
        QTest::newRow("is") << R"("is": 257)" << "was 256, where the lesson expects 257.";
        QTest::newRow("words") << R"("is": "infinity")" << "expects infinity.";
        QTest::newRow("below") << R"("below": 256)" << "expects below 256.";
        QTest::newRow("above") << R"("above": "float16.stored")" << "expects above 257.";
        QTest::newRow("near") << R"("near": 258, "within": 1.5)" << "expects within 1.5 of 258.";
        QTest::newRow("unknown") << R"("below": "float17.stored")" << "Nothing was measured for float17.stored.";
    }
    void aFalseClaimIsReportedInPlaceOfTheResult() {
        QFETCH(QString, claim);
        QFETCH(QString, surprise);
        writeLesson(
            fmt::format("{{\"title\": \"A\", \"do\": {{\"number\": 257}}, \"result\": \"Untrue\", \"expect\": "
                        "[{{\"that\": \"bfloat16.stored\", {}}}]}}",
                        claim.toStdString()));
        ProgramRun run(folder_, {"lesson", "mine.lesson"});
        QCOMPARE(run.finish(), 1);
        VERIFY_CONTAINS(run.output, surprise);
        QVERIFY(!run.output.contains("Untrue"));
    }

    void aMistakeIsRefusedWithItsKey_data() {
        QTest::addColumn<QString>("steps");
        QTest::addColumn<QString>("words");
        const auto row = [](const char* keys, const char* words) {
            QTest::newRow(words) << QString(R"({"title": "A"}, {"title": "B", %1})").arg(keys) << words;
        };
        row(R"("wach": "loss")", "wach");
        row(R"("watch": "los")", "steps.1.watch");
        row(R"("do": {})", "steps.1.do does nothing");
        row(R"("do": {"number": "one"})", "steps.1.do.number");
        row(R"("do": {"train": "half"})", "half");
        row(R"("do": {"show": "deep", "variant": "float16"})", "no layer 'deep'");
        row(R"("do": {"fix": true})", "nothing to fix");
        row(R"("do": {"sweep": "float16", "seeds": 2, "vary": "speed=1"})", "not a setting");
        row(R"("do": {"train": "float16"}, "set": "training.batch_size=0")", "training.batch_size=0");
        row(R"("result": "Done")", "steps.1.result has no use");
        row(R"("ask": {"question": "?", "choices": ["a"], "answer": "b"})", "one of the choices");
        QTest::newRow("empty") << "" << "it has no steps";
        QTest::newRow("many") << QString(R"({"title": "A"},)").repeated(100) + R"({"title": "A"})"
                              << "the limit is 100";
    }
    void aMistakeIsRefusedWithItsKey() {
        QFETCH(QString, steps);
        QFETCH(QString, words);
        const Path path = writeLesson(steps.toStdString(), R"("project": "example:saw-tooth", )");
        const QString why = QString::fromStdString(whyRefused([&] { openLesson(path); }).value_or("It opened."));
        VERIFY_CONTAINS(why, "mine.lesson");
        VERIFY_CONTAINS(why, words);
    }

    void thePageStandsAloneAndItsTextStaysText() {
        saveProject(smallProject(folder_.path()), folder_ / "small.mantissa");
        writeLesson(R"({"title": "<i>A", "text": "<script>", "do": {"train": "bf16"}, "result": "<u>{bf16.steps} steps",
                    "ask": {"question": "<q>", "choices": ["<a>", "b"], "answer": "<a>"}})",
                    R"("project": "small.mantissa", )");
        ProgramRun run(folder_, {"lesson", "mine.lesson", "--out", "page.html"});
        QVERIFY2(run.finish() == 0, qPrintable(run.errors));
        const QString page = QString::fromStdString(contentsOf(folder_ / "page.html"));
        for (const char* part : {"&lt;b&gt;Mine", "&lt;u&gt;30 steps", "&lt;a&gt;  ✓ the answer", "<svg"})
            VERIFY_CONTAINS(page, part);
        for (const char* part : {"<b>Mine", "<i>A", "<script", "<q>", "<a>", "<link", "src='http"})
            QVERIFY2(!page.contains(part), part);
    }
};

REGISTER_TEST_CLASS(LessonsTest)
#include "lessons_test.moc"
