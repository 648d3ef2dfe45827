#pragma once

// Heuristics that guess a column's role from its name and values, when the user has not given it.

#include "engine/data/tables/column_parsing.h"

namespace mantissa {

/// Splits a name into lower-case words: "sampleID" and "Sample id" both give "sample" and "id".
std::vector<std::string> splitNameIntoWords(const std::string& name);

/// Returns the column's distinct values in ascending order, without NaN.
std::vector<double> distinctValues(const Column& column);

/// Sets `exclusionReason` for a numeric column of row ids, which would leak the target of a table that is sorted by it.
/// `isIndex` says that the column comes first and has no name, as pandas's index does.
void markIfIdentifier(Column& column, bool isIndex);
/// Sets `exclusionReason` for a text column that holds names or free text, and not categories.
void markIfFreeText(Column& column);

/// Returns the index of the column called "target", "label" or the like, or else of the last plausible column.
size_t likelyTarget(const std::vector<Column>& columns, DataTask task);
/// Whether the column holds text, or only a few distinct integers.
bool looksLikeClasses(const Column& column);

}  // namespace mantissa
