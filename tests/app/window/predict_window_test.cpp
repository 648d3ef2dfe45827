// The Predict page, on a user's own table and pictures.

#include <QTextDocumentFragment>

#include "tests/support/suites.h"
#include "tests/support/window/window_driver.h"
#include "widgets/predict/confusion_matrix.h"
#include "widgets/predict/prediction_scatter.h"

using namespace mantissa;
using namespace mantissa::testing;

class PredictWindowTest : public WindowDriver {
    Q_OBJECT

    /// The kind depends on the width, and the price is 100,000 and 9,000 for each unit of length.
    void openTable(const QString& target) {
        std::string table = "length,width,price,kind\n";
        for (int row = 0; row < 400; ++row)
            table += fmt::format("{},{},{},{}\n", row % 17, row % 7, 100'000 + 9000 * (row % 17),
                                 row % 7 < 3 ? "<b>narrow" : "wide");
        drop(folder_->write("things.csv", table));
        awaitData();
        if (target != "kind") choose("target", target);
        awaitData();
    }

    void trainAndPredict() {
        runToTheEnd();
        press(Qt::Key_5);
        QVERIFY(find<PredictPage>()->isVisible());
    }

    QString answers() { return QTextDocumentFragment::fromHtml(label("trialAnswers")).toPlainText().simplified(); }

    template <class Chart>
    std::string csvOf(const char* name) {
        return dynamic_cast<const Chart&>(*find(name)).csv();
    }

private Q_SLOTS:
    void aClassifierHasAConfusionMatrixAndARowToTry() {
        openTable("kind");
        trainAndPredict();
        QCOMPARE(label("predictionScore"), "100.0% right. Float32: 100.0%.");
        const std::vector<float>& targets = runs()[0].predictions.targets;
        const auto wide = std::ranges::count(targets, 1.0F);
        QCOMPARE(
            csvOf<ConfusionMatrix>("confusion"),
            fmt::format(
                "actual,predicted,count\n<b>narrow,<b>narrow,{}\n<b>narrow,wide,0\nwide,<b>narrow,0\nwide,wide,{}\n",
                std::ssize(targets) - wide, wide));
        QTRY_VERIFY(answers().contains(": <b>narrow"));
        type("cell:width", "6");
        QTRY_VERIFY(answers().contains(": wide"));
        type("cell:width", "broad");
        QTRY_VERIFY2(answers().contains("'broad'"), qPrintable(answers()));
        find("triedRow")->setFocus();
        press(Qt::Key_Up, {});
        QCOMPARE(find<QLineEdit>("cell:width")->text(), "1");
    }

    void aRegressionIsShownInItsTargetsOwnUnits() {
        openTable("price");
        trainAndPredict();
        const QRegularExpression score(R"(^Off by ([\d,.]+) on average\. Float32: [\d,.]+\.$)");
        const double error = score.match(label("predictionScore")).captured(1).remove(',').toDouble();
        double sum = 0;
        const QStringList points =
            QString::fromStdString(csvOf<PredictionScatter>("scatter")).trimmed().split('\n').mid(1);
        for (const QString& point : points) {
            const double actual = point.section(',', 0, 0).toDouble();
            QVERIFY(std::abs(std::remainder(actual - 100'000, 9000)) < 1);
            sum += std::abs(point.section(',', 1).toDouble() - actual);
        }
        QVERIFY2(points.size() == 80 && error > 0, qPrintable(label("predictionScore")));
        VERIFY_NEAR(error / (sum / 80), 1, 1e-3);

        VERIFY_CONTAINS(label("trialCaption"), "Its actual price is 100,000.");
        type("cell:length", "10");
        const auto answer = [this] { return answers().section(": ", 1).section(' ', 0, 0); };
        QTRY_VERIFY2(std::abs(answer().remove(',').toDouble() - 190'000) < 9000, qPrintable(answers()));
        QCOMPARE(answer().indexOf(','), 3);
    }

    void aPictureIsTriedUnderEachVariant() {
        const auto save = [](const Path& path, QColor color) {
            std::filesystem::create_directories(path.parent_path());
            QImage image(16, 16, QImage::Format_RGB32);
            image.fill(color);
            QVERIFY(image.save(path.c_str()));
        };
        for (int i = 0; i < 20; ++i) {
            save(*folder_ / "paints" / "red" / fmt::format("{}.png", i), {200 + i, 2 * i, 30});
            save(*folder_ / "paints" / "blue" / fmt::format("{}.png", i), {30, 2 * i, 200 + i});
        }
        drop(*folder_ / "paints");
        awaitData();
        window_->document().edit({"", [](Project& edited) { edited.training.steps = 60; }});
        click("variant:" + QString::fromStdString(project().variants.at(1).name));
        trainAndPredict();
        for (const char* paint : {"red", "blue"}) {
            save(*folder_ / "new.png", paint);
            answerWithFile(*folder_ / "new.png");
            click("choosePicture");
            QTRY_VERIFY2(label("trialCaption") == "new.png" && answers().count(QString(": ") + paint) == 2 &&
                             !answers().contains("twin"),
                         qPrintable(answers()));
        }
    }

    void onlyThePageThatSuitsTheProjectIsOffered() {
        click("startPage");
        QVERIFY(find("predictPage")->isVisible() && !find("decodePage")->isVisible());
        click("example:Rewriting dates");
        QTRY_VERIFY(find("decodePage")->isVisible() && !find("predictPage")->isVisible());
        press(Qt::Key_5);
        QVERIFY(find<DecodePage>()->isVisible());
    }
};

REGISTER_TEST_CLASS(PredictWindowTest)
#include "predict_window_test.moc"
