// Naming, annotating, deleting and copying runs.

#include <QFile>
#include <QTemporaryFile>

#include "engine/store/store.h"

namespace mantissa {
namespace {

constexpr size_t kLongestName = 400, kLongestNote = 100'000;

}  // namespace

void Store::rename(int64_t id, const std::string& name) {
    if (name.size() > kLongestName) refuse("the name is past the limit of ", kLongestName, " bytes.");
    if (name.find_first_of("\r\n") != std::string::npos) refuse("a name has one line. Put the rest in the run's note.");
    database_.prepare("UPDATE runs SET name = ? WHERE id = ?").with(name, summary(id).info.id).next();
}

void Store::annotate(int64_t id, const std::string& note) {
    if (note.size() > kLongestNote) refuse("the note is past the limit of ", kLongestNote, " bytes.");
    database_.prepare("UPDATE runs SET note = ? WHERE id = ?").with(note, summary(id).info.id).next();
}

void Store::remove(const std::vector<int64_t>& ids, bool onlyBackups) {
    const RunClaim claim(path());  // So that none is resumed meanwhile.
    database_.transaction([&] {
        for (const int64_t id : ids) {
            if (summary(id).tally.status == RunStatus::Running || !claim.take(id))
                refuse("run ", id, " is still going. Stop it first.");
            for (const char* table : {"backups", "backup_bytes", "checkpoints", "checkpoint_tensors"})
                database_.prepare(text("DELETE FROM ", table, " WHERE run = ?")).with(id).next();
            if (!onlyBackups) database_.prepare("DELETE FROM runs WHERE id = ?").with(id).next();
        }
    });
    // A store of an earlier version is rewritten once.
    const bool isIncremental = database_.queryInteger("PRAGMA auto_vacuum") != 0;
    database_.execute(isIncremental ? "PRAGMA incremental_vacuum" : "PRAGMA auto_vacuum = INCREMENTAL; VACUUM");
    // Not TRUNCATE, which would hold up every writer for as long as any reader reads.
    database_.execute("PRAGMA wal_checkpoint(PASSIVE)");
}

void Store::copyTo(const Path& copy) {
    if (std::error_code ignored; std::filesystem::exists(copy, ignored))
        refuse(copy.string(), ": there is such a file already. Name a new one.");
    within(copy.string(), [&] { requireWritableFile(copy); });
    QTemporaryFile part(QFile::decodeName(std::filesystem::absolute(copy).c_str()));
    if (part.open()) database_.prepare("VACUUM INTO ?").with(QFile::encodeName(part.fileName()).toStdString()).next();
    if (!part.rename(QFile::decodeName(copy.c_str())))
        refuse(copy.string(), ": cannot write it: ", part.errorString().toStdString(), ".");
    part.setAutoRemove(false);
}

}  // namespace mantissa
