#pragma once

#include "app/cli/parser/argument_parser.h"
#include "engine/runs/store/store.h"

namespace mantissa::cli {

/// --store.
struct StoreOptions {
    std::optional<std::string> given;

    Argument declare(ArgumentParser& parser);
    /// The path given, or else the default store's.
    Path path() const;
    /// Throws InputError if there is no store there.
    Store openExisting() const;
};

/// One stored run: RUN and --store.
struct RunOptions {
    std::string reference;  // An id, or "last".
    StoreOptions store;

    void declare(ArgumentParser& parser);
};

/// One or more stored runs: RUN... and --store.
struct RunListOptions {
    std::vector<std::string> references;
    StoreOptions store;

    void declare(ArgumentParser& parser);
    /// The runs' ids in the order given, without duplicates.
    std::vector<int64_t> idsIn(Store& opened) const;
};

}  // namespace mantissa::cli
