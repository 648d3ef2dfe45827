#pragma once

#include "engine/project/data_spec.h"
#include "engine/support/cancelled.h"

namespace mantissa {

/// Of all that the data and its validation data hold. It stays the same when they are moved or copied, when a text's
/// line breaks or encoding change, and when an archive is packed again. Throws an InputError that names the file.
std::string digestOfData(const DataSpec& spec, const Cancelled& cancelled = {});

}  // namespace mantissa
