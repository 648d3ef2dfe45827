#pragma once

// The layers that Keras has only as operations.

#include "engine/io/keras/export/functional_config.h"
#include "engine/model/catalogue.h"

namespace mantissa {

bool isOnlyAnOperation(const LayerSpec& spec);

struct OperationCall {
    const std::string& name;
    const LayerSpec& spec;
    const Settings& settings;
    Value::List inputs;
    std::string dtype;  // That of its constants.
};

/// Also takes the merging layers that have an operation of their name.
Value writeOperation(FunctionalConfig& config, const OperationCall& call);

}  // namespace mantissa
