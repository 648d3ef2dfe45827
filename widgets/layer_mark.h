#pragma once

#include <QString>
#include <map>

namespace mantissa {

/// A label beside a layer in the graph: what a run found there, or how two variants differ there.
struct LayerMark {
    QString text;
    bool isFault = true;

    bool operator==(const LayerMark&) const = default;
};

using LayerMarks = std::map<std::string, LayerMark>;  // By layer.

}  // namespace mantissa
