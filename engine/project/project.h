#pragma once

#include <memory>

#include "engine/model/lowering.h"
#include "engine/project/data_spec.h"
#include "engine/project/optimizer_state.h"
#include "engine/project/tokenizer_spec.h"
#include "engine/project/training_config.h"

namespace mantissa {

inline constexpr int64_t kMaxCount = 2'000'000'000;  // The limit on steps, on epochs and on the batch size.
inline constexpr int64_t kMaxSeed = (int64_t{1} << 53) - 1;
inline constexpr size_t kMaxVariants = 32;
inline constexpr int64_t kMaxReplicas = 64;

inline constexpr int kMaxNodeOffset = 1'000'000;

/// A displacement on the model's canvas.
struct NodeOffset {
    int x = 0;
    int y = 0;

    bool operator==(const NodeOffset&) const = default;
};

/// Everything that an experiment starts from: the model, its weights, the data, the training settings and the variants.
struct Project {
    std::string title{};
    std::string description{};
    Graph graph{};
    /// Never null. A variable that has no entry here is initialised from the seed.
    std::shared_ptr<const Weights> weights = std::make_shared<const Weights>();
    Path weightsPath{};  // The file that the weights came from.
    DataSpec data{};
    TrainingConfig training{};
    std::vector<Variant> variants{};
    /// How far each node has been dragged from the position that automatic layout gives it.
    std::map<std::string, NodeOffset> offsets{};
    /// Notes on what an import dropped or changed. Not saved.
    std::vector<std::string> notes{};
    /// The optimizer state that was saved with the weights. Null if training starts afresh.
    std::shared_ptr<const OptimizerState> optimizerState{};
    /// The file that the project was opened from, and then the files which that one named. Later edits do not change
    /// the list. Not saved.
    std::vector<Path> openedFrom{};
    /// Set for a language model that reads and writes tokens.
    std::optional<TokenizerSpec> tokenizer{};

    /// Returns `openedFrom`, and the weights, data and tokenizer files that the project names now.
    std::vector<Path> inputFiles() const;

    /// Throws an InputError if there is no variant of that name.
    const Variant& variant(const std::string& name) const;

    /// Takes a layer out of the graph, and with it its weights, its policies and any loss on its output.
    void removeLayer(const std::string& name);

    /// Drops the weights, and with them the optimizer state and the fitted preprocessing.
    void dropAllWeights();
    void renameWeights(const std::string& layer, const std::string& name);

    /// Drops the weights that, after an edit, their layers no longer have or have in another shape. The weights of an
    /// invalid or unconnected layer stay, since they may fit again.
    void dropMismatchedWeights();

    /// Weights are equal only if they are the same object.
    bool operator==(const Project&) const = default;
};

std::shared_ptr<const Weights> sharedWeights(std::vector<NamedArray> arrays);

/// Returns a notice that lists the project's unused weights and the variables that are initialised from the seed, if
/// there are any. Throws an InputError if a weight has the wrong shape, or none belongs to the model.
std::optional<std::string> checkWeights(const Project& project, const std::vector<Variable>& variables);

/// Returns what to tell the user on opening the project: its notes, checkWeights()'s notice, and whether the optimizer
/// resumes.
std::vector<std::string> projectNotices(const Project& project);

}  // namespace mantissa
