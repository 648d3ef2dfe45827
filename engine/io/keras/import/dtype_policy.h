#pragma once

#include "engine/io/json.h"
#include "engine/numerics/policy.h"

namespace mantissa {

struct KerasDtype {
    std::optional<Policy> policy{};  // Empty for the global one.
    std::string note{};              // What is not carried over, if anything.
};

/// Reads a layer's dtype in any of the forms that Keras has saved it in. Throws InputError.
KerasDtype readKerasDtype(const JsonPlace& dtype);

}  // namespace mantissa
