#pragma once

#include "engine/runs/store/sqlite.h"

namespace mantissa {

/// The store's format, which SQLite keeps as its user_version. docs/reference/files.md describes the tables.
inline constexpr int64_t kStoreVersion = 8;
/// The format of the first release.
inline constexpr int64_t kOldestStoreVersion = 4;

/// Returns the store's format, or 0 for an empty database if `mayBeEmpty`. Throws InputError for another program's
/// database, and for a format that this program does not read.
int64_t readStoreVersion(sqlite::Database& database, bool mayBeEmpty);

/// Creates the tables of an empty database, or migrates an older store, in one transaction.
void upgradeStore(sqlite::Database& database, bool mayBeEmpty);

[[noreturn]] void refuseDamagedStore(const sqlite::Database& database);

}  // namespace mantissa
