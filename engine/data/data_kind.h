#pragma once

#include "engine/project/data_spec.h"

namespace mantissa {

/// The kinds of data source, each of which has its own loader. ArrayFiles includes the generated numeric sets.
enum class DataKind { ArrayFiles, Table, Images, Text };

/// Decides the kind from the spec's task, the path's extension, or what the file or folder holds. It may read the
/// start of the file, but throws no InputError.
DataKind dataKindOf(const DataSpec& spec);

}  // namespace mantissa
