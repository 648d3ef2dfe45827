#include <QDialogButtonBox>

#include "tests/support/suites.h"
#include "tests/support/window/window_driver.h"
#include "widgets/model/policy_dialog.h"

using namespace mantissa;
using namespace mantissa::testing;

class RecipeWindowTest : public WindowDriver {
    Q_OBJECT

private Q_SLOTS:
    void aRecipeIsEditedWithoutItsSyntax() {
        openSmallProject();
        click("modelPolicy");
        chooseInMenu("Custom…");
        auto* dialog = find<PolicyDialog>();
        showTab("FP8 and FP4 Recipe");
        QVERIFY(!find("all.block")->isEnabled());
        choose("recipe", find<QComboBox>("recipe")->itemText(1 + static_cast<int>(RecipeName::Nvfp4)));
        QCOMPARE(find<QComboBox>("fprop.weight.block")->currentText(), "16x16");
        QCOMPARE(find<QComboBox>("all.block")->currentText(), "");

        choose("all.scale-rounding", "ocp");
        VERIFY_CONTAINS(dialog->findChild<ProblemBar*>()->message(), "for powers of two");
        choose("all.scale", "e8m0");
        choose("all.block", "32");
        choose("wgrad.input.element", "none");
        QVERIFY(!find("wgrad.input.block")->isEnabled());
        click("attention");
        click(dialog->findChild<QDialogButtonBox*>()->button(QDialogButtonBox::Ok));
        QCOMPARE(project().variants[0].policies.global.name(),
                 "nvfp4+wgrad.input.element:none+block:32+scale:e8m0+scale-rounding:ocp+attention");
    }

    void theNumbersPageShowsABlockAndItsScale() {
        click("numbersPage");
        showTab("A Block and Its Scale");
        choose("blockRecipe", "mxfp8");
        type("blockNumbers", "0.99, 0.5");
        VERIFY_CONTAINS(label("blockSummary"), "The scale is 2^-8");
        QCOMPARE(cell("blockValues", 0, 2) + ' ' + cell("blockValues", 0, 3), "256 1");
        choose("blockRecipe", "mxfp8+scale-rounding:ocp");
        VERIFY_CONTAINS(label("blockSummary"), "1 saturated");
        QCOMPARE(cell("blockValues", 0, 3), "0.875");
        type("blockNumbers", "1 two");
        VERIFY_CONTAINS(label("blockSummary"), "'two'");
    }

    void aBfloat16RunRanksItsLayersUnderARecipe() {
        openSmallProject();
        runToTheEnd();
        click("rankRecipes");
        choose("rankedRecipe", "nvfp4");
        const std::vector<RankedLayer> ranked =
            rankUnderRecipe(*runs().at(0).probeOfRecipe("nvfp4", kMaxCount), "nvfp4");
        QCOMPARE(cell("recipeRanking", 0, 0).toStdString(), ranked.at(0).layer->layer);
    }

    void aPointOfTheCurveBecomesAVariant() {
        openSmallProject();
        click("advisePage");
        choose("advisedPolicy", "mxfp4");
        find<QSpinBox>("advisedShare")->setValue(50);
        click("advise");
        QTRY_VERIFY_WITH_TIMEOUT(find("tradeOff")->isVisible(), 60'000);
        QTest::mouseClick(find("tradeOff"), Qt::LeftButton, {}, {1, 20});
        VERIFY_CONTAINS(label("advice"), "not the advised plan. It keeps 0%");
        click("keepAdvice");
        QVERIFY(lower(project().graph, project().variants.back().policies).quantizedLayers.empty());
    }
};

REGISTER_TEST_CLASS(RecipeWindowTest)
#include "recipe_window_test.moc"
