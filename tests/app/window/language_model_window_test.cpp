// Making a project from a Hugging Face model in the window, and decoding with it.

#include <QProgressBar>

#include "engine/io/project/project_file.h"
#include "tests/support/language_models.h"
#include "tests/support/suites.h"
#include "tests/support/window/window_driver.h"

using namespace mantissa;
using namespace mantissa::testing;

class LanguageModelWindowTest : public WindowDriver {
    Q_OBJECT

    QString written() { return find<QTextEdit>("answers")->toPlainText(); }

    void openToDecode(const std::string& name, const std::function<void(Project&)>& vary = {}) {
        const Path path = copyLanguageModel(name, folder_->path());
        Project varied = openModel(path);
        if (vary) vary(varied);
        saveProject(varied, path);
        open(path);
        QTRY_COMPARE(project().title, name);
        QTRY_VERIFY(find("decodePage")->isVisible());
        click("decodePage");
        QTRY_VERIFY(!label("weightsOrigin").isEmpty());
    }

    /// Puts a shell script in the place of the Python exporter, and fills in the dialog.
    void startExport(const std::string& script) {
        const Path python = folder_->write("python", "#!/bin/sh\n[ \"$1\" = -c ] && exit\ncd \"${0%/*}\"\n" + script);
        std::filesystem::permissions(python, std::filesystem::perms::owner_all);
        qputenv("MANTISSA_PYTHON", python.c_str());
        trigger("newFromHub");
        for (const auto& [field, text] :
             {std::pair{"hubModel", Path("some/gpt2")}, {"hubText", *folder_ / "text.txt"}}) {
            find<QLineEdit>(field)->selectAll();
            QTest::keyClicks(find(field), text.c_str());
        }
        click("hubCreate");
    }

private Q_SLOTS:
    void aTextIsContinuedByTokens() {
        openToDecode("gpt2", [](Project& varied) { varied.variants.push_back({"coarse", {Policy::parse("e3m1")}}); });
        QTRY_VERIFY(find<QLineEdit>("prompt")->text().startsWith("the cat sat"));
        type("prompt", "the cat");
        QTRY_COMPARE(written().count("the cat sat on the mat and the dog sat on the log"), 2);
        QTRY_VERIFY(written().count("The same as the twin.") == 1 && written().contains("At token 6"));
        QCOMPARE(find<QComboBox>("tracedLayer")->currentText(), "logits");
        QCOMPARE(find<QSlider>("decodeStep")->value(), 5);

        QTest::keyClick(find("decodeStep"), Qt::Key_Home);
        QVERIFY(find("candidates")->accessibleDescription().startsWith("␣sat under mixed_bfloat16: 0.9"));
        auto* const view = find<QTextEdit>("answers");
        QTextCursor inSecondToken(view->document());
        inSecondToken.setPosition(static_cast<int>(written().indexOf(" on")) + 1);
        QTest::mouseClick(view->viewport(), Qt::LeftButton, {}, view->cursorRect(inSecondToken).center());
        QCOMPARE(find<QSlider>("decodeStep")->value(), 1);

        type("continuation", "2");
        QTRY_COMPARE(find<QSlider>("decodeStep")->maximum(), 1);
        type("prompt", QString(30, '#'));
        QTRY_VERIFY(find<ProblemBar>("decodeProblem")->message().contains("30 tokens, but the model takes at most 24"));
    }

    void aNewerRequestCancelsALongOne() {
        openToDecode("t5", [](Project& varied) {
            if (varied.tokenizer) varied.tokenizer->eosIds.clear();
        });
        type("continuation", "10000");
        QTRY_VERIFY(written().contains("le garçon"));  // Tokens appear as they are written.
        QVERIFY(find<QSlider>("decodeStep")->maximum() < 9999);
        type("prompt", "the dog sat");
        QTRY_VERIFY(written().contains("une crème brûlée"));
    }

    void aRunsWeightsDecodeAndAreSavedWithTheTokenizer() {
        openToDecode("t5");
        runToTheEnd();
        click("decodePage");
        QTRY_VERIFY(label("weightsOrigin").contains("from step 1 of the last run"));
        QTRY_COMPARE(written().count("le garçon"), 2);
        chooseFromButton("keepWeights", "mixed_bfloat16");
        answerWithFile(*folder_ / "kept.mantissa");
        press(Qt::Key_S, Qt::ControlModifier | Qt::ShiftModifier);
        QTRY_VERIFY(!window_->isWindowModified());
        QCOMPARE(openModel(*folder_ / "kept.mantissa").tokenizer.value_or(TokenizerSpec{}).path,
                 *folder_ / "kept.tokenizer.json");
        QCOMPARE(contentsOf(*folder_ / "kept.tokenizer.json"), contentsOf(*folder_ / "t5.tokenizer.json"));
    }

    void aMaskedModelSaysWhyItCannotDecode() {
        openToDecode("gpt2", [](Project& varied) {
            if (varied.tokenizer) varied.tokenizer->generates = false;
        });
        QTRY_VERIFY(written().contains("masked language model"));
    }

    void theExportShowsItsErrorOrIsCancelledOrOpensItsProject() {
        startExport(R"(echo '{"error": "<b>text.txt: it has no text."}'; exit 2)");
        QTRY_VERIFY(find<ProblemBar>("hubProblem")->message().contains("<b>text.txt: it has no text."));

        startExport(R"(trap 'touch stopped; exit 1' TERM; echo '{"progress": 0.5, "message": "Loading"}'
                       while :; do sleep 0.1; done)");
        QTRY_COMPARE(label("hubStage"), "Loading…");
        QCOMPARE(find<QProgressBar>("hubProgress")->value(), 50);
        QTest::keyClick(find("hubDialog"), Qt::Key_Escape);
        QTRY_VERIFY(std::filesystem::exists(*folder_ / "stopped"));

        copyLanguageModel("gpt2", *folder_ / "made");
        startExport(R"(echo "$@" > arguments; mv made/* .; echo '{"project": "gpt2.mantissa", "notes": []}')");
        QTRY_COMPARE(project().title, "gpt2");
        QVERIFY(!find("hubDialog")->isVisible());
        VERIFY_CONTAINS(QString::fromStdString(contentsOf(*folder_ / "arguments")), "--window=64 --json -- some/gpt2");
        qunsetenv("MANTISSA_PYTHON");
    }
};

REGISTER_TEST_CLASS(LanguageModelWindowTest)
#include "language_model_window_test.moc"
