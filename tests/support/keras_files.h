#pragma once

// Finding, reading and altering .keras archives in tests.

#include "engine/io/disk.h"
#include "engine/io/json.h"

namespace mantissa::testing {

/// Returns the path of a file that Keras itself wrote, such as "3.16/rmsprop.keras".
Path kerasFixture(const std::string& name);

/// Returns the bytes of one file inside the archive, such as "config.json".
std::string readKerasEntry(const Path& archive, const std::string& name);
/// Returns a setting of a layer, as the archive's config.json has it.
Value savedSetting(const Path& archive, const std::string& layer, const std::string& key);

/// Writes a copy of the archive in which the entry `name` holds `bytes`. Returns `copy`.
Path copyWithEntry(const Path& archive, const std::string& name, const std::string& bytes, const Path& copy);
/// Writes a copy of the archive with every `from` in the entry `name` replaced by `to`. Returns `copy`.
Path copyWithReplacement(const Path& archive, const std::string& name, const char* from, const char* to,
                         const Path& copy);

}  // namespace mantissa::testing
