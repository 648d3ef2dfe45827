#include "engine/runs/store/sqlite.h"

#include <sqlite3.h>

#include <QByteArray>
#include <cmath>
#include <limits>

#include "engine/runs/store/file_system.h"
#include "engine/runs/store/sqlite_vfs.h"

namespace mantissa::sqlite {
namespace {

std::string percentEncoded(const Path& path) {
    return QByteArray(std::filesystem::absolute(path).c_str()).toPercentEncoding("/").toStdString();
}

std::string uriOf(const Path& path, const std::string& query = "") {
    return "file://" + percentEncoded(path) + '?' + query;
}

}  // namespace

Database::Database(Path path, const std::string& uri, int flags) : path_(std::move(path)) {
    sqlite3* opened = nullptr;
    const int status = sqlite3_open_v2(uri.c_str(), &opened, flags | SQLITE_OPEN_URI | SQLITE_OPEN_NOMUTEX, storeVfs());
    connection_.reset(opened, sqlite3_close_v2);
    if (status != SQLITE_OK) fail();
    setBusyTimeout(kBusyTimeout);
}

Database::Database(const Path& path, bool create)
    : Database(path, uriOf(path), SQLITE_OPEN_READWRITE | (create ? SQLITE_OPEN_CREATE : 0)) {}

Database Database::readOnly(const Path& path, bool mayShareMemory) {
    constexpr const char* kAnyRead = "PRAGMA schema_version";
    std::error_code missing;
    const Path log = sideFileOf(path, "-wal");
    if (mayShareMemory && std::filesystem::exists(log, missing)) {
        Database shared(path, uriOf(path, "no_side_files=1&readonly_shm=1"), SQLITE_OPEN_READONLY);
        if (sqlite3_exec(shared.connection_.get(), kAnyRead, nullptr, nullptr, nullptr) == SQLITE_OK) return shared;
    }
    Database database(path, uriOf(path, "no_side_files=1&shared_lock_only=1"), SQLITE_OPEN_READONLY);
    sqlite3_db_config(database.connection_.get(), SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, nullptr);
    decltype(watchedFiles_) files;
    for (const Path& file : {path, log}) {
        const auto changed = std::filesystem::last_write_time(file, missing);
        if (!missing) files.emplace_back(file, changed);
    }
    database.execute("PRAGMA locking_mode = EXCLUSIVE");
    database.execute(kAnyRead);
    if (database.isInWalMode()) {
        database.watchedFiles_ = std::move(files);
    } else {
        // With a rollback journal, the lock of each read is enough. The next read lets go of this one.
        database.execute("PRAGMA locking_mode = NORMAL");
        database.execute(kAnyRead);
    }
    return database;
}

Database Database::withJournalIn(const Path& path, const Path& folder) {
    Database database(path, uriOf(path, "journal_folder=" + percentEncoded(folder)), SQLITE_OPEN_READWRITE);
    database.execute("PRAGMA locking_mode = EXCLUSIVE");
    return database;
}

Database Database::temporaryCopy(const Path& name) {
    Database copy(name, "", SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE);
    copy.execute("PRAGMA cache_size = -262144");  // Up to 256 MiB stay in memory, as the disk may be full.
    sqlite3_backup* const backup = sqlite3_backup_init(copy.connection_.get(), "main", connection_.get(), "main");
    if (backup == nullptr) copy.fail();
    const int status = sqlite3_backup_step(backup, -1);
    if (sqlite3_backup_finish(backup) != SQLITE_OK || status != SQLITE_DONE) copy.fail();
    requireUnchanged();
    return copy;
}

void Database::setBusyTimeout(std::chrono::milliseconds timeout) {
    sqlite3_busy_timeout(connection_.get(), static_cast<int>(timeout.count()));
}

bool Database::isInWalMode() {
    Statement mode = prepare("PRAGMA journal_mode");
    return mode.next() && mode.string(0) == "wal";
}

void Database::requireUnchanged() const {
    for (const auto& [file, changed] : watchedFiles_) {
        if (std::error_code ignored; std::filesystem::last_write_time(file, ignored) != changed)
            refuse("{}: another process wrote to the store while it was being read. Try again.", path_.string());
    }
}

void Database::fail() const {
    requireUnchanged();
    const int code = sqlite3_errcode(connection_.get()), extendedCode = sqlite3_extended_errcode(connection_.get());
    if (code == SQLITE_BUSY)
        throw Busy(
            fmt::format("{}: another process is keeping the store locked. Try again when it is done.", path_.string()));
    if (extendedCode == SQLITE_READONLY_ROLLBACK)
        throw NeedsRollback(fmt::format("{}: a write to the store was cut off. Try again.", path_.string()));
    if (extendedCode == SQLITE_IOERR_LOCK || extendedCode == SQLITE_IOERR_RDLOCK)
        refuse(Remedy::ChooseStore, "{}: its file system cannot lock files. Use a store on a local disk.",
               path_.string());
    if (code == SQLITE_NOTADB)
        refuse(Remedy::ChooseStore, "{}: this is not a Mantissa store. Use another file.", path_.string());
    if (code == SQLITE_FULL || code == SQLITE_IOERR) {
        throw DiskFull(fmt::format("{}{}. What the store already held is unharmed.", path_.string(),
                                   code == SQLITE_FULL ? ": the disk is full" : ": the disk is full or failing"));
    }
    if (code == SQLITE_CORRUPT)
        refuse(Remedy::ChooseStore, "{}: the store is damaged or cut off. Use another file.", path_.string());
    refuse("{}: cannot use the store: {}.", path_.string(), sqlite3_errmsg(connection_.get()));
}

void Database::execute(const char* sql) {
    if (sqlite3_exec(connection_.get(), sql, nullptr, nullptr, nullptr) != SQLITE_OK) fail();
}

Statement Database::prepare(const std::string& sql) {
    sqlite3_stmt* statement = nullptr;
    if (sqlite3_prepare_v2(connection_.get(), sql.c_str(), -1, &statement, nullptr) != SQLITE_OK) fail();
    return {*this, statement};
}

int64_t Database::queryInteger(const std::string& sql) {
    Statement query = prepare(sql);
    return query.next() ? query.integer(0) : 0;
}

int64_t Database::lastRowId() const {
    return sqlite3_last_insert_rowid(connection_.get());
}

void Database::transaction(const std::function<void()>& work, const char* begin) {
    execute(begin);
    try {
        work();
        execute("COMMIT");
    } catch (...) {
        sqlite3_exec(connection_.get(), "ROLLBACK", nullptr, nullptr, nullptr);
        throw;
    }
}

Statement::Statement(const Database& database, sqlite3_stmt* statement)
    : database_(&database), statement_(statement, sqlite3_finalize) {}

void Statement::reset() {
    sqlite3_reset(statement_.get());
}

bool Statement::next() {
    const int status = sqlite3_step(statement_.get());
    if (status != SQLITE_ROW && status != SQLITE_DONE) database_->fail();
    if (status == SQLITE_DONE) database_->requireUnchanged();
    return status == SQLITE_ROW;
}

void Statement::bind(int position, int64_t value) {
    sqlite3_bind_int64(statement_.get(), position, value);
}

void Statement::bind(int position, std::optional<double> value) {
    if (!value) {
        sqlite3_bind_null(statement_.get(), position);
    } else if (std::isnan(*value)) {
        bind(position, std::string("nan"));
    } else {
        sqlite3_bind_double(statement_.get(), position, *value);
    }
}

void Statement::bind(int position, const std::string& value) {
    sqlite3_bind_text64(statement_.get(), position, value.data(), value.size(), SQLITE_TRANSIENT, SQLITE_UTF8);
}

void Statement::bind(int position, std::optional<int64_t> value) {
    value ? bind(position, *value) : bind(position, std::optional<double>());
}

void Statement::bind(int position, std::span<const std::byte> blob) {
    sqlite3_bind_blob64(statement_.get(), position, blob.data(), blob.size(), SQLITE_TRANSIENT);
}

bool Statement::isNull(int column) const {
    return sqlite3_column_type(statement_.get(), column) == SQLITE_NULL;
}

int64_t Statement::integer(int column) const {
    return sqlite3_column_int64(statement_.get(), column);
}

std::optional<double> Statement::optionalReal(int column) const {
    sqlite3_value* const value = sqlite3_column_value(statement_.get(), column);
    const int type = sqlite3_value_type(value);
    if (type == SQLITE_NULL) return std::nullopt;
    return type == SQLITE_TEXT ? std::numeric_limits<double>::quiet_NaN() : sqlite3_value_double(value);
}

std::string Statement::string(int column) const {
    const auto* const bytes = static_cast<const char*>(sqlite3_column_blob(statement_.get(), column));
    return {bytes, bytes + sqlite3_column_bytes(statement_.get(), column)};
}

}  // namespace mantissa::sqlite
