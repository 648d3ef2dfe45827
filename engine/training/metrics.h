#pragma once

#include <optional>
#include <string>

#include "engine/support/enum_names.h"

namespace mantissa {

enum class MetricKind { Loss, Accuracy, MeanAbsoluteError, MeanSquaredError };

inline constexpr Names<MetricKind, 4> kMetricKinds{"metric",
                                                   {{{MetricKind::Loss, "loss"},
                                                     {MetricKind::Accuracy, "accuracy"},
                                                     {MetricKind::MeanAbsoluteError, "mae"},
                                                     {MetricKind::MeanSquaredError, "mse"}}}};

constexpr bool higherIsBetter(MetricKind kind) {
    switch (kind) {
        case MetricKind::Accuracy: return true;
        case MetricKind::Loss:
        case MetricKind::MeanAbsoluteError:
        case MetricKind::MeanSquaredError: break;
    }
    return false;
}

/// One result of a validation, such as its loss or its accuracy.
struct Metric {
    MetricKind kind = MetricKind::Loss;
    double value = 0;
    std::optional<double> twin{};  // The float32 twin's value.
    /// The output that it measures. Empty for the total loss, and in a model with one output.
    std::string output{};

    /// Returns "accuracy", or "digit_accuracy" for the output "digit".
    std::string label() const { return (output.empty() ? "" : output + '_') + kMetricKinds.of(kind); }
    /// Returns Keras's name for it, such as "val_accuracy". That is its key in JSON and in the store.
    std::string name() const { return "val_" + label(); }
    /// The inverse of name(). Throws InputError.
    static Metric named(std::string_view name);
};

}  // namespace mantissa
