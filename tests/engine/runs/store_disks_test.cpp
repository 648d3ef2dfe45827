// The store on disks that are read-only, full or on a network.

#include <linux/capability.h>
#include <linux/magic.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <sys/wait.h>
#include <unistd.h>

#include <QScopeGuard>
#include <fstream>
#include <future>
#include <ranges>

#include "engine/runs/store/file_system.h"
#include "engine/runs/store/store_writer.h"
#include "tests/support/models.h"
#include "tests/support/suites.h"

using namespace mantissa;
using namespace mantissa::testing;
namespace fs = std::filesystem;

namespace {

using enum Store::Access;

constexpr uintmax_t kMiB = uintmax_t{1} << 20U;

/// Unless it is 0, statfs() says that every folder is on a file system of this type.
std::atomic<uint32_t> pretendedType = 0;

auto pretend(uint32_t type) {
    pretendedType = type;
    return qScopeGuard([] { pretendedType = 0; });
}

/// Enters a private mount namespace, so that mounts are this process's own and end with it.
bool enterMountNamespace() {
    const uid_t user = geteuid();
    const gid_t group = getegid();
    if (unshare(CLONE_NEWNS) != 0) {
        if (unshare(CLONE_NEWUSER | CLONE_NEWNS) != 0) return false;
        std::ofstream("/proc/self/setgroups") << "deny";
        std::ofstream("/proc/self/uid_map") << fmt::format("{} {} 1", user, user);
        std::ofstream("/proc/self/gid_map") << fmt::format("{} {} 1", group, group);
    }
    return mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr) == 0;
}

/// Drops the capability that lets root write to read-only files.
bool obeyPermissions() {
    __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
    std::array<__user_cap_data_struct, 2> capabilities{};
    if (syscall(SYS_capget, &header, capabilities.data()) != 0) return false;
    capabilities[0].effective &= ~(1U << CAP_DAC_OVERRIDE);
    return syscall(SYS_capset, &header, capabilities.data()) == 0;
}

auto makeReadOnly(const std::vector<Path>& paths) {
    for (const Path& path : paths) fs::permissions(path, fs::perms::owner_write, fs::perm_options::remove);
    return qScopeGuard([paths] {
        for (const Path& path : paths) fs::permissions(path, fs::perms::owner_write, fs::perm_options::add);
    });
}

/// Adds a finished run with 100 steps, and an overflow snapshot of this size.
int64_t addRun(Store& store, uintmax_t bytes = 4) {
    RunInfo info;
    store.begin(info, "{}", "{}");
    std::vector<Record> records;
    for (int64_t step = 1; step <= 100; ++step) records.push_back({0, StepRecord{step, static_cast<double>(step)}});
    OverflowSnapshot kept{1, "a", {}, {}, {}};
    const std::vector<float> values(bytes / sizeof(float), static_cast<float>(info.id));
    kept.trainer.state["a/kernel"] = {{std::ssize(values)}, values};
    records.insert(records.end(),
                   {{0, std::make_shared<const OverflowSnapshot>(kept)}, {0, EndRecord{RunStatus::Finished, 100}}});
    store.append({info.id}, records);
    return info.id;
}

void makeStore(const Path& path, int runs, uintmax_t bytes = 4) {
    Store store(path, CreateIfMissing);
    for (int i = 0; i < runs; ++i) addRun(store, bytes);
}

/// Returns the ids of the runs that come back as addRun() wrote them.
std::string intactRunIds(const Path& path) {
    Store store(path, Existing);
    std::vector<int64_t> ids;
    for (const RunLog& listed : store.list()) {
        const int64_t id = listed.info.id;
        const std::vector<double> values =
            valuesOf(store.checkpoints().loadOverflowSnapshot(id, 1).trainer.state.at("a/kernel"));
        const RunLog run = store.load(id);
        if (run.steps.size() == 100 && run.steps.back().loss == 100 &&
            std::ranges::count(values, id) == std::ssize(values))
            ids.push_back(id);
    }
    return joined(ids, " ");
}

bool passesIntegrityCheck(const Path& path) {
    return sqlite::Database(path, false).queryInteger("SELECT integrity_check = 'ok' FROM pragma_integrity_check") == 1;
}

bool isInWalMode(const Path& path) {
    return contentsOf(path).at(18) == 2;  // The header's write version.
}

