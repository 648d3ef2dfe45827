#pragma once

#include "engine/runs/store/sqlite.h"

namespace mantissa {

/// Format 4 kept an event's type, and a run's policy and arithmetic, only as English. This gives each a column of its
/// own. Call it inside a transaction. Throws InputError.
void migrateFromFormat4(sqlite::Database& database);
/// Adds the columns of the verdict and its evidence, which stay empty for the runs that are there.
void migrateFromFormat5(sqlite::Database& database);
/// Adds the column for the rank of a watched job's event.
void migrateFromFormat6(sqlite::Database& database);
/// Adds the column for what recipes do to a layer. Up to format 7, mxfp8 and nvfp4 were other recipes than today's, so
/// the runs that used them get the options that spell those out.
void migrateFromFormat7(sqlite::Database& database);

}  // namespace mantissa
