// What the program writes, and what it must never write over.

#include <random>

#include "engine/io/array_files.h"
#include "engine/io/project/project_file.h"
#include "engine/io/zip_archive.h"
#include "tests/support/program.h"
#include "tests/support/suites.h"
#include "tests/support/user_files.h"

using namespace mantissa;
using namespace mantissa::testing;

namespace fs = std::filesystem;

class OutputsTest : public QObject, ProgramFixture {
    Q_OBJECT

    /// A command that ends in its output option, and the files that it or its project reads.
    struct Writer {
        QString command;
        std::vector<std::string> inputs;
    };

    /// Every file but the store, which training changes.
    std::map<Path, std::string> everyFile() const {
        std::map<Path, std::string> files;
        for (const fs::directory_entry& entry : fs::recursive_directory_iterator(folder_->path())) {
            if (entry.is_regular_file() && !entry.path().filename().string().starts_with("runs.sqlite"))
                files[entry.path()] = contentsOf(entry.path());
        }
        return files;
    }

    /// A random alias of the file: an absolute or indirect path, or a link with the extension that the command expects.
    std::string randomAlias(const std::string& name, const std::string& extension, std::mt19937& random) const {
        std::string link = "link" + extension;
        switch (random() % 5) {
            case 0: return path(name).string();
            case 1: return "pictures/../" + name;
            case 2: fs::create_symlink(name, path(link)); return link;
            case 3: fs::create_hard_link(path(name), path(link)); return link;
            default: return name;
        }
    }

    /// Runs 1 to 3 are of p.mantissa: finished, failed and stopped.
    void makeFilesOfEveryKind() {
        folder_->write("t.csv", priceTable());
        folder_->write("v.csv", priceTable());
        folder_->write("other.csv", priceTable());
        VERIFY_RUNS(
            "train --data t.csv --set data.validation_path=v.csv --steps 2 --save p.mantissa --store first.sqlite");
        VERIFY_RUNS("export 1 --store first.sqlite --out w.npz");
        VERIFY_RUNS("export 1 --store first.sqlite --out m.keras");
        VERIFY_RUNS("train p.mantissa --steps 2");
        QCOMPARE(run("train p.mantissa --steps 200 --policy mixed_float16"), 1);
        QCOMPARE(run("train p.mantissa --steps 100000 --json", {"sh", "-c", R"("$@" | head -n 1; exit 1)", "sh"}), 1);
        saveNpz(path("x.npz"), {{"x", randomArray({4, 1}, 1)}});
        writeImages(path("pictures"), 2, {"red", "blue"});
        saveProject(
            {.graph = chain({8, 8, 3}, {{"flip", "RandomFlip"}}), .data = {path("pictures")}, .variants = {{"own"}}},
            path("flip.mantissa"));
        VERIFY_RUNS("preview flip.mantissa --out one.png");
        fs::copy_file(path("one.png"), path("pictures/red/one.png"));
        folder_->write(
            "l.lesson",
            R"({"mantissa_lesson": 1, "title": "L", "project": "p.mantissa", "steps": [{"title": "S", "text": "T"}]})");
    }

private Q_SLOTS:
    void init() { folder_ = std::make_unique<TempDir>(); }

