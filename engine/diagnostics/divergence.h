#pragma once

#include "engine/training/runner.h"

namespace mantissa {

/// Measures ‖w − w_twin‖ / ‖w_twin‖ over the trainable variables, on the back end that holds them.
class DivergenceMeter {
public:
    explicit DivergenceMeter(Backend& backend) : backend_(backend) {}

    /// Of the weights as they are now. Only calling the result waits.
    std::function<double()> measure(Runner& run, Runner& twin);
    /// The same for each layer that has a trainable variable. It waits.
    std::map<std::string, double> byLayer(Runner& run, Runner& twin);

private:
    /// The figures of each trainable variable, kBufferAlignment bytes apart.
    std::shared_ptr<const Readable> distances(Runner& run, Runner& twin);

    Backend& backend_;
    std::vector<TensorType> tensors_;  // A variable, its twin and their figures, and so on.
    Executable distances_;
    std::unique_ptr<Buffer> figures_;
};

}  // namespace mantissa
