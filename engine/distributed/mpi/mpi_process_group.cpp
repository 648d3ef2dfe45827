// This is a plug-in, so that the program starts quickly and runs without Open MPI. MPI ends the whole job on any error.

#define OMPI_SKIP_MPICXX
#include <mpi.h>

#include <climits>
#include <cstdint>
#include <stdexcept>

#include "engine/distributed/process_group.h"

namespace mantissa {
namespace {

template <class Query>
size_t queryCommunicator(Query query, MPI_Comm group) {
    int answer = 0;
    query(group, &answer);
    return static_cast<size_t>(answer);
}

int asCount(size_t bytes) {
    if (bytes > INT_MAX) throw std::runtime_error("a message between workers is past MPI's limit of 2 GiB.");
    return static_cast<int>(bytes);
}

class MpiProcessGroup final : public ProcessGroup {
public:
    MpiProcessGroup() {
        int provided = 0;
        MPI_Init_thread(nullptr, nullptr, MPI_THREAD_FUNNELED, &provided);
        MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &machine_);
    }
    MpiProcessGroup(const MpiProcessGroup&) = delete;
    MpiProcessGroup& operator=(const MpiProcessGroup&) = delete;

    /// A worker that fails alone must not wait for the others. If it exits without MPI_Finalize, mpirun ends them.
    ~MpiProcessGroup() override {
        if (std::uncaught_exceptions() == 0) MPI_Finalize();
    }

    size_t rank() const override { return queryCommunicator(MPI_Comm_rank, MPI_COMM_WORLD); }
    size_t count() const override { return queryCommunicator(MPI_Comm_size, MPI_COMM_WORLD); }
    size_t localRank() const override { return queryCommunicator(MPI_Comm_rank, machine_); }
    size_t localCount() const override { return queryCommunicator(MPI_Comm_size, machine_); }

    std::vector<std::string> gather(std::string_view own) override {
        const int size = asCount(own.size());
        std::vector<int> sizes(count()), starts(count());
        MPI_Allgather(&size, 1, MPI_INT, sizes.data(), 1, MPI_INT, MPI_COMM_WORLD);
        size_t total = 0;
        for (size_t i = 0; i < sizes.size(); total += sizes[i++]) starts[i] = asCount(total);
        std::vector<std::string> each(sizes.size());
        if (total == 0) return each;
        std::string all(total, '\0');
        MPI_Allgatherv(own.data(), size, MPI_BYTE, all.data(), sizes.data(), starts.data(), MPI_BYTE, MPI_COMM_WORLD);
        for (size_t i = 0; i < sizes.size(); ++i) each[i] = all.substr(starts[i], sizes[i]);
        return each;
    }

    void allToAll(std::span<std::byte> chunks) override {
        MPI_Alltoall(MPI_IN_PLACE, 0, MPI_BYTE, chunks.data(), asCount(chunks.size() / count()), MPI_BYTE,
                     MPI_COMM_WORLD);
    }

    void allGather(std::span<std::byte> chunks) override {
        MPI_Allgather(MPI_IN_PLACE, 0, MPI_BYTE, chunks.data(), asCount(chunks.size() / count()), MPI_BYTE,
                      MPI_COMM_WORLD);
    }

private:
    MPI_Comm machine_ = MPI_COMM_NULL;
};

}  // namespace
}  // namespace mantissa

extern "C" mantissa::ProcessGroup* mantissaJoinWorkers() {
    return new mantissa::MpiProcessGroup;
}
