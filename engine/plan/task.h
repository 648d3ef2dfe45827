#pragma once

#include "engine/model/graph.h"
#include "engine/ops/shape.h"
#include "engine/plan/loss_function.h"
#include "engine/plan/optimizer_slots.h"
#include "engine/support/enum_names.h"

namespace mantissa {

/// The loss on one output.
struct Objective {
    std::string output;
    LossFunction loss;
    double weight = 1;
};

/// The data-parallel strategies, named as in tf.distribute. Under mpirun, mirrored replicas are workers too.
enum class Strategy { Mirrored, MultiWorker, CentralStorage };

inline constexpr Names<Strategy, 3> kStrategies{"strategy",
                                                {{{Strategy::Mirrored, "mirrored"},
                                                  {Strategy::MultiWorker, "multi-worker"},
                                                  {Strategy::CentralStorage, "central-storage"}}}};

/// The format in which gradients travel between workers.
enum class Transport { Float32, Compute };

inline constexpr Names<Transport, 2> kTransports{"gradient transport",
                                                 {{{Transport::Float32, "float32"}, {Transport::Compute, "compute"}}}};

/// The inputs to planning that stay the same throughout a run: the model, its losses and its optimizer.
struct Task {
    Graph graph;
    std::vector<Objective> objectives{};
    OptimizerRule optimizer{};
    uint64_t seed = 0;
    /// The number of copies of the model that share each batch, over all workers.
    int64_t replicas = 1;
    /// Whether inference also returns the model's traces, after its outputs, and keeps its random draws.
    bool tracing = false;
    /// See LoweringOptions.
    bool narrowCoordinates = false;
    Strategy strategy = Strategy::Mirrored;
    Transport transport = Transport::Float32;
    /// Whether another replica updates the variables, so that this one has no slots.
    bool updatesElsewhere = false;
    OptimizerExclusions exclusions{};
    /// The format of each variable that inference reads in place from its file. The plan casts it where it is used.
    std::map<std::string, Format> mappedFormats{};
};

}  // namespace mantissa
