// Seeded damage to Keras files. Each must open or be refused, soon and within bounds of memory.

#include <QTemporaryDir>
#include <csignal>
#include <thread>

#include "engine/io/child_process.h"
#include "engine/io/hdf5/hdf5_file.h"
#include "engine/io/json.h"
#include "engine/io/keras/export/save_model.h"
#include "engine/io/project/project_file.h"
#include "engine/io/zip_archive.h"
#include "engine/training/preflight_checks.h"
#include "tests/fuzz/mutations.h"
#include "tests/support/suites.h"

using namespace mantissa;
using namespace mantissa::testing;

namespace {

std::vector<Path> samples(const char* extension) {
    std::vector<Path> paths;
    for (const auto& entry :
         std::filesystem::recursive_directory_iterator(MANTISSA_SOURCE_DIR "/tests/fixtures/keras")) {
        if (entry.path().extension() == extension) paths.push_back(entry.path());
    }
    std::ranges::sort(paths);
    return paths;
}

std::vector<ZipEntry> entriesOf(const Path& path) {
    const ZipReader archive(path, "a model");
    std::vector<ZipEntry> entries;
    for (const std::string& name : archive.names()) entries.push_back({name, archive.read(name, 64 * kMiB)});
    return entries;
}

std::string& entryCalled(std::vector<ZipEntry>& entries, const std::string& name) {
    return std::ranges::find(entries, name, &ZipEntry::name)->bytes;
}

/// Runs `first` in a child process between two writes, and returns what the child managed to write.
std::string outputOfChild(const std::function<void()>& first) {
    std::string text;
    const auto work = [&](const WriteBytes& write) {
        write("begun");
        first();
        write(" and done");
    };
    runInChild({1, 64 * kMiB}, work, [&](const ReadBytes& read) { text = readAll(read, kMiB); });
    return text;
}

}  // namespace

class KerasMutationTest : public QObject {
    Q_OBJECT

    QTemporaryDir folder_;
    Path path_ = folder_.filePath("damaged.keras").toStdString();

    /// `damage` writes a damaged copy of a sample to path_.
    void tryAll(const char* extension, int defaultTrials, const std::function<void(const Path&, Random&)>& damage) {
        const std::vector<Path> paths = samples(extension);
        QVERIFY(!paths.empty());
        size_t next = 0;
        tryDamage(defaultTrials, [&](Random& random) {
            damage(paths[next++ % paths.size()], random);
            const Project project = openModel(path_);
            requireExportable(project, project.variants.front());
            whyRefused([&] { checkTrainable(project); });
        });
    }

private Q_SLOTS:
    void aDamagedConfigIsReadOrRefused() {
        tryAll(".keras", 150, [&](const Path& sample, Random& random) {
            std::vector<ZipEntry> entries = entriesOf(sample);
            std::string& json = entryCalled(entries, random() % 50 == 0 ? "metadata.json" : "config.json");
            Value config = parseJson(json);
            for (uint64_t changes = 1 + random() % 3; changes > 0; --changes) config = mutated(config, random);
            json = random() % 20 == 0 ? mutated(json, random) : writeJson(config);
            saveZip(path_, entries);
        });
    }

    void aDamagedArchiveIsReadOrRefused() {
        tryAll(".keras", 150, [&](const Path& sample, Random& random) {
            // The list of entries is at the end. Damage elsewhere seldom gets past a checksum.
            const std::string bytes = contentsOf(sample);
            const size_t kept = random() % 4 == 0 ? 0 : bytes.size() - 200;
            saveFile(path_, bytes.substr(0, kept) + mutated(bytes.substr(kept), random));
        });
    }

    void damagedWeightsAreReadOrRefused() {
        tryAll(".keras", 40, [&](const Path& sample, Random& random) {
            std::vector<ZipEntry> entries = entriesOf(sample);
            std::string& weights = entryCalled(entries, "model.weights.h5");
            weights = mutated(weights, random);
            saveZip(path_, entries);
        });
    }

    void aDamagedHdf5ModelIsReadOrRefused() {
        tryAll(".h5", 40,
               [&](const Path& sample, Random& random) { saveFile(path_, mutated(contentsOf(sample), random)); });
    }

    void aDatasetMayNotClaimMoreThanItsFileHolds() {
        constexpr uint64_t kSize = 12345, kClaim = uint64_t{1} << 30U;
        const auto bytesOf = [](uint64_t number) {
            return QByteArray(reinterpret_cast<const char*>(&number), sizeof number);
        };
        const std::string image = hdf5Image({.arrays = {{"/a", {{kSize}, std::vector<float>(kSize, 1)}}}});
        QCOMPARE(readHdf5(image).array("/a").at(kSize - 1), 1.0);
        const std::string claiming =
            QByteArray::fromStdString(image).replace(bytesOf(kSize), bytesOf(kClaim)).toStdString();
        const std::string why = whyRefused([&] { readHdf5(claiming).array("/a"); }).value_or("");
        // HDF5 1.14 notices it before we do.
        QVERIFY2(
            why.find("more than the file can hold") != std::string::npos || why.find("damaged") != std::string::npos,
            why.c_str());
    }

    void aChildThatCrashesLoopsOrGrowsEndsAlone() {
        QCOMPARE(outputOfChild([] {}), "begun and done");
        QCOMPARE(outputOfChild([] { raise(SIGSEGV); }), "begun");
        QCOMPARE(outputOfChild([] {
                     while (getpid() > 0) {
                     }
                 }),
                 "begun");
        QCOMPARE(outputOfChild([] { std::ignore = write(-1, std::string(512 * kMiB, 'x').data(), 1); }), "begun");
    }

    void filesOpenWhileOtherThreadsAllocateAndRead() {
        const Path sample = samples(".h5").front();
        const Weights wanted = *openModel(sample).weights;
        std::atomic<int> matches = 0;
        std::vector<std::jthread> threads(3);
        for (std::jthread& thread : threads) {
            thread = std::jthread([&] {
                for (int i = 0; i < 5; ++i)
                    whyRefused([&] { matches += *openModel(sample).weights == wanted ? 1 : 0; });
            });
        }
        threads.clear();
        QCOMPARE(matches.load(), 15);
    }
};

REGISTER_TEST_CLASS(KerasMutationTest)
#include "keras_mutation_test.moc"
