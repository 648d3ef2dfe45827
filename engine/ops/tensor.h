#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "engine/numerics/format.h"
#include "engine/numerics/rounding.h"
#include "engine/ops/shape.h"

namespace mantissa {

/// A tensor's index in its program.
using TensorId = size_t;
inline constexpr TensorId kNoTensor = ~TensorId{0};

/// The address of each tensor of a program, by id.
using Addresses = std::span<std::byte* const>;

enum class TensorKind {
    Real,
    Integer,
    /// Doubles that the host sets or reads, such as the loss. They do not make an operation a float64 one.
    HostScalar,
};

/// How elements lie in memory. A storage may be wider than the format whose values it holds.
enum class Storage { Float64, Float32, Bfloat16, Float16, Int32 };

constexpr size_t bytesPerElement(Storage storage) {
    return storage == Storage::Float64 ? 8 : storage == Storage::Bfloat16 || storage == Storage::Float16 ? 2 : 4;
}

/// A custom policy's rounding for one tensor. The planner turns it into operations, so back ends never see one.
struct RoundingSpec {
    std::optional<Format> gradient{};  // Set if the tensor's gradient has a different format.
    RoundingRule rounding{};

    bool operator==(const RoundingSpec&) const = default;
};

struct TensorType {
    Shape shape;
    Format format = kFloat32;
    TensorKind kind = TensorKind::Real;
    Storage storage = Storage::Float32;  // Chosen by the back end when a plan is made.
    RoundingSpec roundingSpec{};

    static TensorType withRounding(Shape shape, Format format, const RoundingSpec& roundingSpec) {
        return {.shape = std::move(shape), .format = format, .roundingSpec = roundingSpec};
    }
    static TensorType integers(Shape shape) {
        return {std::move(shape), kFloat64, TensorKind::Integer, Storage::Int32};
    }
    static TensorType hostScalars(int64_t count) {
        return {{count}, kFloat64, TensorKind::HostScalar, Storage::Float64};
    }

    int64_t size() const { return elementCount(shape); }
    size_t bytes() const { return static_cast<size_t>(size()) * bytesPerElement(storage); }
    bool isReal() const { return kind == TensorKind::Real; }

    TensorType gradientType() const {
        return withRounding(shape, roundingSpec.gradient.value_or(format), {.rounding = roundingSpec.rounding});
    }

    bool operator==(const TensorType&) const = default;
};

/// Element-by-element access to a tensor in host memory. Setting an element rounds it to the tensor's format.
class Elements {
public:
    Elements(const TensorType& type, void* address) : type_(&type), address_(address) {}

    const TensorType& type() const { return *type_; }
    const Shape& shape() const { return type_->shape; }
    int64_t size() const { return type_->size(); }

    double operator[](int64_t index) const {
        switch (type_->storage) {
            case Storage::Float64: return static_cast<const double*>(address_)[index];
            case Storage::Float32: return static_cast<const float*>(address_)[index];
            case Storage::Bfloat16: return widenBfloat16(static_cast<const uint16_t*>(address_)[index]);
            case Storage::Float16: return widenFloat16(static_cast<const uint16_t*>(address_)[index]);
            case Storage::Int32: break;
        }
        return static_cast<const int32_t*>(address_)[index];
    }

    void set(int64_t index, double value, const RoundingRule& rule = {}, uint32_t noise = 0) const {
        const double rounded = type_->format == kFloat64 ? value : roundTo(value, type_->format, rule, noise);
        switch (type_->storage) {
            case Storage::Float64: static_cast<double*>(address_)[index] = rounded; break;
            case Storage::Float32: static_cast<float*>(address_)[index] = static_cast<float>(rounded); break;
            case Storage::Bfloat16:
                static_cast<uint16_t*>(address_)[index] = packBfloat16(static_cast<float>(rounded));
                break;
            case Storage::Float16:
                static_cast<uint16_t*>(address_)[index] = packFloat16(static_cast<float>(rounded));
                break;
            case Storage::Int32: static_cast<int32_t*>(address_)[index] = static_cast<int32_t>(rounded); break;
        }
    }

private:
    const TensorType* type_;
    void* address_;
};

}  // namespace mantissa
