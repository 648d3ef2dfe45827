#include "widgets/common/layer_filter.h"

#include <fnmatch.h>

#include "engine/model/catalogue.h"

namespace mantissa {

LayerFilter::LayerFilter(const QString& typed)
    : text_(typed.trimmed().toStdString()),
      pattern_(QString::fromStdString(text_).replace('[', "[[]").toStdString()),
      isClass_(findLayerSpec(text_) != nullptr) {
    if (text_.find_first_of("*?") == std::string::npos) pattern_ = '*' + pattern_ + '*';
}

bool LayerFilter::matches(const std::string& layer, const std::string& className) const {
    if (!className.empty() && (isClass_ || className == text_)) return className == text_;
    for (size_t start = 0;; ++start) {
        if (fnmatch(pattern_.c_str(), layer.c_str() + start, FNM_CASEFOLD | FNM_NOESCAPE) == 0) return true;
        start = layer.find_first_of("/.", start);
        if (start == std::string::npos || pattern_.starts_with('*')) return false;
    }
}

}  // namespace mantissa