std::map<Path, std::string> filesIn(const Path& folder) {
    std::map<Path, std::string> files;
    for (const auto& entry : fs::directory_iterator(folder)) files[entry.path()] = contentsOf(entry.path());
    return files;
}

/// Runs `work` in a process that is meant to end with _exit(), so that it closes nothing, as if it were killed.
bool runsUntilKilled(const std::function<void()>& work) {
    const pid_t child = fork();
    if (child == 0) {
        work();
        _exit(1);
    }
    int status = -1;
    return waitpid(child, &status, 0) == child && status == 0;
}

/// Leaves a run that is only in the `-wal` file.
bool addRunAndDie(const Path& path, uintmax_t bytes = 4) {
    return runsUntilKilled([&] {
        Store store(path, Existing);
        addRun(store, bytes);
        _exit(0);
    });
}

class SmallDisk {
public:
    explicit SmallDisk(uintmax_t bytes)
        : isMounted_(mount("small", folder_.path().c_str(), "tmpfs", 0, fmt::format("size={}", bytes).c_str()) == 0) {}
    ~SmallDisk() { umount2(folder_.path().c_str(), MNT_DETACH); }

    bool isMounted() const { return isMounted_; }
    Path store() const { return folder_ / "runs"; }
    uintmax_t freeBytes() const { return fs::space(folder_.path()).available; }
    void fill() const { std::ofstream(folder_ / "filler", std::ios::app) << std::string(freeBytes(), 'x'); }

private:
    TempDir folder_;
    bool isMounted_;
};

}  // namespace

// Takes the place of the C library's, as a test cannot mount a network's file system.
extern "C" int statfs(const char* path, struct statfs* info) noexcept {
    const auto status = static_cast<int>(syscall(SYS_statfs, path, info));
    if (pretendedType != 0) info->f_type = pretendedType;
    return status;
}

class StoreDisksTest : public QObject {
    Q_OBJECT

    bool mayMount_ = false;

private Q_SLOTS:
    void initTestCase() {
        mayMount_ = enterMountNamespace() && SmallDisk(kMiB).isMounted();
        QVERIFY(obeyPermissions());
    }

    void aReadOnlyStoreIsReadWholeAndLeftAsItWas_data() {
        QTest::addColumn<QString>("readOnly");
        QTest::addColumn<QString>("sideFiles");
        for (const char* readOnly : {"folder", "file", "folder and file"}) {
            for (const char* sideFiles : {"none", "-wal", "-wal and -shm", "-journal"})
                QTest::addRow("%s, with %s", readOnly, sideFiles) << readOnly << sideFiles;
        }
    }

    void aReadOnlyStoreIsReadWholeAndLeftAsItWas() {
        QFETCH(QString, readOnly);
        QFETCH(QString, sideFiles);
        const TempDir folder, elsewhere;
        const Path path = folder / "50% of ?runs#";
        makeStore(path, sideFiles.contains("-wal") ? 1 : 2, kMiB / 4);
        if (sideFiles.contains("-wal")) QVERIFY(addRunAndDie(path));
        if (sideFiles == "-wal") QVERIFY(fs::remove(sideFileOf(path, "-shm")));
        if (sideFiles == "-journal") {
            QVERIFY(runsUntilKilled([&] {
                sqlite::Database database(path, false);
                database.execute(
                    "PRAGMA journal_mode = DELETE; PRAGMA cache_size = 1; BEGIN; DELETE FROM steps;"
                    " UPDATE checkpoint_tensors SET elements = zeroblob(length(elements))");
                _exit(0);
            }));
            QVERIFY(fs::exists(sideFileOf(path, "-journal")));
        }
        std::vector<Path> locked;
        if (readOnly.contains("folder")) locked.push_back(folder.path());
        if (readOnly.contains("file")) locked.push_back(path);
        const auto guard = makeReadOnly(locked);
        const auto before = filesIn(folder.path());

        QCOMPARE(intactRunIds(path), "1 2");
        Store store(path, Existing);
        store.copyTo(elsewhere / "copy");
        QCOMPARE(intactRunIds(elsewhere / "copy"), "1 2");
        for (const std::function<void()>& write : std::vector<std::function<void()>>{
                 [&] { store.rename(1, "a"); }, [&] { store.annotate(1, "a"); }, [&] { store.remove({1}, false); },
                 [&] { store.checkpoints().rewind({1}); }, [&] { addRun(store); }, [&] { const RunLock runLock(path); },
                 [&] { const Store created(path, CreateIfMissing); }})
            VERIFY_CONTAINS(refusalOf(write), "the store is read-only, as you have no permission");
        QCOMPARE(store.list().size(), 2U);
        QVERIFY(filesIn(folder.path()) == before);
    }