    void noOutputOptionChangesAFileThatItsCommandReads() {
        makeFilesOfEveryKind();
        const std::vector<std::string> projectFiles{"p.mantissa", "p.weights.npz", "t.csv", "v.csv", "runs.sqlite"};
        const auto with = [&](std::vector<std::string> more) {
            return more.insert(more.end(), projectFiles.begin(), projectFiles.end()), more;
        };
        const std::vector<std::pair<Writer, std::vector<std::string>>> writers{
            {{"train p.mantissa --steps 1 --save", projectFiles}, {".mantissa", ".npz", ".keras"}},
            {{"train p.mantissa --steps 1 --data other.csv --set model.weights=w.npz --save",
              with({"other.csv", "w.npz"})},
             {".mantissa", ".npz"}},
            {{"train m.keras --data t.csv --steps 1 --save", {"m.keras", "t.csv"}}, {".keras"}},
            {{"train p.mantissa --steps 1 --store", {"p.mantissa", "p.weights.npz", "t.csv", "v.csv"}}, {".sqlite"}},
            {{"sweep p.mantissa --steps 1 --seeds 1 --store", {"p.mantissa", "p.weights.npz", "t.csv", "v.csv"}},
             {".sqlite"}},
            {{"resume 1 --save", projectFiles}, {".mantissa", ".npz"}},
            {{"resume 3 --save", projectFiles}, {".mantissa", ".npz"}},
            {{"fork 1 --steps 3 --data other.csv --save", with({"other.csv"})}, {".mantissa", ".npz"}},
            {{"explain 2 --fix --save", projectFiles}, {".mantissa", ".npz"}},
            {{"advise p.mantissa --steps 2 --save", projectFiles}, {".mantissa"}},
            {{"predict p.mantissa --data other.csv --out", with({"other.csv"})}, {".csv", ".npz"}},
            {{"predict m.keras --data x.npz --out", {"m.keras", "x.npz"}}, {".npz"}},
            {{"preview flip.mantissa --out", {"flip.mantissa", "pictures/red/one.png", "pictures/red/0.ppm"}},
             {".png"}},
            {{"preview flip.mantissa --data one.png --out", {"one.png", "pictures/red/one.png"}}, {".png"}},
            {{"round --format bfloat16 --data x.npz --out", {"x.npz"}}, {".npz"}},
            {{"round --format bfloat16 --data w.npz --out", {"w.npz"}}, {".npz"}},
            {{"export 1 --out", projectFiles}, {".csv", ".html", ".npz", ".mantissa"}},
            {{"export 1 --format jsonl --out", projectFiles}, {".jsonl"}},
            {{"export 1 --format pdf --out", projectFiles}, {".pdf"}},
            {{"export 1 --format tensorboard --out", projectFiles}, {""}},
            {{"runs --copy-to", projectFiles}, {".sqlite"}},
            {{"lesson l.lesson --out", with({"l.lesson"})}, {".html"}}};
        const std::map<Path, std::string> before = everyFile();
        VERIFY_RUNS("runs --json");
        const QString runs = output_;
        std::mt19937 random(qEnvironmentVariableIntValue("MANTISSA_SEED"));  // NOLINT(bugprone-random-generator-seed)
        for (const auto& [writer, extensions] : writers) {
            for (const std::string& input : writer.inputs) {
                const std::string extension = extensions[random() % extensions.size()];
                for (const std::string& out : {input, randomAlias(input, extension, random)}) {
                    const QString command = writer.command + " \"" + QString::fromStdString(out) + '"';
                    QVERIFY2(run(command) == 2, qPrintable(command));
                }
                fs::remove(path("link" + extension));
                QVERIFY2(everyFile() == before, qPrintable(writer.command + ' ' + input.c_str()));
            }
        }
        VERIFY_RUNS("runs --json");
        QCOMPARE(output_, runs);
        // The output path alone caused each error: the same commands succeed with a new path.
        for (int i = 0; const auto& [writer, extensions] : writers) {
            if (writer.command.startsWith("resume 3")) continue;  // That run takes too long.
            const std::string name = fmt::format("new{}{}", i++, extensions.front());
            VERIFY_RUNS(writer.command + ' ' + name.c_str());
            QVERIFY2(fs::exists(path(name)), qPrintable(writer.command));
        }
    }

    void onlyAnEarlierFileOfTheSameKindIsReplaced() {
        folder_->write("t.csv", priceTable());
        folder_->write("mine.csv", "a,b\n1,2\n");
        folder_->write("notes", "Mine.");
        folder_->write("empty.csv", "");
        VERIFY_RUNS("train --data t.csv --steps 2 --save m.mantissa");
        for (const char* command :
             {"export 1 --out log.csv", "export 1 --out w.npz", "export 1 --out empty.csv", "runs --copy-to copy",
              "predict m.mantissa --data t.csv --out p.csv", "predict m.mantissa --data t.csv --out p.npz"})
            VERIFY_RUNS(command);
        const std::map<Path, std::string> before = everyFile();
        for (const char* out : {"mine.csv", "notes", "p.csv", "p.npz"})
            VERIFY_REFUSED(QString("export 1 --out ") + out, "there is such a file already");
        for (const char* out : {"mine.csv", "log.csv", "w.npz"})
            VERIFY_REFUSED(QString("predict m.mantissa --data t.csv --out ") + out, "there is such a file already");
        for (const char* out : {"copy", "copy-wal", "runs.sqlite-live"})
            VERIFY_REFUSED(QString("export 1 --out ") + out, "store of runs");
        VERIFY_REFUSED("export 1 --out m.weights.npz", "the weights of m.mantissa");
        VERIFY_REFUSED("train --data t.csv --store new.npz --save new.npz", "reads that file");
        for (const char* command :
             {"export 1 --out log.csv", "export 1 --out w.npz", "export 1 --out m.mantissa",
              "predict m.mantissa --data t.csv --out p.csv", "predict m.mantissa --data t.csv --out p.npz"})
            VERIFY_RUNS(command);
        QVERIFY(everyFile() == before);
    }

