// The table of file formats, and what derives from it.

#include "engine/io/file_formats.h"

#include <QRegularExpression>

#include "engine/io/project/project_file.h"
#include "engine/io/zip_archive.h"
#include "tests/support/models.h"
#include "tests/support/suites.h"

using namespace mantissa;
using namespace mantissa::testing;

class FileFormatsTest : public QObject {
    Q_OBJECT

    TempDir folder_;

private Q_SLOTS:
    void everyRowIsComplete() {
        for (const FileFormat& format : fileFormatTable()) {
            QVERIFY(*format.name != '\0');
            QVERIFY2(!format.extensions.empty(), format.name);
            for (const std::string& extension : format.extensions) QCOMPARE(extensionOf("a" + extension), extension);
            if (format.signature != nullptr) QVERIFY2(QRegularExpression(format.signature).isValid(), format.name);
            if (format.isForeign) QVERIFY2(!format.reader.read && !format.writer.write, format.name);
            if (format.writer.write) QVERIFY2(format.label && (format.signature || format.recognises), format.name);
        }
    }

    void everyKindHasOneRow() {
        for (int kind = 0; kind <= static_cast<int>(FileKind::TensorBoardEvents); ++kind)
            QCOMPARE(std::ranges::count(fileFormatTable(), std::optional(FileKind{kind}), &FileFormat::kind), 1);
    }

    void noExtensionHasTwoOwners() {
        for (const FileFormat& format : fileFormatTable()) {
            for (const std::string& extension : format.extensions)
                QVERIFY2((formatByExtension("a" + extension) == &format) == format.ownsExtensions, format.name);
        }
    }

    void everyWrittenModelIsRecognisedReplacedAndReadBack() {
        const Project project = openModel(oracleCase("adam") / "model.keras");
        for (const FileFormat& format : fileFormatTable()) {
            if (!format.writer.write) continue;
            const Path path = folder_ / ("written" + format.extensions.front());
            QVERIFY2(writableModelFormatOf(path) == &format, format.name);
            for (int time = 0; time < 2; ++time) format.writer.write(project, OutputFile(path, format));
            QVERIFY2(formatByContent(path) == &format, format.name);
            QCOMPARE(isModelFile(path), format.reader.read != nullptr);
            if (format.reader.read) QCOMPARE(openModel(path).graph.layers.size(), project.graph.layers.size());
        }
    }

    void everyForeignFormatIsRefusedByName() {
        for (const FileFormat& format : fileFormatTable()) {
            if (!format.isForeign) continue;
            const Path path = folder_.write("other" + format.extensions.front(), "some bytes");
            VERIFY_CONTAINS(refusalOf([&] { openModel(path); }), format.name);
        }
    }

    void contentCountsBeforeTheName() {
        saveZip(folder_ / "torch.csv", {{"model/data.pkl", "bytes"}});
        QCOMPARE(describeFile(folder_ / "torch.csv"),
                 std::string("a PyTorch pickle (from torch.save, not torch.export.save)"));
        QVERIFY(isModelFile(folder_.write("keras.zip", contentsOf(oracleCase("adam") / "model.keras"))));
        for (const char* const log : {"run,variant,step,loss,event\n", R"({"run": 1, "variant": "a"})"})
            QCOMPARE(describeFile(folder_.write("log.txt", log)), std::string("a run's log"));
        QCOMPARE(describeFile(folder_.write("own.CSV", "a,b\n")), std::string("a table"));
    }

    void dialogsListTheFormats() {
        QVERIFY(labelsOf(readableModelFormats()).starts_with("Projects, Keras models"));
        QVERIFY(globsOf(readableModelFormats()).starts_with("*.mantissa *.keras *.h5 *.hdf5"));
        QVERIFY(nameFiltersOf(exportFormats()).starts_with("Keras models (*.keras)"));
        QCOMPARE(nameFiltersOf({FileKind::PredictionTable, FileKind::ComputedArrays}),
                 std::string("Table (*.csv *.tsv);;Arrays (*.npz)"));
        QCOMPARE(nameFiltersOf({FileKind::PreviewImage}), std::string("Pictures (*.png *.jpg *.jpeg *.bmp *.gif)"));
    }
};

REGISTER_TEST_CLASS(FileFormatsTest)
#include "file_formats_test.moc"
