#pragma once

// Converts Mantissa's settings to the arguments of Keras's constructors.

#include "engine/model/config_schema.h"
#include "engine/numerics/policy.h"

namespace mantissa {

/// Returns the closest of the six policies that Keras and PyTorch both have: float64, float32, and float16 and
/// bfloat16, mixed or not.
Policy nearestCommonPolicy(const Policy& policy);

/// Returns the settings that are given and have an effect, each as the type that Python expects (int, float or
/// serialised object). Throws InputError.
Config typedSettings(const Fields& fields, const Config& config);

/// Returns the layer as Keras serialises it, without the settings that only Mantissa has or that are call arguments in
/// Keras. `common` holds the dtype and the trainable flag, which any wrapped layer gets too. Throws InputError.
ClassConfig toKerasLayer(const ClassConfig& layer, const Config& common);

/// If the layer's activation has no name in Keras 3, makes it "linear" and returns its name here, so that the caller
/// can apply it with keras.ops. It looks inside a TimeDistributed, and leaves a recurrent layer alone. Else returns "".
std::string takeUnnamedActivation(ClassConfig& layer);

/// Converts each number to a double, which JSON then writes with a decimal point.
Value asDoubles(const Value& value);

}  // namespace mantissa
