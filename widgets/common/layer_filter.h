#pragma once

#include <QString>
#include <string>

namespace mantissa {

/// What the user has typed to find layers: a part of a name, a pattern with `*` or `?`, or exactly a class.
class LayerFilter {
public:
    explicit LayerFilter(const QString& typed = {});

    bool isEmpty() const { return text_.empty(); }
    /// Letters match in either case, and a pattern may leave out the start of a path. A class's name matches that class
    /// alone, and no layer that is named like it.
    bool matches(const std::string& layer, const std::string& className = {}) const;

private:
    std::string text_, pattern_;
    bool isClass_;
};

}  // namespace mantissa
