#pragma once

#include <functional>

namespace mantissa {

/// A callback that long-running work polls, and that returns true to cancel it. It may be empty.
using Cancelled = std::function<bool()>;

}  // namespace mantissa
