#pragma once

#include <chrono>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "engine/io/disk.h"
#include "engine/support/error.h"

struct sqlite3;
struct sqlite3_stmt;

namespace mantissa::sqlite {

class Statement;

/// How long a connection waits for another's lock.
inline constexpr std::chrono::milliseconds kBusyTimeout = std::chrono::seconds(30);

/// No space is left, or the disk failed in a way that SQLite cannot tell from that.
struct DiskFull : std::runtime_error {
    using std::runtime_error::runtime_error;
};

/// Another connection held its lock for longer than this one would wait.
struct Busy : InputError {
    using InputError::InputError;
};

/// A read-only connection found the rollback journal of a write that was cut off.
struct NeedsRollback : InputError {
    using InputError::InputError;
};

/// One connection, for one thread. A failure is a DiskFull or an InputError, and names the file.
class Database {
public:
    /// Makes a database that is not connected.
    Database() = default;
    Database(const Path& path, bool create);
    /// Opens a connection that creates and changes no file, and still reads the rows in a `-wal` file. Without an
    /// existing `-shm` file to use, it cannot keep in step with a writer, so a query fails if the database has changed
    /// since it was opened.
    static Database readOnly(const Path& path, bool mayShareMemory);
    /// Opens a connection whose journal is in `folder`, so that it needs no free space beside the database. It keeps
    /// all other connections out until it is closed.
    static Database withJournalIn(const Path& path, const Path& folder);
    /// Returns a copy of the database that lasts as long as the connection to it. Messages call the copy `name`.
    Database temporaryCopy(const Path& name);

    void setBusyTimeout(std::chrono::milliseconds timeout);
    bool isInWalMode();

    void execute(const char* sql);
    Statement prepare(const std::string& sql);
    /// Returns the first column of the first row, or 0 if there is no row.
    int64_t queryInteger(const std::string& sql);
    int64_t lastRowId() const;
    const Path& path() const { return path_; }

    /// Runs `work` as one transaction, begun by `begin`.
    void transaction(const std::function<void()>& work, const char* begin = "BEGIN IMMEDIATE");

    /// Throws the exception for the connection's last error.
    [[noreturn]] void fail() const;
    /// Throws if what was just read may be a mixture of two states. See readOnly().
    void requireUnchanged() const;

private:
    Database(Path path, const std::string& uri, int flags);

    Path path_;
    std::vector<std::pair<Path, std::filesystem::file_time_type>> watchedFiles_;
    std::shared_ptr<sqlite3> connection_;
};

/// Returns the bytes of an array, to bind as a blob. Statement::numbers() reads them back.
template <class Number>
std::span<const std::byte> blob(const std::vector<Number>& numbers) {
    return std::as_bytes(std::span(numbers));
}

/// A prepared statement. It stores NaN as the text 'nan', because SQLite would turn it into NULL, which here means that
/// there is no value.
class Statement {
public:
    Statement(const Database& database, sqlite3_stmt* statement);

    /// Resets the statement, and binds these values to its parameters.
    template <class... Values>
    Statement& with(const Values&... values) {
        reset();
        int position = 0;
        (bind(++position, values), ...);
        return *this;
    }

    /// Steps to the next row, and returns whether there is one.
    bool next();

    int64_t integer(int column) const;
    std::optional<double> optionalReal(int column) const;
    std::optional<int64_t> optionalInteger(int column) const {
        return isNull(column) ? std::nullopt : std::optional(integer(column));
    }
    double real(int column) const { return optionalReal(column).value_or(0); }
    std::string string(int column) const;
    bool isNull(int column) const;
    /// Reads a blob as an array of numbers, in the machine's byte order.
    template <class Number>
    std::vector<Number> numbers(int column) const {
        const std::string bytes = string(column);
        std::vector<Number> all(bytes.size() / sizeof(Number));
        std::copy_n(bytes.data(), all.size() * sizeof(Number), reinterpret_cast<char*>(all.data()));
        return all;
    }

private:
    void reset();
    void bind(int position, int64_t value);
    void bind(int position, bool value) { bind(position, int64_t{value}); }
    void bind(int position, double value) { bind(position, std::optional(value)); }
    void bind(int position, std::optional<double> value);
    void bind(int position, const std::string& value);
    void bind(int position, std::optional<int64_t> value);
    void bind(int position, std::span<const std::byte> blob);

    const Database* database_;
    std::shared_ptr<sqlite3_stmt> statement_;
};

}  // namespace mantissa::sqlite
