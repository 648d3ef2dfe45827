#pragma once

// Writes a layer as calls of keras.ops.

#include "engine/io/keras/export/functional_config.h"
#include "engine/model/catalogue.h"

namespace mantissa {

struct OperationCall {
    const std::string& name;
    const LayerSpec& spec;
    const Settings& settings;
    Value::List inputs;
    std::string dtype;                     // The dtype of the operation's constants.
    std::map<std::string, Value> ports{};  // The input of each further port that is connected.
};

/// Writes a layer with the trait KerasOperationOnly or HasKerasBinaryOperation, and returns its first output.
Value writeOperation(FunctionalConfig& config, const OperationCall& call);

}  // namespace mantissa
