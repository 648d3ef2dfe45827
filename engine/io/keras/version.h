#pragma once

#include <compare>

namespace mantissa {

/// The version of Keras that saved a file, such as 3.16. tf-keras counts as Keras 2.
struct KerasVersion {
    int majorVersion = 3;
    int minorVersion = 0;

    bool isKeras2() const { return majorVersion < 3; }

    auto operator<=>(const KerasVersion&) const = default;
};

}  // namespace mantissa
