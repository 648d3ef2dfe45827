// Tests the path from a user's own data to a trained model, in the window.

#include "tests/support/suites.h"
#include "tests/support/window/window_driver.h"

using namespace mantissa;
using namespace mantissa::testing;

class DataWindowTest : public WindowDriver {
    Q_OBJECT

    /// Writes a table in which the kind depends on the width, and the price on the length.
    Path writeTable() {
        std::string table = "Measured in May;;;\r\n\r\nlength;width;price;kind\r\n";
        for (int row = 0; row < 200; ++row)
            table += fmt::format("{},5;{};{};{}\r\n", row % 17, row % 7, 100'000 + 9000 * (row % 17),
                                 row % 7 < 3 ? "narrow" : "wide");
        return folder_->write("things.csv", table);
    }

private Q_SLOTS:
    void aDroppedTableBecomesAModelThatFollowsItsColumns() {
        drop(writeTable());
        awaitData();
        QCOMPARE(project().title, "things");
        VERIFY_CONTAINS(label("dataSummary"), "160 rows of 3 values to train on · 40 to validate on");
        VERIFY_CONTAINS(label("dataSummary"), "2 classes: narrow, wide");
        QCOMPARE(cell("cells", 1, 0), "1,5");

        clickCell("columns", 2, ColumnsModel::Name);
        awaitData();
        QCOMPARE(project().data.features, (std::vector<std::string>{"length", "width"}));
        VERIFY_CONTAINS(label("dataFit"), "It fits");
        runToTheEnd();
        QCOMPARE(lastValidationScore(), 1.0);

        click("dataPage");
        choose("target", "price");
        awaitData();
        VERIFY_CONTAINS(label("dataSummary"), "regression on targets from 100,000 to 244,000");
        VERIFY_CONTAINS(problemListText(), "exceeds the range of float16");
        press(Qt::Key_Z);
        awaitData();
        QVERIFY(project().data.target == "kind" && project().graph.outputs.at(0).name == "logits");
    }

    void theTargetMayBeTheInputItself() {
        drop(*folder_ / "data.npz");
        awaitData();
        choose("task", "Give back the input");
        awaitData();
        runToTheEnd();
        QVERIFY(runs().at(0).steps.back().loss < 0.3 * runs()[0].steps.front().loss);
    }

    void aModelOfTheUsersOwnIsKeptAndThenFittedToOtherData() {
        drop(writeTable());
        awaitData();
        click("modelPage");
        press(Qt::Key_A, {});
        type("searchLayers", "Identity");
        const Graph own = project().graph;
        click("dataPage");
        chooseFromButton("chooseData", "Spirals");
        awaitData();
        QVERIFY(project().graph == own && !label("dataFit").contains("It fits"));
        click("modelPage");
        click("fix:Fit the model to the data");
        awaitData();
        QVERIFY2(!problemListText().contains("error"), qPrintable(problemListText()));
        QCOMPARE(project().graph.nodes.size(), own.nodes.size());
    }

    void aNewProjectShowsItsRowsThoughThePreviewWasLastOpen() {
        click("dataPage");
        showTab("Augmentation");
        click("startPage");
        drop(writeTable());
        awaitData();
        QVERIFY(find("target")->isVisible());
    }

    void aModelThatAwaitsDataShowsItsRowsThoughThePreviewWasLastOpen() {
        Project bare = project();
        bare.data = {};
        window_->files().setProject(bare, {});
        click("dataPage");
        showTab("Augmentation");
        click("modelPage");
        drop(writeTable());
        awaitData();
        QVERIFY(project().graph == bare.graph && find("target")->isVisible());
    }

    void theValidationPlotIsNamedForWhatItShows() {
        drop(writeTable());
        awaitData();
        runToTheEnd();
        QCOMPARE(find<StepPlot>("validation")->valueTitle(), "Accuracy");
        click("dataPage");
        choose("target", "price");
        awaitData();
        type("validationSplit", "0");
        awaitData();
        runToTheEnd();
        QVERIFY(runs().at(0).validations.empty());
        QCOMPARE(find<StepPlot>("validation")->valueTitle(), "Result");
    }

    void anEditedModelIsToldWhenItsScaleNoLongerSuitsTheTarget() {
        drop(writeTable());
        awaitData();
        choose("target", "price");
        awaitData();
        click("modelPage");
        window_->editor().select({"dense_1"});
        type("units", "9");
        for (const char* target : {"length", "price", "kind"}) {
            click("dataPage");
            choose("target", target);
            awaitData();
            click("modelPage");
            click("fix:Fit the model to the data");
            awaitData();
            QVERIFY2(!problemListText().contains("error") && !problemListText().contains("far from"),
                     qPrintable(problemListText()));
        }
        QVERIFY(project().graph.findLayer("prediction") == nullptr && project().training.losses.at(0).weight == 1);
    }

    void trainedWeightsOutlastAnotherSplit() {
        drop(writeTable());
        awaitData();
        Project trained = project();
        trained.weights = std::make_shared<const Weights>(initialWeights(lower(trained.graph, {}).variables, {}, 1));
        window_->files().setProject(trained, {});
        awaitData();
        click("dataPage");
        type("validationSplit", "25");
        awaitData();
        QVERIFY(project().data.validationSplit == 0.25 && project().weights == trained.weights);
    }

    void anErrorIsShownAndTheCorrectedFileIsReadAgain() {
        drop(folder_->write("slip.csv", "a,b\n1,x\n2,y\n3,x,4\n4,y\n"));
        awaitData();
        VERIFY_CONTAINS(find<ProblemBar>("dataProblem")->message(), "line 4 has 3 cells");
        folder_->write("slip.csv", "a,b\n1,x\n2,y\n3,x\n4,y\n5,x\n");
        click("readAgain");
        awaitData();
        QVERIFY(find("dataProblem")->isHidden() && !project().graph.nodes.empty());
    }
};

REGISTER_TEST_CLASS(DataWindowTest)
#include "data_window_test.moc"
