#include <QXmlStreamReader>

#include "engine/io/project/project_file.h"
#include "engine/runs/downsampled_curve.h"
#include "engine/runs/store/store.h"
#include "tests/support/program.h"
#include "tests/support/suites.h"

using namespace mantissa;
using namespace mantissa::testing;

namespace {

const QString kName = "=</title><img src=x onerror=alert(1)>%1 & 'x'";

}  // namespace

class ExportTest : public QObject {
    Q_OBJECT

    TempDir folder_;

    int run(const QStringList& arguments) const { return ProgramRun(folder_, arguments).finish(); }

    QString exported(const QStringList& options) const {
        const bool done = run(QStringList{"export", "1", "2", "--out", "out"} + options) == 0;
        return done ? QString::fromStdString(contentsOf(folder_ / "out")) : "";
    }

private Q_SLOTS:
    void initTestCase() {
        Project project = smallProject(folder_.path());
        project.title = "<script>alert(2)</script>";
        project.variants[1].policies.overrides["norm"] = {};
        saveProject(project, folder_ / "my small.mantissa");
        const QStringList training{"train", "my small.mantissa", "--probe-every", "10", "--variant"};
        QCOMPARE(run(training + QStringList{"fp16", "--at", "20:layer-policy=head=float32", "--at",
                                            "25:learning-rate=0.001", "--save", "w.npz"}),
                 0);
        QCOMPARE(run(training + QStringList{"bf16"}), 0);
        QCOMPARE(run({"rename", "2", kName}), 0);
        QCOMPARE(run({"note", "2", kName}), 0);
    }

    void probesAndEventsHaveTablesOfTheirOwn() {
        const RunLog first = Store(folder_ / "runs.sqlite", Store::Access::Existing).load(1);
        const QStringList probes = exported({"--format", "jsonl", "--table", "probes"}).split('\n');
        QCOMPARE(probes.filter("\"run\": 1,").size(), std::ssize(first.probes) * std::ssize(first.probes[0].layers));
        const Value row = parseJson(probes[0].toStdString());
        QCOMPARE(JsonCursor(row)["output_error"].number(), first.probes[0].layers[0].outputError);
        VERIFY_CONTAINS(exported({"--table", "probes"}),
                        QString::fromStdString(',' + joined(first.probes[0].layers[0].outputs.counts, " ") + ','));
        const QString events = exported({"--table", "events"});
        QCOMPARE(events.count("\n1,fp16,"), std::ssize(first.events));
        VERIFY_CONTAINS(events, ",backward,scale-probing,\"Step 1 skipped");
        VERIFY_CONTAINS(exported({}), ",'" + kName + '\n');
    }

    void theReportHoldsEverythingAndNamesStayText() {
        const QString page = exported({"--format", "html"});
        for (const char* part :
             {"under the framework ideal", "Divergence from float32", "Loss scale", "How they differ",
              "layer_policies.norm", "The scale found its ceiling", "oneDNN", "mantissa train 'my small.mantissa'"})
            VERIFY_CONTAINS(page, part);
        QVERIFY(!page.contains("<script") && !page.contains("<img") &&
                !page.contains(QRegularExpression("(href=|url\\()'?http")));
        // The body is well-formed markup, and its text has the name as it was typed.
        QXmlStreamReader body(page.mid(page.indexOf("<main>")).section("</body>", 0, 0));
        QVERIFY(body.readNextStartElement());
        QVERIFY(body.readElementText(QXmlStreamReader::IncludeChildElements).count(kName) >= 6);
        QVERIFY2(!body.hasError(), qPrintable(body.errorString()));
    }

    void theReportsCommandReproducesItsRun() {
        const QString page = exported({"--format", "html"});
        const auto found =
            QRegularExpression("base64,([^']*)'>run-1.mantissa</a>:</p><pre>mantissa (.*?)</pre>").match(page);
        const TempDir elsewhere;
        elsewhere.write("run-1.mantissa", QByteArray::fromBase64(found.captured(1).toLatin1()).toStdString());
        QCOMPARE(ProgramRun(elsewhere, found.captured(2).split(' ') + QStringList{"--save", "w.npz"}).finish(), 0);
        QVERIFY(contentsOf(elsewhere / "w.npz") == contentsOf(folder_ / "w.npz"));
        QCOMPARE(exportedLog(elsewhere, "1"), exportedLog(folder_, "1"));
    }

