#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "engine/support/text.h"

namespace mantissa {

/// The formats that a run computes in, and whether its device has each in hardware or emulates it.
struct Arithmetic {
    struct Entry {
        std::string format;  // Such as "bfloat16" or "mxfp8 operands".
        bool isNative = false;

        std::string describe() const { return format + (isNative ? ": native" : ": emulated"); }
    };
    std::vector<Entry> entries{};

    bool isAnyEmulated() const { return !std::ranges::all_of(entries, &Entry::isNative); }

    /// Returns a phrase such as "bfloat16: emulated, float32: native".
    std::string describe() const {
        std::vector<std::string> parts(entries.size());
        std::ranges::transform(entries, parts.begin(), &Entry::describe);
        return joined(parts);
    }
};

}  // namespace mantissa
