// The augmentation preview on the Data page.

#include "tests/support/suites.h"
#include "tests/support/window/window_driver.h"
#include "widgets/common/qt_strings.h"
#include "widgets/settings/field_text.h"

using namespace mantissa;
using namespace mantissa::testing;

class PreviewWindowTest : public WindowDriver {
    Q_OBJECT

    const PreviewGrid& grid() { return find<PreviewCanvas>()->grid(); }
    const PreviewStage& stage(size_t index) { return *grid().preview()->stages.at(index); }

    void awaitPreview() {
        const auto isUpToDate = [&] {
            if (!grid().preview()) return false;
            PreviewRequest wanted = find<PreviewPanel>()->request();
            wanted.samples = grid().preview()->request.samples;
            return wanted == grid().preview()->request &&
                   (find<PreviewPanel>()->isDragging() || grid().preview()->hasLevels());
        };
        QTRY_VERIFY_WITH_TIMEOUT(isUpToDate(), 30'000);
    }

    void openPipeline() {
        Project small = smallProject(folder_->path());
        small.graph = chain({kDynamicSize, kDynamicSize, 3}, {{"resize", "Resizing", {{"height", 48}, {"width", 48}}},
                                                              {"turn", "RandomRotation", {{"factor", 0.1}}},
                                                              {"rescale", "Rescaling", {{"scale", 0.5}}}});
        small.data = DataSpec::at("generated:shapes");
        window_->files().setProject(small, {});
        click("dataPage");
        showTab("Augmentation");
        awaitPreview();
    }

    void pointAt(QPoint position) {
        QMouseEvent move(QEvent::MouseMove, position, position, Qt::NoButton, {}, {});
        QApplication::sendEvent(find<PreviewCanvas>()->viewport(), &move);
    }

private Q_SLOTS:
    void itFollowsASliderAndTheProjectChangesOnceWhenThatIsLetGo() {
        openPipeline();
        const std::string drawn = stage(2).frames[0].drawDescription;
        auto* slider = find<QSlider>("turn.factor");
        const QPoint handle(slider->width() / 10 + 5, slider->height() / 2), far(slider->width() / 2, handle.y());
        QTest::mousePress(slider, Qt::LeftButton, {}, handle);
        for (const QPoint position : {(handle + far) / 2, far}) {
            QMouseEvent move(QEvent::MouseMove, position, position, Qt::NoButton, Qt::LeftButton, {});
            QApplication::sendEvent(slider, &move);
        }
        awaitPreview();
        QVERIFY(stage(2).frames[0].drawDescription != drawn);
        QCOMPARE(project().graph.findLayer("turn")->config.at("factor"), 0.1);

        QTest::mouseRelease(slider, Qt::LeftButton, {}, far);
        VERIFY_NEAR(project().graph.findLayer("turn")->config.at("factor").number(), 0.5, 0.03);
        press(Qt::Key_Z);
        awaitPreview();
        QVERIFY(stage(2).frames[0].drawDescription == drawn && slider->value() == 20 &&
                !window_->document().isModified());
    }

    void theDrawsChangeOnlyWhenThatIsAskedFor() {
        openPipeline();
        const std::string first = stage(2).frames[0].drawDescription;
        const double psnr = stage(2).psnr();
        choose("previewVariant", "fp16");
        awaitPreview();
        QVERIFY(stage(2).frames[0].drawDescription == first && stage(2).psnr() > psnr + 15);
        click("previewNarrow");
        awaitPreview();
        QVERIFY(stage(2).frames[0].drawDescription == first && stage(2).psnr() < psnr + 15);

        click("previewRoll");
        awaitPreview();
        const std::string second = stage(2).frames[0].drawDescription;
        QVERIFY(second != first);
        find<QCheckBox>("previewPin")->click();
        QTRY_VERIFY(stage(2).frames[0].drawDescription != second);
    }

    void zoomIsLinkedAndTheCursorGivesBothValues() {
        openPipeline();
        auto* canvas = find<PreviewCanvas>();
        const QRect pane = canvas->rectOf({2, 1, Pane::UnderVariant});
        const QPoint position = pane.topLeft() + QPoint(pane.width() * 61 / 96, pane.height() * 41 / 96);
        pointAt(position);
        const PreviewFrame& frame = stage(2).frames[1];
        const size_t index = size_t{20 * 48 + 30} * 3;
        const QString readout = label("previewReadout");
        VERIFY_CONTAINS(readout, "turn at x 30, y 20");
        VERIFY_CONTAINS(readout, "float32:  " + describeFloat(frame.reference->values[index]) + ", ");
        VERIFY_CONTAINS(readout, "bfloat16:  " + describeFloat(frame.variant->values[index]) + ", ");

        QTest::mouseDClick(canvas->viewport(), Qt::LeftButton, {}, position);
        QCOMPARE(grid().imageZoom().zoom, 4.0);
        pointAt(position + QPoint(1, 0));
        QCOMPARE(label("previewReadout"), readout);
        const QPoint beside = position - pane.topLeft() + canvas->rectOf({2, 1, Pane::Reference}).topLeft();
        pointAt({});
        QCOMPARE(qGreen(canvas->viewport()->grab().toImage().pixel(beside)),
                 qRound(frame.reference->values[index + 1]));

        pointAt(position);
        QTest::keyClick(canvas, Qt::Key_Left);
        VERIFY_CONTAINS(label("previewReadout"), "turn at x 29, y 20");
        QTest::keyClick(canvas, Qt::Key_0);
        QCOMPARE(grid().imageZoom(), ImageZoom{});
        find<QCheckBox>("previewLarge")->click();
        QCOMPARE(canvas->rectOf({2, 1, Pane::UnderVariant}).size(), QSize(224, 224));
    }

    void itIsStillThereWhenTheSameProjectIsOpenedAgain() {
        openPipeline();
        window_->files().setProject(Project(project()), {});
        click("dataPage");
        awaitPreview();
    }

    void aDroppedImageIsShownAndLeavesTheProjectAlone() {
        openPipeline();
        QImage image(30, 20, QImage::Format_RGB32);
        image.fill(qRgb(10, 20, 30));
        image.save((*folder_ / "plain.png").c_str());
        click("modelPage");
        drop(*folder_ / "plain.png");
        QTRY_VERIFY(grid().preview() && stage(0).frames[0].reference->width == 30);
        QVERIFY(stage(1).frames[0].reference->values[2] == 30 && project().data.source() == "generated:shapes");

        drop(folder_->write("broken.jpg", "no picture"));
        QTRY_VERIFY(find<ProblemBar>("previewProblem")->message().contains("broken.jpg: it is not an image"));
        choose("previewSource", "Test chart");
        awaitPreview();
        QVERIFY(stage(0).frames[0].reference->width == 384 && find<ProblemBar>("previewProblem")->message().isEmpty());

        answerWithFile(*folder_ / "sheet.png");
        click("previewSave");
        QTRY_VERIFY(QImage((*folder_ / "sheet.png").c_str()).width() > 1000);
    }

    void aLayerIsAddedBeforeTheRescalingAndAWrongOneIsNamed() {
        openPipeline();
        chooseFromButton("previewAdd", "RandomBrightness");
        awaitPreview();
        QCOMPARE(stage(3).className, "RandomBrightness");
        QVERIFY(find<QSlider>(qs(stage(3).node) + ".factor")->isVisible());

        Q_EMIT window_->editor().editRequested(
            {"", [](Project& edited) { edited.graph.findLayer("turn")->config["factor"] = 3; }});
        QTRY_VERIFY(find<ProblemBar>("previewProblem")->message().contains("factor is 3"));
        press(Qt::Key_Z);
        awaitPreview();

        Q_EMIT window_->editor().editRequested(
            {"", [](Project& edited) { edited.graph = chain({4}, {{"out", "Identity"}}); }});
        VERIFY_CONTAINS(label("previewMessage"), "takes no pictures");
    }

    void rangesAndMarginsAreTypedAsTheyAreShown() {
        const Field margins{"padding", FieldKind::NumberArray, 1};
        const Value uneven = Value::List{Value::List{0, 1}, Value::List{2, 3}};
        QCOMPARE(fieldText(uneven), "(0, 1), (2, 3)");
        for (const char* typed : {"(0, 1), (2, 3)", "[[0 1] [2 3]]"}) QCOMPARE(fieldValue(margins, typed), uneven);
        QCOMPARE(fieldValue({"factor", FieldKind::Interval, 0}, "-0.1, 0.2"), Value(Value::List{-0.1, 0.2}));
        for (const char* typed : {"(0, 1", "0, 1)", "((((((((((1"})
            VERIFY_CONTAINS(refusalOf([&] { fieldValue(margins, typed); }), "bracket");
    }
};

REGISTER_TEST_CLASS(PreviewWindowTest)
#include "preview_window_test.moc"
