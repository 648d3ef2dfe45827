// Folders of images.

#include <QBuffer>
#include <QImage>

#include "engine/data/images/image_source.h"
#include "tests/support/models.h"
#include "tests/support/suites.h"

using namespace mantissa;
using namespace mantissa::testing;
using namespace std::string_literals;

class ImagesTest : public QObject {
    Q_OBJECT

    std::unique_ptr<TempDir> folder_;

    static QImage filled(QSize size, const QColor& color, QImage::Format format = QImage::Format_ARGB32) {
        QImage image(size, QImage::Format_RGBA64);
        image.fill(color);
        return image.convertToFormat(format);
    }

    static std::string encoded(const QImage& image, const char* format) {
        QBuffer buffer;
        image.save(&buffer, format, 100);
        return buffer.data().toStdString();
    }

    Path write(const std::string& name, const std::string& bytes) {
        std::filesystem::create_directories((*folder_ / name).parent_path());
        return folder_->write(name, bytes);
    }

    std::vector<double> pixelOf(const QImage& image, int64_t channels) {
        return valuesOf(readImage(write("image.png", encoded(image, "png")), {1, 1, channels}));
    }

    /// Writes ten images in each of two classes. Each is filled with a grey level that equals its index.
    ImageFolder twoClasses() {
        for (int i = 0; i < 20; ++i)
            write(fmt::format("{}{}.png", i < 10 ? "cat/" : "dog/", i),
                  encoded(filled({4 + i, 30 - i}, QColor(i, i, i)), "png"));
        return listImages({folder_->path()});
    }

    static ImageSource sourceOf(const ImageFolder& images, size_t budget) {
        const auto collate = [](Array pixels, Array labels) {
            return Batch{pixels.rows(), {{"x", pixels}}, {{"y", labels}}};
        };
        return {images, {2, 2, 1}, collate, {.batchSize = 10, .shuffle = false}, budget};
    }

private Q_SLOTS:
    void init() { folder_ = std::make_unique<TempDir>(); }

    void everyKindOfPixelIsRead() {
        using Values = std::vector<double>;
        QCOMPARE(pixelOf(filled({5, 3}, QColor(10, 20, 30), QImage::Format_RGB888), 3), (Values{10, 20, 30}));
        QCOMPARE(pixelOf(filled({5, 3}, QColor(10, 20, 30))
                             .convertToFormat(QImage::Format_Indexed8, {qRgb(0, 0, 0), qRgb(10, 20, 30)}),
                         3),
                 (Values{10, 20, 30}));
        QCOMPARE(pixelOf(filled({2, 9}, QColor(77, 77, 77), QImage::Format_Grayscale8), 3), (Values{77, 77, 77}));
        QCOMPARE(pixelOf(filled({2, 2}, Qt::red), 1), Values{76});
        QCOMPARE(pixelOf(filled({2, 2}, QColor(0, 0, 0, 51)), 3), (Values{204, 204, 204}));
        QCOMPARE(pixelOf(filled({1, 1}, QColor(10, 20, 30, 51)), 4), (Values{10, 20, 30, 51}));
        QImage deep(1, 1, QImage::Format_Grayscale16);
        *reinterpret_cast<uint16_t*>(deep.bits()) = 1000;
        VERIFY_NEAR(pixelOf(deep, 1).at(0), 1000.0 / 257, 1e-5);
    }

    void aPhotoIsTurnedUpright() {
        QImage stored = filled({32, 16}, Qt::black, QImage::Format_RGB32);
        for (int pixel = 0; pixel < 16 * 16; ++pixel) stored.setPixel(pixel % 16, pixel / 16, 0xFFFFFF);
        std::string bytes = encoded(stored, "jpeg");
        // Orientation 6: its left edge is the top.
        bytes.insert(
            2, QByteArray::fromHex("ffe10022 457869660000 4d4d002a00000008 0001 011200030000000100060000 00000000")
                   .toStdString());
        const Path path = write("photo.jpg", bytes);
        QCOMPARE(readImageHeader(path).height, 32);
        const std::vector<double> halves = valuesOf(readImage(path, {2, 1, 1}));
        QVERIFY(halves[0] > 250 && halves[1] < 5);
    }

    void anUnreadableImageIsNamedAndLeftOut() {
        const std::string jpeg = encoded(filled({64, 64}, Qt::blue), "jpeg");
        write("cat/cut.jpg", jpeg.substr(0, jpeg.size() - 20));
        write("cat/notes.png", "no image");
        write("cat/.DS_Store", "clutter");
        write("dog/misnamed.png", jpeg);
        const ImageFolder images = twoClasses();
        QCOMPARE(images.classes, (std::vector<std::string>{"cat", "dog"}));
        QCOMPARE(images.training.size(), 21U);
        QCOMPARE(images.notices.size(), 2U);
        VERIFY_CONTAINS(QString::fromStdString(images.notices[0]), "cut.jpg: it is cut off");
    }

