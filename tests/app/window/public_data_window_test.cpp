// From public data sets to trained models, in the window. The data is optional: without it, these tests are skipped.

#include "tests/support/suites.h"
#include "tests/support/window/window_driver.h"

using namespace mantissa;
using namespace mantissa::testing;

class PublicDataWindowTest : public WindowDriver {
    Q_OBJECT

    void newFromData(const Path& path) {
        click("startPage");
        answerWithFile(path);
        chooseFromButton("newFromData",
                         std::filesystem::is_directory(path) ? "A Folder of Images…" : "A Table, Text or Arrays…");
        QTRY_COMPARE(project().data.path, path);
        awaitData();
    }

    /// Over the second half of the epochs. On a few dozen photos, one epoch's accuracy is largely chance.
    double meanLateScore() {
        const std::span late = std::span(runs().at(0).validations).subspan(runs().at(0).validations.size() / 2);
        double sum = 0;
        for (const ValidationRecord& validation : late) sum += headlineMetric(validation).value;
        return sum / static_cast<double>(late.size());
    }

private Q_SLOTS:
    void realDataTrainsFromNewFromData_data() {
        QTest::addColumn<QString>("source");
        QTest::addColumn<QString>("target");
        // Well above what guessing the commonest class gives: 0.43, 0.45, 0.44 and 0.1.
        QTest::addColumn<double>("accuracy");
        QTest::newRow("red wine") << "tables/winequality-red.csv" << "quality" << 0.52;
        QTest::newRow("white wine") << "tables/winequality-white.csv" << "quality" << 0.52;
        QTest::newRow("penguins") << "tables/penguins.csv" << "species" << 0.95;
        QTest::newRow("photos") << "photos" << "" << 0.2;
        QTest::newRow("housing") << "tables/housing.csv" << "median_house_value" << 0.0;
    }

    void realDataTrainsFromNewFromData() {
        QFETCH(QString, source);
        QFETCH(QString, target);
        QFETCH(double, accuracy);
        const Path path = sampleData() / source.toStdString();
        if (!std::filesystem::exists(path)) QSKIP("the sample data is not here: see MANTISSA_SAMPLE_DATA");
        newFromData(path);
        if (!target.isEmpty()) choose("target", target);
        awaitData();
        if (accuracy == 0) {
            VERIFY_CONTAINS(problemListText(), "reach 500,001, which exceeds the range of float16: it ends at 65,504");
        }
        runToTheEnd();
        QCOMPARE(runs().at(0).totals.status, RunStatus::Finished);
        // A regression's loss is the fraction of the variance that is not explained.
        QVERIFY(accuracy == 0 ? lastValidationScore() < 0.35
                              : (source == "photos" ? meanLateScore() : lastValidationScore()) > accuracy);
        click("predictPage");
        QVERIFY(find(accuracy == 0 ? "scatter" : "confusion")->isVisible());
    }
};

REGISTER_TEST_CLASS(PublicDataWindowTest)
#include "public_data_window_test.moc"
