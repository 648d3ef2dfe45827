#include "engine/store/sqlite.h"

#include <sqlite3.h>

#include <cmath>
#include <limits>

#include "engine/support/error.h"

namespace mantissa::sqlite {

Database::Database(const Path& path, bool create) : path_(path) {
    constexpr int kPatienceMilliseconds = 30'000;
    sqlite3* opened = nullptr;
    // An absolute path can be neither a URI nor ":memory:".
    const int status =
        sqlite3_open_v2(std::filesystem::absolute(path).c_str(), &opened,
                        SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX | (create ? SQLITE_OPEN_CREATE : 0), nullptr);
    connection_.reset(opened, sqlite3_close_v2);
    if (status != SQLITE_OK) fail();
    sqlite3_busy_timeout(opened, kPatienceMilliseconds);
}

void Database::fail() const {
    const int fault = sqlite3_errcode(connection_.get());
    if (fault == SQLITE_NOTADB)
        refuse(path_.string(), ": this is not a Mantissa store. Name another file with --store.");
    if (fault == SQLITE_FULL || fault == SQLITE_IOERR) {
        throw std::runtime_error(text(path_.string(),
                                      fault == SQLITE_FULL ? ": the disk is full" : ": the disk is full or failing",
                                      ". What the store already held is unharmed."));
    }
    if (fault == SQLITE_CORRUPT)
        refuse(path_.string(), ": the store is damaged or cut off. Name another file with --store.");
    refuse(path_.string(), ": cannot use the store: ", sqlite3_errmsg(connection_.get()), ".");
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