    void aReadOnlyStoreOfAnOlderFormatIsRead() {
        const TempDir folder;
        const Path path =
            folder.write("old", contentsOf(Path(MANTISSA_SOURCE_DIR) / "tests/fixtures/released/d791957/runs.sqlite"));
        const auto guard = makeReadOnly({folder.path(), path});
        const auto before = filesIn(folder.path());
        Store store(path, Existing);
        QCOMPARE(store.load(1).steps.size(), 60U);
        QVERIFY(store.load(2).events.at(2).isSkip());
        VERIFY_CONTAINS(refusalOf([&] { store.rename(1, "lost with the copy"); }), "read-only");
        QVERIFY(filesIn(folder.path()) == before);
    }

    void aReaderThatCannotKeepInStepWithAWriterSaysSo() {
        const TempDir folder;
        makeStore(folder / "a", 1);
        fs::last_write_time(folder / "a", fs::last_write_time(folder / "a") - std::chrono::hours(1));
        sqlite::Database reader = sqlite::Database::readOnly(folder / "a", false);
        sqlite::Database(folder / "a", false).execute("DELETE FROM steps; PRAGMA wal_checkpoint");
        VERIFY_CONTAINS(refusalOf([&] { reader.prepare("SELECT 1 FROM steps WHERE step < 0").next(); }),
                        "while it was being read");
    }

    void runsAreListedAndDeletedOnAFullDisk_data() {
        QTest::addColumn<QString>("state");
        for (const char* state : {"closed", "with a log that does not fit", "rollback journal", "without auto_vacuum"})
            QTest::newRow(state) << state;
    }

    void runsAreListedAndDeletedOnAFullDisk() {
        if (!mayMount_) QSKIP("This process may not mount a tmpfs.");
        QFETCH(QString, state);
        const SmallDisk disk(16 * kMiB);
        const Path path = disk.store();
        const bool hasLog = state.contains("log");
        makeStore(path, hasLog ? 2 : 3, 2 * kMiB);
        if (hasLog) QVERIFY(addRunAndDie(path, 2 * kMiB));
        if (state.contains("rollback")) sqlite::Database(path, false).execute("PRAGMA journal_mode = DELETE");
        if (state.contains("vacuum")) sqlite::Database(path, false).execute("PRAGMA auto_vacuum = NONE; VACUUM");
        disk.fill();
        QCOMPARE(disk.freeBytes(), 0U);

        QCOMPARE(intactRunIds(path), "1 2 3");
        disk.fill();
        QVERIFY(Store(path, Existing).remove({1}, false));
        QVERIFY(disk.freeBytes() > 19 * kMiB / 10);
        QVERIFY(!fs::is_symlink(sideFileOf(path, "-wal")) && !fs::is_symlink(sideFileOf(path, "-journal")));
        QCOMPARE(intactRunIds(path), "2 3");
        QVERIFY(passesIntegrityCheck(path));
    }

    void withNoOtherDiskTheReserveIsUsedAndWithoutOneNothingIsRisked() {
        if (!mayMount_) QSKIP("This process may not mount a tmpfs.");
        const SmallDisk disk(64 * kMiB);
        const Path path = disk.store();
        makeStore(path, 3, 6 * kMiB);
        RunLock(path).reserveSpace();
        // No other folder has room for a journal.
        const std::vector<Path> others{"/var/tmp", "/dev/shm", "/tmp", fs::temp_directory_path()};
        std::vector<Path> locked;
        const auto unlock = qScopeGuard([&] {
            for (const Path& folder : std::views::reverse(locked)) umount2(folder.c_str(), MNT_DETACH);
        });
        for (const Path& folder : others) {
            if (!fs::exists(folder) || std::ranges::count(locked, folder) > 0) continue;
            // Only this process sees these mounts.
            if (mount(folder.c_str(), folder.c_str(), nullptr, MS_BIND | MS_REC, nullptr) == 0)
                locked.push_back(folder);
            if (locked.empty() || locked.back() != folder ||
                mount(nullptr, folder.c_str(), nullptr, MS_REMOUNT | MS_BIND | MS_RDONLY, nullptr) != 0)
                QSKIP("This process may not make the temporary folders read-only.");
        }
        QVERIFY(!spareJournalFolder(path));

        disk.fill();
        QVERIFY(Store(path, Existing).remove({1}, false));
        QVERIFY(disk.freeBytes() > 9 * kMiB);
        disk.fill();
        QString failure;
        try {
            Store(path, Existing).remove({2}, false);
        } catch (const sqlite::DiskFull& error) {
            failure = error.what();
        }
        VERIFY_CONTAINS(failure, "Nothing was deleted");
        QCOMPARE(intactRunIds(path), "2 3");
    }

