#include "engine/training/metrics.h"

namespace mantissa {

Metric Metric::named(std::string_view name) {
    constexpr std::string_view kPrefix = "val_";
    if (!name.starts_with(kPrefix)) refuse("'{}' is not a validation metric.", name);
    const size_t last = name.rfind('_');
    return {.kind = kMetricKinds.parse(name.substr(last + 1)),
            .output = std::string(last < kPrefix.size() ? "" : name.substr(kPrefix.size(), last - kPrefix.size()))};
}

}  // namespace mantissa