    void aUsersOwnDocumentOrAnnotatedTableIsNotReplaced() {
        makeFilesOfEveryKind();
        const std::vector<std::tuple<QString, std::string, std::string>> cases{
            {"export 1", "a.html", "<html>Mine."},
            {"export 1", "a.pdf", "%PDF-1.5\n"},
            {"export 1 --table probes", "a.csv", "run,variant,step,loss,mine\n"},
            {"predict p.mantissa --data t.csv", "b.csv", "line,predicted_price,actual\n"},
            {"preview flip.mantissa", "a.png", "\x89PNG\r\n"}};
        for (const auto& [command, name, mine] : cases) {
            const QString whole = command + " --out " + name.c_str();
            for (int time = 0; time < 2; ++time) VERIFY_RUNS(whole);
            folder_->write(name, mine);
            VERIFY_REFUSED(whole, "there is such a file already");
        }
        VERIFY_REFUSED("preview flip.mantissa --out pictures/red/new.png", "would become one of the images");
    }

    void aFilesContentFollowsItsName() {
        folder_->write("t.csv", priceTable());
        VERIFY_RUNS("train --data t.csv --steps 2 --save m.mantissa");
        for (const auto& [name, start] : {std::pair{"r.html", "<!DOCTYPE"},
                                          {"r.pdf", "%PDF"},
                                          {"r.jsonl", "{\"run\""},
                                          {"r.tsv", "run\tvariant"},
                                          {"r", "run,variant"}}) {
            VERIFY_RUNS(QString("export 1 --out ") + name);
            QVERIFY2(read(name).starts_with(start), name);
        }
        VERIFY_REFUSED("export 1 --format html --out s.csv", "a name for csv");
        VERIFY_REFUSED("export 1 --out s.xlsx", "ends in .csv");
        VERIFY_REFUSED("predict m.mantissa --data t.csv --out p.npy", "ends in .npz");
        VERIFY_REFUSED("round --format bfloat16 --data m.weights.npz --out s.csv", "ends in .npz");
        VERIFY_REFUSED("runs --copy-to s.csv", "ends in .sqlite");
    }

    void aRunThatFailsLeavesTheEarlierModel() {
        folder_->write("t.csv", animalTable(60, 1, {"ant", "bee"}));
        for (const std::string name : {"best.mantissa", "best.keras", "best.npz"}) {
            VERIFY_RUNS(QString("train --data t.csv --steps 5 --save ") + name.c_str());
            const std::map<Path, std::string> before = everyFile();
            QCOMPARE(run(QString("train --data t.csv --set training.optimizer.config.learning_rate=1e30 --save ") +
                         name.c_str()),
                     1);
            VERIFY_CONTAINS(errors_, "is left as it was");
            QCOMPARE(run(QString("export last --out ") + name.c_str()), 1);
            QVERIFY(everyFile() == before);
        }
        VERIFY_RUNS("export last --out failed.npz");
        // This run is too short to be stopped as failed, so it finishes with every batch overflowing.
        const std::string good = read("best.npz");
        QCOMPARE(run("train --data t.csv --policy mixed_float16 --loss-scale 1 --steps 5 --save best.npz "
                     "--framework ideal --set training.optimizer.config.learning_rate=1e30"),
                 1);
        VERIFY_CONTAINS(errors_, "ended with a loss that is not finite");
        QCOMPARE(run("export last --out best.npz"), 1);
        QVERIFY(read("best.npz") == good);
    }

    void savingDoesNotDropAProjectsOtherVariants() {
        saveProject(smallProject(folder_->path()), path("three.mantissa"));
        fs::copy_file(path("three.mantissa"), path("unread.mantissa"));
        VERIFY_RUNS("train three.mantissa --steps 2");
        VERIFY_REFUSED("fork last --steps 4 --save three.mantissa", "reads that file");
        VERIFY_REFUSED("fork last --steps 4 --save unread.mantissa", "has 3 variants");
    }

