#include "app/jobs/mpi_job.h"

#include <dlfcn.h>

#include <QtGlobal>
#include <optional>

#include "engine/support/error.h"
#include "engine/support/installation.h"

namespace mantissa {
namespace {

std::optional<size_t> firstRankUnlikeRankZero(const std::vector<std::string>& values) {
    for (size_t rank = 1; rank < values.size(); ++rank)
        if (values[rank] != values.front()) return rank;
    return std::nullopt;
}

}  // namespace

std::unique_ptr<MpiJob> MpiJob::join() {
    if (qEnvironmentVariableIntValue("OMPI_COMM_WORLD_SIZE") < 2) return nullptr;
    const std::filesystem::path path = plugInPath("libmantissa_mpi.so");
    if (std::error_code ignored; !std::filesystem::exists(path, ignored))
        refuse("this build cannot run under mpirun. Install Open MPI and its headers, and build again.");
    void* const library = dlopen(path.c_str(), RTLD_NOW | RTLD_GLOBAL);  // Open MPI's own plug-ins need its symbols.
    void* const join = library == nullptr ? nullptr : dlsym(library, kJoinWorkersSymbol);
    if (join == nullptr) refuse("the MPI plug-in could not be loaded: {}.", dlerror());
    auto job = std::make_unique<MpiJob>();
    job->workers_.reset(reinterpret_cast<JoinWorkers>(join)());
    return job;
}

std::vector<std::string> MpiJob::gather(std::string_view value, bool failed) {
    // The first character tells an error message from a value.
    std::vector<std::string> all = workers_->gather(std::string(failed ? "!" : "+").append(value));
    for (size_t rank = 0; rank < all.size(); ++rank) {
        const bool rankFailed = all[rank].starts_with('!');
        all[rank].erase(0, 1);
        if (rankFailed) throw StartupError(rank == 0 ? all[rank] : fmt::format("on rank {}: {}", rank, all[rank]));
    }
    return all;
}

void MpiJob::start(const std::string& digest, const std::string& backend) {
    const std::vector<std::string> backends = gather(backend);
    if (const std::optional<size_t> rank = firstRankUnlikeRankZero(backends)) {
        throw StartupError(
            fmt::format("rank {} has the back end '{}', but rank 0 has '{}'. Name one with --backend, which says why "
                        "if a rank cannot use it.",
                        *rank, backends[*rank], backends.front()));
    }
    if (const std::optional<size_t> rank = firstRankUnlikeRankZero(gather(digest))) {
        throw StartupError(fmt::format(
            "rank {} has another model, other settings or other data than rank 0. Give every rank the same files.",
            *rank));
    }
    started_ = true;
}

}  // namespace mantissa
