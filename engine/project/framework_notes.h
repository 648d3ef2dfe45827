#pragma once

// What summaries and exports say about the framework that a variant follows.

#include "engine/numerics/framework.h"

namespace mantissa {

/// Returns a sentence that names the framework, and says if its results speak for no real one.
inline std::string describeFramework(Framework framework) {
    return fmt::format("The framework is {}{}.", kFrameworks.of(framework),
                       framework == Framework::Ideal ? ", which speaks for neither Keras nor PyTorch" : "");
}

/// Returns the words that say where a verdict holds, such as "in Keras".
inline std::string describeScope(Framework framework) {
    switch (framework) {
        case Framework::Keras: return "in Keras";
        case Framework::PyTorch: return "in PyTorch";
        case Framework::Ideal: break;
    }
    return "under the framework ideal, which speaks for neither Keras nor PyTorch";
}

/// Returns the warning for a variant that is exported to `library`, whose arithmetic it did not follow.
inline std::string describeUnjudgedExport(Framework framework, const std::string& library) {
    return fmt::format("The variant's framework is {}, so it was not judged under {}'s arithmetic.",
                       kFrameworks.of(framework), library);
}

}  // namespace mantissa
