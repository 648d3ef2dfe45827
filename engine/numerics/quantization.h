#pragma once

#include <array>
#include <cstdint>

#include "engine/numerics/format.h"
#include "engine/numerics/rounding.h"

namespace mantissa {

/// The two operands of each of a layer's three products: the forward one (fprop), and those that give the gradient of
/// its input (dgrad) and of its weight (wgrad). A "gradient" here is that of the layer's output.
enum class OperandRole : uint8_t { FpropInput, FpropWeight, DgradGradient, DgradWeight, WgradGradient, WgradInput };

inline constexpr std::array kOperandRoles{OperandRole::FpropInput,    OperandRole::FpropWeight,
                                          OperandRole::DgradGradient, OperandRole::DgradWeight,
                                          OperandRole::WgradGradient, OperandRole::WgradInput};

/// The three tensors that those operands are made from.
enum class OperandTensor : uint8_t { Input, Weight, Gradient };

constexpr OperandTensor tensorOf(OperandRole role) {
    using enum OperandRole;
    if (role == FpropInput || role == WgradInput) return OperandTensor::Input;
    return role == FpropWeight || role == DgradWeight ? OperandTensor::Weight : OperandTensor::Gradient;
}

/// How one operand of a product is quantized: each value becomes a number in the `element` format, times a scale that
/// it shares with others. The scale comes from their amax, which is their largest magnitude.
struct Quantization {
    /// What shares a scale. A row is all the values that one result of the product sums over.
    enum class Granularity : uint8_t { None, Tensor, Row, Block };
    enum class ScaleFormat : uint8_t {
        Float32,
        E8m0,  // A power of two.
        E4m3,  // Times one float32 for the whole tensor, as in NVFP4.
    };
    enum class ScaleRounding : uint8_t {
        Up,  // So that nothing saturates.
        Nearest,
        /// 2^(floor(log2 amax) - the elements' top exponent), as in OCP Microscaling Formats 1.0, section 6.3.
        Ocp,
    };

    Format element = kFloat32;  // Float32 leaves the operand as it is.
    Granularity granularity = Granularity::None;
    ScaleFormat scaleFormat = ScaleFormat::Float32;
    ScaleRounding scaleRounding = ScaleRounding::Up;
    /// A block has so many neighbours along a row, from each of so many rows.
    int16_t blockLength = 0, blockRows = 0;
    /// Whether the amax is the largest of earlier steps, and not the tensor's present one.
    bool isDelayed = false;
    /// Whether each 16 neighbours along a row are first mixed by a random Hadamard transform, which spreads outliers.
    bool hadamard = false;
    /// Whether scales follow torchao's formulas, and not Transformer Engine's. They differ in the order of their
    /// float32 steps, and torchao has a least amax of 1e-12 and no subnormal e4m3 scales.
    bool followsTorchao = false;
    RoundingMode rounding = RoundingMode::Nearest;
    /// Each amax is multiplied by this, which leaves a margin below the largest element.
    float amaxFactor = 1;

    constexpr bool isOn() const { return element != kFloat32; }
    constexpr bool isScaled() const { return isOn() && granularity != Granularity::None; }
    /// Whether the amax of the whole tensor has a part in the scales.
    constexpr bool usesTensorAmax() const {
        return granularity == Granularity::Tensor || scaleFormat == ScaleFormat::E4m3;
    }
    /// Whether each scale has a float32 factor that is the same for the whole tensor.
    constexpr bool hasTensorScale() const { return usesTensorAmax() && scaleFormat != ScaleFormat::E8m0; }

    auto operator<=>(const Quantization&) const = default;
};

}  // namespace mantissa