    void thePlotsAreAVectorPdf() {
        const QString pdf = exported({"--format", "pdf"});
        QVERIFY(pdf.startsWith("%PDF-") && pdf.contains("/Type /Font") && !pdf.contains("/Subtype /Image"));
    }

    void tensorBoardGetsAFolderForEachRun() {
        QCOMPARE(run({"export", "1", "2", "--format", "tensorboard", "--out", "board"}), 0);
        std::vector<Path> files;
        for (const auto& entry : std::filesystem::recursive_directory_iterator(folder_ / "board")) {
            if (entry.is_regular_file()) files.push_back(entry.path());
        }
        std::ranges::sort(files);
        QVERIFY(files.size() == 2 && files[0].parent_path().filename() == "1-fp16" &&
                files[1].parent_path().parent_path().filename() == "board");
        const QByteArray events = QByteArray::fromStdString(contentsOf(files[0]));
        // The length of the first record, and the checksum that TensorFlow gives it.
        QCOMPARE(events.left(12).toHex(), "1800000000000000a37f4b22");
        const auto loss =
            static_cast<float>(Store(folder_ / "runs.sqlite", Store::Access::Existing).load(1).steps.back().loss);
        QVERIFY(events.contains("\x04loss\x15" + QByteArray(reinterpret_cast<const char*>(&loss), sizeof loss)));
        QVERIFY(events.count("\x04loss\x15") == 30 && events.contains("gradient_exponents/head"));
    }

    void nothingIsWrittenOverTheStoreOrLeftHalfDone() {
        for (const char* out : {"runs.sqlite", "runs.sqlite-wal", "none/out.csv", "."})
            QCOMPARE(run({"export", "1", "--out", out}), 2);
        QCOMPARE(run({"export", "1", "--format", "tensorboard", "--out", "w.npz"}), 2);
        QCOMPARE(run({"export", "1", "--format", "html", "--table", "probes", "--out", "out"}), 2);
        QCOMPARE(run({"export", "1", "--out", "old.html"}), 0);
        const std::string old = contentsOf(folder_ / "old.html");
        QVERIFY(ProgramRun(folder_, {"export", "1", "2", "--out", "old.html"}, {"prlimit", "--fsize=33000"}).finish() >
                0);
        QCOMPARE(contentsOf(folder_ / "old.html"), old);
    }

    void aDownsampledCurveKeepsEverySpikeAndGap() {
        constexpr int64_t kSteps = 1'000'000;
        DownsampledCurve curve(0, kSteps, 100);
        for (int64_t step = 1; step <= kSteps; ++step) {
            const bool isGap = step == 5 || (step >= 500'000 && step < 530'000);
            curve.add(step, isGap ? NAN : step == 123'456 ? 9 : step == 777'777 ? -9 : std::sin(step));
        }
        const auto line = curve.line();
        const auto valueAt = [&](int64_t step) {
            return std::ranges::find(line, step, &DownsampledCurve::Point::step)->value;
        };
        QVERIFY(line.size() <= 404 && std::ranges::is_sorted(line, {}, &DownsampledCurve::Point::step) &&
                line.back().step == kSteps);
        QVERIFY(valueAt(123'456) == 9 && valueAt(777'777) == -9 && std::isnan(valueAt(510'000)));
        QCOMPARE(curve.notFinite(), (std::vector<int64_t>{5, 500'000, 510'000, 520'000}));
    }

    void aPyramidDownsamplesAsAllItsPointsWould() {
        CurvePyramid all;
        for (int64_t step = 3; step <= 300'000; step += 3)
            all.add({step, step % 7001 == 0 ? NAN : std::round(100 * std::sin(step))});
        for (const auto& [first, last, columns] :
             {std::tuple{0, 300'000, 2}, {0, 400'000, 50}, {100'001, 170'002, 300}, {-5, 20, 300}}) {
            DownsampledCurve wanted(first, last, columns);
            for (const auto& [step, value] : all.points()) {
                if (step >= first - 3 && step <= last + 3) wanted.add(step, value);
            }
            const DownsampledCurve got = all.downsampled(first, last, columns);
            QVERIFY(got.line() == wanted.line() && got.notFinite() == wanted.notFinite());
        }
    }
};

REGISTER_TEST_CLASS(ExportTest)
#include "export_test.moc"
