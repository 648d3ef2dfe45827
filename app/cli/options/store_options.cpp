#include "app/cli/options/store_options.h"

#include <algorithm>

namespace mantissa::cli {

Argument StoreOptions::declare(ArgumentParser& parser) {
    return parser.option("--store", "PATH", &given,
                         "The SQLite file of runs. Default: $MANTISSA_STORE, else one in your data folder");
}

Path StoreOptions::path() const {
    return given ? Path(*given) : Store::defaultPath();
}

Store StoreOptions::openExisting() const {
    return Store(path(), Store::Access::Existing);
}

void RunOptions::declare(ArgumentParser& parser) {
    parser.positional("RUN", &reference, "An id, or 'last'").required();
    store.declare(parser);
}

void RunListOptions::declare(ArgumentParser& parser) {
    parser.positionalList("RUN", &references, "An id, or 'last'").required();
    store.declare(parser);
}

std::vector<int64_t> RunListOptions::idsIn(Store& opened) const {
    std::vector<int64_t> ids;
    for (const std::string& reference : references) {
        if (const int64_t id = opened.find(reference); std::ranges::count(ids, id) == 0) ids.push_back(id);
    }
    return ids;
}

}  // namespace mantissa::cli