    void anImageThatIsDamagedLaterLeavesItsBatch() {
        ImageSource source = sourceOf(twoClasses(), 0);
        write("cat/3.png", "");
        QCOMPARE(source.training(1).rows, 9);
        VERIFY_CONTAINS(QString::fromStdString(source.takeNotices().at(0)), "3.png");
    }

    void aSetThatIsLargerThanItsBudgetStreams() {
        const ImageFolder images = twoClasses();
        ImageSource whole = sourceOf(images, 1000), streamed = sourceOf(images, 12);
        for (int step = 1; step <= 4; ++step)
            QCOMPARE(valuesOf(streamed.training(step).inputs.at("x")), valuesOf(whole.training(step).inputs.at("x")));
        QVERIFY(streamed.bytesHeld() == 12 && whole.bytesHeld() == 80);
        QCOMPARE(whole.training(2).inputs.at("x").at(39), 19);
        QCOMPARE(valuesOf(whole.training(2).targets.at("y")), std::vector<double>(10, 1));
    }

    void aFolderMayBringItsOwnValidationSet() {
        const std::string png = encoded(filled({2, 2}, Qt::red), "png");
        for (const char* name : {"train/a/1.png", "train/b/1.png", "test/b/1.png"}) write(name, png);
        const ImageFolder images = listImages({folder_->path()});
        QVERIFY(images.training.size() == 2 && images.validation.size() == 1 && images.validation[0].label == 1);
    }

    void aSplitsFolderIsNoClass() {
        const std::string png = encoded(filled({2, 2}, Qt::red), "png");
        for (const std::string split : {"dev", "eval", "test1", "Validation set", "other"}) {
            for (const std::string& name : {"train/a/1.png"s, "train/b/1.png"s, split + "/b/1.png"})
                write(fmt::format("{}/{}", split, name), png);
            const ImageFolder images = listImages({*folder_ / split});
            QVERIFY2(images.classes == (std::vector{"a"s, "b"s}) && images.validation.size() == 1, split.c_str());
        }
        for (const char* name :
             {"unlabelled/train/a/1.png", "unlabelled/train/b/1.png", "unlabelled/test1/1.png", "vehicles/train/1.png",
              "vehicles/car/1.png", "untrained/dev/a/1.png", "untrained/test/a/1.png"})
            write(name, png);
        QCOMPARE(listImages({*folder_ / "unlabelled"}).classes, (std::vector{"a"s, "b"s}));
        QCOMPARE(listImages({*folder_ / "vehicles"}).classes, (std::vector{"car"s, "train"s}));
        VERIFY_CONTAINS(refusalOf([&] { listImages({*folder_ / "untrained"}); }), "none is for training");
    }

    void alphaOfSixteenBitsIsAppliedAsThatOfEight() {
        for (const QColor& colour : {QColor(255, 255, 255, 128), QColor(200, 100, 0, 51), QColor(0, 0, 0, 0)}) {
            for (const int64_t channels : {1, 3, 4}) {
                const std::vector<double> deep = pixelOf(filled({9, 9}, colour, QImage::Format_RGBA64), channels),
                                          plain = pixelOf(filled({9, 9}, colour), channels);
                for (int64_t i = 0; i < channels; ++i) VERIFY_NEAR(deep.at(i), plain.at(i), 1);
            }
        }
        VERIFY_NEAR(pixelOf(filled({4, 4}, QColor(255, 255, 255, 128), QImage::Format_RGBA64), 3).at(0), 255, 1e-3);
    }

    void theClassesAreFoundInsideWrappingFolders() {
        const std::string png = encoded(filled({2, 2}, Qt::red), "png");
        for (const char* name :
             {"pets/seg_train/seg_train/a/1.png", "pets/seg_train/seg_train/b/1.png", "pets/seg_test/b/1.png"})
            write(name, png);
        const ImageFolder images = listImages({folder_->path()});
        QCOMPARE(images.classes, (std::vector<std::string>{"a", "b"}));
        QCOMPARE(images.validation.size(), 1U);
    }

    void aHugeImageIsRefusedFromItsHeader() {
        VERIFY_CONTAINS(refusalOf([&] { readImage(write("huge.pgm", "P5 20000 20000 255\n..."), {1, 1, 1}); }),
                        "past the limit");
        VERIFY_CONTAINS(refusalOf([&] { listImages({folder_->path()}); }), "holds no images");
    }
};

REGISTER_TEST_CLASS(ImagesTest)
#include "images_test.moc"
