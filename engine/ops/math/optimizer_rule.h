#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "engine/support/host_device.h"

namespace mantissa {

enum class OptimizerKind { Sgd, Adam, AdamW, RmsProp, Adamax, Nadam, Adagrad, Adadelta, Lion, Adafactor, Lamb, Muon };

/// Returns every OptimizerKind, in order.
std::vector<OptimizerKind> optimizerKinds();

/// Gradient clipping: of each element (clipvalue), of each gradient's norm (clipnorm), or of the norm of all the
/// gradients together (global_clipnorm).
enum class Clipping { None, Value, Norm, GlobalNorm };

struct AdafactorSettings {
    double beta2Decay = -0.8;
    double minWeightScale = 1e-3;  // epsilon_2
    double clipThreshold = 1;

    bool operator==(const AdafactorSettings&) const = default;
};

/// The variables that Muon leaves to AdamW take their betas and epsilon from the OptimizerRule.
struct MuonSettings {
    double momentum = 0.95;
    double a = 3.4445, b = -4.775, c = 2.0315;  // The coefficients of the Newton-Schulz iteration.
    int64_t steps = 5;
    bool scalesByShape = true;  // Whether the update is multiplied by rmsRate and the root of its longer side.
    double rmsRate = 0.2;
    double adamWeightDecay = 0.004;

    bool operator==(const MuonSettings&) const = default;
};

/// An exponential moving average of the weights.
struct WeightAveraging {
    bool isOn = false;
    double momentum = 0.99;
    int64_t overwriteEvery = 0;  // In updates. With 0, the averages replace the weights only when training ends.

    bool operator==(const WeightAveraging&) const = default;
};

/// An optimizer and its hyperparameters, but for the learning rate. The names and formulas are Keras's.
struct OptimizerRule {
    OptimizerKind kind = OptimizerKind::Adam;
    double weightDecay = 0;
    double momentum = 0;  // SGD and RMSprop
    bool nesterov = false;
    double beta1 = 0.9;
    double beta2 = 0.999;
    bool amsgrad = false;
    double rho = 0.9;
    bool centered = false;
    double epsilon = 1e-7;
    Clipping clipping = Clipping::None;
    double clipLimit = 0;
    int64_t batchesPerUpdate = 1;     // Gradient accumulation steps.
    double initialAccumulator = 0.1;  // Adagrad
    double adamRateRatio = 1;         // Multiplies Adam's learning rate, but not that of its weight decay.
    AdafactorSettings adafactor{};
    MuonSettings muon{};
    WeightAveraging averaging{};
    /// Whether SGD, Adam and AdamW have torch.optim's formulas, and no optimizer's constants are rounded.
    bool followsTorch = false;

    /// A slot is a tensor of optimizer state for one variable, such as Adam's first moment.
    static constexpr size_t kMaxSlots = 3;
    using SlotNames = std::array<const char*, kMaxSlots>;

    MANTISSA_PORTABLE bool clipsByNorm() const {
        return clipping == Clipping::Norm || clipping == Clipping::GlobalNorm;
    }

    /// Returns Keras's name for each slot of an Update operation, in Keras's order, or null for a slot that these
    /// hyperparameters do not need. slotsOf() lists all that a variable keeps.
    SlotNames slotNames() const;
    /// Whether the planner computes the change from other operations, since it needs more than one element.
    bool isComposed() const;

    bool operator==(const OptimizerRule&) const = default;
};

}  // namespace mantissa