    void aProjectAndItsWeightsAreSavedTogetherOrNotAtAll() {
        folder_->write("t.csv", animalTable(60, 1, {"ant", "bee"}));
        VERIFY_RUNS("train --data t.csv --steps 2 --save m.mantissa");
        VERIFY_RUNS("train --data t.csv --steps 2 --seed 1");
        const std::map<Path, std::string> before = everyFile();
        // The project would fit, but not its weights.
        QVERIFY(run("export 2 --out m.mantissa", {"prlimit", "--fsize=40000"}) > 0);
        VERIFY_CONTAINS(errors_, "m.weights.npz");
        QVERIFY(everyFile() == before);

        Project project = openModel(path("m.mantissa"));
        project.weights = sharedWeights({{"a/b", arrayOf({1}, {1})}});
        fs::create_directory(path("folder.mantissa"));
        VERIFY_CONTAINS(refusalOf([&] { saveProject(project, path("folder.mantissa")); }), "is a folder");
        QVERIFY(everyFile() == before);
    }

    void anotherModelsWeightsFileIsDetected() {
        folder_->write("t.csv", animalTable(60, 1, {"ant", "bee"}));
        VERIFY_RUNS("train --data t.csv --steps 2 --save m.mantissa");
        VERIFY_RUNS("train --data t.csv --steps 2 --seed 1 --save n.mantissa");
        VERIFY_RUNS("check m.mantissa --set model.weights=n.weights.npz");
        fs::copy_file(path("n.weights.npz"), path("m.weights.npz"), fs::copy_options::overwrite_existing);
        VERIFY_REFUSED("predict m.mantissa --data t.csv --out p.csv", "not a pair");
    }

    void aLinkAndAFilesPermissionsSurviveASave() {
        const auto save = [&](const char* table) { OutputFile(path("link.csv"), FileKind::PlotTable).write(table); };
        fs::create_symlink("plot.csv", path("link.csv"));
        save("exponent,count\n");
        fs::permissions(path("plot.csv"), fs::perms::owner_read | fs::perms::owner_write);
        save("exponent,count\n0,1\n");
        QVERIFY(fs::is_symlink(path("link.csv")) && read("plot.csv") == "exponent,count\n0,1\n");
        QVERIFY(fs::status(path("plot.csv")).permissions() == (fs::perms::owner_read | fs::perms::owner_write));
    }

    void anotherFrameworksFileIsIdentified() {
        using namespace std::string_literals;
        saveZip(path("model.bin"), {{"archive/data.pkl", "\x80\x02"}});
        folder_->write("model.pt", "\x80\x02\x8A");
        folder_->write("model.onnx", "\x08\x07\x12\xFF");
        folder_->write("model", "\x02\0\0\0\0\0\0\0{}\xFF"s);
        saveProject(smallProject(folder_->path()), path("small.mantissa"));
        for (const auto& [name, description] : {std::pair{"model.bin", "a PyTorch pickle"},
                                                {"model.pt", "a PyTorch pickle"},
                                                {"model.onnx", "an ONNX model"}}) {
            for (const char* command :
                 {"check ", "check small.mantissa --data ", "check small.mantissa --set model.weights="})
                VERIFY_REFUSED(QString(command) + name, description);
        }
        VERIFY_REFUSED("check model", "this is a safetensors file, not a model");
        folder_->write("t.csv", priceTable());
        VERIFY_REFUSED("check t.csv", "this is a table, not a model");
        folder_->write("noise", "\xFF\x80\x81");
        VERIFY_REFUSED("check noise", "not a model that Mantissa reads");
    }

    void aReportHoldsNoHomeFolder() {
        const Path home = path("people/someone");
        writeImages(home / "client/pictures", 2, {"red", "blue"});
        saveFile(home / "client/pictures/red/broken.png", "no picture");
        const QStringList atHome{"env", QString("HOME=") + home.c_str()};
        VERIFY_RUNS(QString("train --steps 1 --save people/someone/client/m.mantissa --data ") +
                        (home / "client/pictures").c_str(),
                    atHome);
        VERIFY_RUNS(QString("train --steps 1 ") + (home / "client/m.mantissa").c_str(), atHome);
        VERIFY_RUNS("export 1 2 --out r.html", atHome);
        QString all = QString::fromStdString(read("r.html"));
        VERIFY_CONTAINS(all, "Left out pictures/red/broken.png");
        for (auto found = QRegularExpression("json;base64,([^']*)").globalMatch(all); found.hasNext();) {
            const QByteArray project = QByteArray::fromBase64(found.next().captured(1).toLatin1());
            saveFile(home / "client/again.mantissa", project.toStdString());
            VERIFY_RUNS("train people/someone/client/again.mantissa");
            all += project;
        }
        all.remove("--save people/someone/client/m.mantissa");  // The report quotes the command as it was typed.
        QVERIFY(all.contains("m.weights.npz") && !all.contains("someone") && !all.contains("client"));
    }
};

REGISTER_TEST_CLASS(OutputsTest)
#include "outputs_test.moc"
