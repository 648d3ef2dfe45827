#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "engine/ops/shape.h"

namespace mantissa {

class OpenFile;

/// How elements lie in a file. The first four are the types that an Array holds in memory, in their order there.
enum class ElementType { Float32, Float64, Int32, Uint8, Float16, Bfloat16 };

constexpr size_t bytesPerElement(ElementType type) {
    using enum ElementType;
    return type == Uint8 ? 1 : type == Float64 ? 8 : type == Float32 || type == Int32 ? 4 : 2;
}

/// Elements that stay in a file until they are needed, so that copying a large model's weights copies nothing.
struct FileElements {
    std::shared_ptr<const OpenFile> file;
    uint64_t offset;
    int64_t count;
    ElementType type;
    /// If set, this throws an InputError for damaged bytes. It is called before they are all read.
    std::function<void()> verify{};

    size_t bytes() const { return static_cast<size_t>(count) * bytesPerElement(type); }
    double at(int64_t index) const;
    bool operator==(const FileElements& other) const {
        return file == other.file && offset == other.offset && count == other.count && type == other.type;
    }
};

/// Arrays that come to more than this together, such as a checkpoint's, are kept in a file and not in memory.
inline constexpr size_t kMaxBytesInMemory = size_t{128} << 20U;

/// An n-dimensional array on the host, for data, weights and results. It can hold bytes, to keep image sets small.
struct Array {
    using Values =
        std::variant<std::vector<float>, std::vector<double>, std::vector<int32_t>, std::vector<uint8_t>, FileElements>;

    Shape shape;
    Values values;

    int64_t size() const { return elementCount(shape); }
    int64_t rows() const { return shape.empty() ? 0 : shape.front(); }

    double at(int64_t index) const {
        return std::visit(
            [index](const auto& all) {
                if constexpr (requires { all.file; }) {
                    return all.at(index);
                } else {
                    return static_cast<double>(all[static_cast<size_t>(index)]);
                }
            },
            values);
    }
    bool operator==(const Array&) const = default;
};

/// Returns the type that the values have in memory, where 16-bit floats are widened to float32.
ElementType heldTypeOf(const Array::Values& values);
size_t heldBytesOf(const Array::Values& values);
/// Makes values in memory from little-endian bytes.
Array::Values valuesFromBytes(ElementType type, std::span<const std::byte> bytes);
/// Returns the values themselves if they are in memory, and otherwise reads them. Throws InputError.
Array::Values inMemory(Array::Values values);
/// Calls use(part) for consecutive parts of the values, each in memory and, if read from a file, small.
void forEachPart(const Array::Values& values, const std::function<void(const Array::Values&)>& use);
/// As forEachPart(), with the bytes of each part in heldTypeOf(values).
void forEachPartAsBytes(const Array::Values& values, const std::function<void(std::span<const std::byte>)>& use);
/// Appends the values to a temporary file, and returns them as they lie there. Throws InputError.
FileElements appendTo(const std::shared_ptr<OpenFile>& file, const Array::Values& values);

/// Calls `visit` with the values as a std::vector. Those in a file are read first, and stay in memory only if `values`
/// can be changed.
template <class Visit, class Values>
auto visitValues(const Visit& visit, Values&& values) {
    std::remove_reference_t<Values>* held = &values;
    Array::Values loaded;
    if (std::holds_alternative<FileElements>(values)) {
        loaded = inMemory(values);
        if constexpr (std::is_const_v<std::remove_reference_t<Values>>) {
            held = &loaded;
        } else {
            values = std::move(loaded);
        }
    }
    if (auto* const floats = std::get_if<std::vector<float>>(held)) return visit(*floats);
    if (auto* const doubles = std::get_if<std::vector<double>>(held)) return visit(*doubles);
    if (auto* const integers = std::get_if<std::vector<int32_t>>(held)) return visit(*integers);
    return visit(std::get<std::vector<uint8_t>>(*held));
}

struct NamedArray {
    std::string name;
    Array array;

    bool operator==(const NamedArray&) const = default;
};

/// The values of a model's variables, keyed by "LAYER/WEIGHT", like a PyTorch state_dict.
using Weights = std::map<std::string, Array>;

}  // namespace mantissa
