#pragma once

#include <functional>

namespace mantissa {

/// Asked now and then during long work, which ends once it says yes. It may be empty.
using Cancelled = std::function<bool()>;

}  // namespace mantissa
