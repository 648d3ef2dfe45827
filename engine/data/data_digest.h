#pragma once

#include "engine/project/data_spec.h"
#include "engine/support/cancelled.h"

namespace mantissa {

/// Returns a hash of the content of the training and validation data. It stays the same when the files are moved or
/// copied, when a text's line breaks or encoding change, and when an archive is repacked. Throws an InputError that
/// names the file.
std::string digestOfData(const DataSpec& spec, const Cancelled& cancelled = {});

}  // namespace mantissa
