// Opening and exporting Keras models in the window, and copying a variant as code.

#include <QApplication>
#include <QClipboard>

#include "engine/io/array_files.h"
#include "engine/io/keras/export/python_snippet.h"
#include "tests/support/keras_files.h"
#include "tests/support/program.h"
#include "tests/support/suites.h"
#include "tests/support/window/window_driver.h"
#include "widgets/common/qt_strings.h"

using namespace mantissa;
using namespace mantissa::testing;

class KerasWindowTest : public WindowDriver {
    Q_OBJECT

private Q_SLOTS:
    void aModelWithUnsupportedLayersOpensAndTheyCanBeReplaced_data() {
        QTest::addColumn<std::string>("model");
        for (const char* model : {"3.16/unsupported.keras", "2.13/unsupported.h5"})
            QTest::newRow(model) << std::string(model);
    }

    void aModelWithUnsupportedLayersOpensAndTheyCanBeReplaced() {
        QFETCH(const std::string, model);
        open(kerasFixture(model));
        QTRY_VERIFY(problemListText().contains("'Lambda'") && problemListText().contains("'Doubler'"));
        QVERIFY(window_->document().path().empty());
        window_->editor().select({"code"});
        choose("replace_with", "Identity");
        window_->editor().select({"block/own"});
        trigger("delete");
        QTRY_VERIFY(!problemListText().contains("no layer class"));
        QCOMPARE(project().variants[0].policies.of("head").name(), "float64");

        const Path exported = *folder_ / "exported.keras";
        answerWithFile(exported);
        trigger("exportKeras");
        QTRY_VERIFY(std::filesystem::exists(exported));
        ProgramRun run(*folder_, {"predict", exported.c_str(), "--data",
                                  kerasFixture(model).replace_extension(".data.npz").c_str(), "--out", "y.npz"});
        QCOMPARE(run.finish(), 0);
        const Array found = loadNpz(*folder_ / "y.npz").at(0).array,
                    wanted = loadNpz(kerasFixture(model).replace_extension(".expected.npz")).at(0).array;
        QCOMPARE(found.shape, wanted.shape);
        for (int64_t i = 0; i < wanted.size(); ++i) VERIFY_NEAR(found.at(i), wanted.at(i), 1e-5);
    }

    void aVariantIsCopiedAsCode() {
        openSmallProject();
        choose("shownVariant", "fp16");
        trigger("copyKeras");
        VERIFY_CONTAINS(QGuiApplication::clipboard()->text(), R"(set_global_policy("mixed_float16"))");
        VERIFY_CONTAINS(QGuiApplication::clipboard()->text(), "LossScaleOptimizer");
        trigger("copyPyTorch");
        QCOMPARE(QGuiApplication::clipboard()->text(),
                 qs(variantCode(project(), project().variant("fp16"), CodeTarget::PyTorch)));

        ProgramRun run(*folder_, {"check", "small.mantissa", "--code", "pytorch", "--policy", "mxfp4", "--layer-policy",
                                  "head=float32"});
        QCOMPARE(run.finish(), 0);
        for (const char* part : {"# PyTorch has no equivalent of mxfp4", "set_policy(model, autocast=torch.bfloat16)",
                                 R"(get_submodule("head"), arguments=torch.float32, autocast=False))"})
            VERIFY_CONTAINS(run.output, part);
        ProgramRun wrong(*folder_, {"check", "small.mantissa", "--code", "jax"});
        QCOMPARE(wrong.finish(), 2);
        VERIFY_CONTAINS(wrong.errors, "--code: unsupported framework 'jax'");
    }
};

REGISTER_TEST_CLASS(KerasWindowTest)
#include "keras_window_test.moc"
