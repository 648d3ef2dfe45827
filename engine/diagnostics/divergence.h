#pragma once

#include "engine/training/runner.h"

namespace mantissa {

/// Measures ‖w − w_twin‖ / ‖w_twin‖ over the trainable variables, on the back end that holds them.
class DivergenceMeter {
public:
    explicit DivergenceMeter(Backend& backend) : backend_(backend) {}

    /// Queues a measurement of the weights as they are now. Only calling the result waits for the device.
    std::function<double()> measure(Runner& run, Runner& twin);
    /// Returns the divergence of each layer that has a trainable variable. This waits for the device.
    std::map<std::string, double> byLayer(Runner& run, Runner& twin);

private:
    /// Returns ‖w − w_twin‖² and ‖w_twin‖² for each trainable variable. The pairs are kBufferAlignment bytes apart.
    std::shared_ptr<const Readable> distances(Runner& run, Runner& twin);

    Backend& backend_;
    std::vector<TensorType> tensors_;  // Three for each variable: itself, the twin's, and their sums of squares.
    Executable distances_;
    std::unique_ptr<Buffer> squaredNorms_;
};

}  // namespace mantissa