    void aProcessKilledWithItsJournalElsewhereLosesNothing() {
        const TempDir folder, elsewhere;
        const Path path = folder / "a";
        makeStore(path, 2);
        QVERIFY(addRunAndDie(path));
        QVERIFY(runsUntilKilled([&] {
            sqlite::Database database = sqlite::Database::withJournalIn(path, elsewhere.path());
            database.execute("DELETE FROM runs WHERE id = 1; BEGIN; DELETE FROM steps");
            _exit(0);
        }));
        const Path moved = fs::read_symlink(sideFileOf(path, "-wal"));
        fs::rename(moved, elsewhere / "away");
        VERIFY_CONTAINS(refusalOf([&] { intactRunIds(path); }), "is not on this machine");
        fs::rename(elsewhere / "away", moved);
        QCOMPARE(intactRunIds(path), "2 3");
        QVERIFY(fs::is_empty(elsewhere.path()) && !fs::is_symlink(sideFileOf(path, "-wal")) &&
                passesIntegrityCheck(path));
    }

    void onANetworkAStoreHasARollbackJournal() {
        constexpr uint32_t kCifs = 0xFF53'4D42, kLustre = 0x0BD0'0BD0, kGpfs = 0x4750'4653, kFuse = 0x6573'5546;
        for (const uint32_t type : std::to_array<uint32_t>({NFS_SUPER_MAGIC, kCifs, kLustre, kGpfs, kFuse})) {
            const TempDir folder;
            const auto local = pretend(EXT4_SUPER_MAGIC);
            makeStore(folder / "old", 1);
            QVERIFY(isInWalMode(folder / "old") && addRunAndDie(folder / "old"));
            const auto network = pretend(type);
            QCOMPARE(intactRunIds(folder / "old"), "1 2");
            QVERIFY(!isInWalMode(folder / "old") && !fs::exists(folder / "old-wal"));
            makeStore(folder / "old", 1);
            makeStore(folder / "new", 1);
            QVERIFY(!isInWalMode(folder / "old") && !isInWalMode(folder / "new"));
        }
    }

    void onANetworkAnotherProgramsDatabaseKeepsItsJournalMode() {
        const TempDir folder;
        sqlite::Database(folder / "a", true).execute("PRAGMA journal_mode = WAL; CREATE TABLE notes (words)");
        const auto network = pretend(NFS_SUPER_MAGIC);
        VERIFY_CONTAINS(refusalOf([&] { makeStore(folder / "a", 1); }), "not a Mantissa store");
        QVERIFY(isInWalMode(folder / "a"));
    }

    void onANetworkSeveralProcessesOpenAStoreAtOnce() {
        const TempDir folder;
        makeStore(folder / "old", 1);
        const auto network = pretend(NFS_SUPER_MAGIC);
        for (const char* name : {"old", "new"}) {
            std::vector<std::future<void>> writers(6);
            for (auto& writer : writers) writer = std::async(std::launch::async, [&] { makeStore(folder / name, 1); });
            for (auto& writer : writers) writer.get();
        }
        QCOMPARE(intactRunIds(folder / "old"), "1 2 3 4 5 6 7");
        QCOMPARE(intactRunIds(folder / "new"), "1 2 3 4 5 6");
    }

    void onANetworkASlowExportDoesNotHoldUpTraining() {
        const TempDir folder;
        const auto network = pretend(NFS_SUPER_MAGIC);
        makeStore(folder / "a", 2);
        Store(folder / "a", Existing).forEachChunk(1, true, [&](const RunLog&) {
            StoreWriter writer(folder / "a", {2});
            writer.post({0, StepRecord{101}});
            writer.finish();
            QVERIFY(writer.takeWarnings().empty());
        });
        QCOMPARE(Store(folder / "a", Existing).load(2).steps.size(), 101U);
    }
};

REGISTER_TEST_CLASS(StoreDisksTest)
#include "store_disks_test.moc"
