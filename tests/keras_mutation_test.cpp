// Seeded damage to Keras files. Each must open or be refused, soon and within bounds of memory.
// MANTISSA_MUTATION_ROUNDS multiplies the number of trials.

#include <sys/resource.h>
#include <unistd.h>

#include <QTemporaryDir>
#include <QTest>
#include <csignal>
#include <random>
#include <thread>

#include "engine/files/child_process.h"
#include "engine/files/export/keras_export.h"
#include "engine/files/json.h"
#include "engine/files/keras/hdf5_file.h"
#include "engine/files/project_file.h"
#include "engine/files/zip_archive.h"

using namespace mantissa;

namespace {

using Random = std::mt19937_64;

constexpr size_t kMiB = size_t{1} << 20U;

std::string contentsOf(const Path& path) {
    return readAll(streamFile(path), 64 * kMiB);
}

std::vector<Path> samples(const char* extension) {
    std::vector<Path> paths;
    for (const auto& entry : std::filesystem::recursive_directory_iterator(MANTISSA_KERAS_SAMPLES)) {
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

void collect(const Value& value, std::vector<const Value*>& all) {
    all.push_back(&value);
    if (value.is<Value::List>()) {
        for (const Value& item : value.as<Value::List>()) collect(item, all);
    } else if (value.is<Config>()) {
        for (const auto& member : value.as<Config>()) collect(member.second, all);
    }
}

/// A copy with `target` replaced, or left out if there is no replacement.
Value replaced(const Value& value, const Value* target, const std::optional<Value>& replacement) {
    if (&value == target) return replacement.value_or(Value());
    if (value.is<Value::List>()) {
        Value::List items;
        for (const Value& item : value.as<Value::List>()) {
            if (&item != target || replacement) items.push_back(replaced(item, target, replacement));
        }
        return items;
    }
    if (!value.is<Config>()) return value;
    Config members;
    for (const auto& [key, member] : value.as<Config>()) {
        if (&member != target || replacement) members[key] = replaced(member, target, replacement);
    }
    return members;
}

/// One value goes, becomes an awkward one, or becomes another of the document's, mostly of its own type.
Value mutated(const Value& document, Random& random) {
    static const Value::List kAwkward{nullptr,
                                      true,
                                      0,
                                      1,
                                      -1,
                                      2,
                                      0.5,
                                      1e300,
                                      65536,
                                      INT32_MAX,
                                      INT64_MAX,
                                      INT64_MIN,
                                      "",
                                      "x/y",
                                      Config{},
                                      Value::List{},
                                      Value(Value::List{nullptr}),
                                      Value(Value::List{Value(Value::List{})}),
                                      Value(Value::List{40000, 40000})};
    std::vector<const Value*> all;
    collect(document, all);
    const Value* const target = all[random() % all.size()];
    const uint64_t kind = random() % 8;
    if (kind == 0) return replaced(document, target, std::nullopt);
    if (kind < 4) return replaced(document, target, kAwkward[random() % kAwkward.size()]);
    if (kind > 4)
        std::erase_if(all, [&](const Value* other) { return other->held().index() != target->held().index(); });
    return replaced(document, target, *all[random() % all.size()]);
}

std::string mutated(std::string bytes, Random& random) {
    if (random() % 16 == 0) return bytes.substr(0, random() % bytes.size());
    for (uint64_t changes = 1 + random() % 6; changes > 0; --changes) {
        // Most of such a file is padding, and what matters lies beside bytes that are not zero.
        size_t at = random() % bytes.size();
        for (int tries = 0; tries < 8 && bytes[at] == 0; ++tries) at = random() % bytes.size();
        const uint64_t kind = random() % 4;
        for (size_t i = at; i < std::min(bytes.size(), at + (kind == 0 ? 8 : 1)); ++i)
            bytes[i] = static_cast<char>(kind == 0   ? 0xFF
                                         : kind == 1 ? bytes[i] ^ (1 << (random() % 8))
                                                     : static_cast<int>(random() % 256));
    }
    return bytes;
}

size_t peakBytes() {
    rusage usage{};
    getrusage(RUSAGE_SELF, &usage);
    return static_cast<size_t>(usage.ru_maxrss) * 1024;
}

/// What a child manages to write.
std::string wordsOf(const std::function<void()>& first) {
    std::string words;
    const auto work = [&](const WriteBytes& write) {
        write("begun");
        first();
        write(" and done");
    };
    runInChild({1, 64 * kMiB}, work, [&](const ReadBytes& read) { words = readAll(read, kMiB); });
    return words;
}

}  // namespace

class KerasMutationTest : public QObject {
    Q_OBJECT

    QTemporaryDir folder_;
    Path path_ = folder_.filePath("damaged.keras").toStdString();

    /// `damage` writes a damaged copy of a sample to path_. Some must open, or the damage reaches nothing deep.
    void tryAll(const char* extension, int usualTrials, const std::function<void(const Path&, Random&)>& damage) {
        constexpr qint64 kMostMilliseconds = 10'000;
        const std::vector<Path> paths = samples(extension);
        QVERIFY(!paths.empty());
        const int trials = usualTrials * std::max(1, qEnvironmentVariableIntValue("MANTISSA_MUTATION_ROUNDS"));
        int refused = 0;
        for (int trial = 0; trial < trials; ++trial) {
            Random random(trial);
            const Path& sample = paths[trial % paths.size()];
            const std::string where = text("trial ", trial, " on ", sample.string());
            damage(sample, random);
            const size_t peak = peakBytes();
            QElapsedTimer clock;
            clock.start();
            try {
                const Project project = openModel(path_);
                requireExportable(project, project.variants.front());
                whyRefused([&] { checkTrainable(project); });
            } catch (const InputError&) {
                ++refused;
            } catch (const std::exception& error) {
                QFAIL(text(where, ": ", error.what()).c_str());
            }
            QVERIFY2(clock.elapsed() < kMostMilliseconds, where.c_str());
            QVERIFY2(peakBytes() - peak < 256 * kMiB, where.c_str());
        }
        qInfo("%d of %d were refused", refused, trials);
        QVERIFY(refused > 0 && refused < trials);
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
        QVERIFY(whyRefused([&] { readHdf5(claiming).array("/a"); }).value_or("").find("more than the file can hold") !=
                std::string::npos);
    }

    void aChildThatCrashesLoopsOrGrowsEndsAlone() {
        QCOMPARE(wordsOf([] {}), "begun and done");
        QCOMPARE(wordsOf([] { raise(SIGSEGV); }), "begun");
        QCOMPARE(wordsOf([] {
                     while (getpid() > 0) {
                     }
                 }),
                 "begun");
        QCOMPARE(wordsOf([] { std::ignore = write(-1, std::string(512 * kMiB, 'x').data(), 1); }), "begun");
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

QTEST_GUILESS_MAIN(KerasMutationTest)
#include "keras_mutation_test.moc"
