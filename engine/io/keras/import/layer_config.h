#pragma once

// One layer of a Keras model's config. Each function throws InputError.

#include "engine/io/keras/import/dtype_policy.h"
#include "engine/model/graph.h"

namespace mantissa {

struct KerasLayer {
    Layer layer;
    KerasDtype dtype{};
    /// Where its variables lie within its own group of model.weights.h5.
    std::string weightPart{};
    /// A layer that it was given for an activation, which follows it here.
    std::optional<Configured> activation{};
};

/// False for a Lambda, for a class of the user's whatever its name, and for one that the catalogue lacks.
bool isKnownKerasLayer(const JsonPlace& entry);

/// `trainable` holds unless the layer says otherwise. One that is not known gets a class that the catalogue lacks, and
/// no settings.
KerasLayer readKerasLayer(const JsonPlace& entry, const std::string& name, bool trainable);

/// The arguments of a call that are settings of its layer here.
Config settingsInCall(const JsonPlace& call);

/// The arguments of a call that hold tensors, by port.
std::map<std::string, std::vector<JsonPlace>> tensorsInCall(const std::string& className, const JsonPlace& call);

}  // namespace mantissa
