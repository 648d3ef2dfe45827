#pragma once

// What a column is for, where the user has not said, going by its name and its values.

#include "engine/data/tables/columns.h"

namespace mantissa {

/// In lower case: "sampleID" and "Sample id" both give "sample" and "id".
std::vector<std::string> wordsOfName(const std::string& name);

/// In rising order, without the missing ones.
std::vector<double> distinctValues(const Column& column);

/// Sets `uselessAs` for numbers that only tell rows apart. A table that is sorted by its target would leak it through
/// them. `isIndex` says that the column comes first and has no name, as pandas's index does.
void markIfIdentifier(Column& column, bool isIndex);
/// The same for text that is no set of categories.
void markIfFreeText(Column& column);

size_t likelyTarget(const std::vector<Column>& columns, DataTask task);
bool looksLikeClasses(const Column& column);

}  // namespace mantissa
