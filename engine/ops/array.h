#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <variant>
#include <vector>

#include "engine/ops/shape.h"

namespace mantissa {

/// An n-dimensional array in host memory, for data, weights and results. It can hold bytes, to keep image sets small.
struct Array {
    using Values = std::variant<std::vector<float>, std::vector<double>, std::vector<int32_t>, std::vector<uint8_t>>;

    Shape shape;
    Values values;

    int64_t size() const { return elementCount(shape); }
    int64_t rows() const { return shape.empty() ? 0 : shape.front(); }

    double at(int64_t index) const {
        return std::visit([index](const auto& all) { return static_cast<double>(all[static_cast<size_t>(index)]); },
                          values);
    }

    bool operator==(const Array&) const = default;
};

struct NamedArray {
    std::string name;
    Array array;

    bool operator==(const NamedArray&) const = default;
};

/// The values of a model's variables, keyed by "LAYER/WEIGHT", like a PyTorch state_dict.
using Weights = std::map<std::string, Array>;

}  // namespace mantissa
