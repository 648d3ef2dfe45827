#pragma once

#include "engine/io/json.h"
#include "engine/numerics/policy.h"

namespace mantissa {

struct KerasDtype {
    std::optional<Policy> policy{};              // Empty if the layer follows the global policy.
    std::string note{};                          // Tells the user what is lost in the import, if anything.
    std::optional<int64_t> amaxHistoryLength{};  // Of a float8 policy.
};

/// Reads a layer's dtype in any of the forms that Keras has saved it in. Throws InputError.
KerasDtype readKerasDtype(const JsonCursor& dtype);

/// Whether a layer's dtype is an integer type, as that of a layer which outputs indices may be.
bool isIntegerDtype(const JsonCursor& dtype);

}  // namespace mantissa
