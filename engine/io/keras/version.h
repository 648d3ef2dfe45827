#pragma once

#include <compare>

namespace mantissa {

/// Of the Keras that saved a file. tf-keras counts as Keras 2.
struct KerasVersion {
    int series = 3;
    int release = 0;

    bool isKeras2() const { return series < 3; }

    auto operator<=>(const KerasVersion&) const = default;
};

}  // namespace mantissa
