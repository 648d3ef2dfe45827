#pragma once

#include <memory>

#include "engine/model/lowering.h"
#include "engine/project/data_spec.h"
#include "engine/project/optimizer_state.h"
#include "engine/project/training_config.h"

namespace mantissa {

inline constexpr int64_t kMaxCount = 2'000'000'000;  // Of steps, epochs and rows in a batch.
inline constexpr int64_t kMaxSeed = (int64_t{1} << 53) - 1;
inline constexpr size_t kMaxVariants = 32;
inline constexpr int64_t kMaxReplicas = 64;

inline constexpr int kMaxOffset = 1'000'000;

struct Offset {
    int x = 0;
    int y = 0;

    bool operator==(const Offset&) const = default;
};

/// Everything that an experiment starts from.
struct Project {
    std::string title{};
    std::string description{};
    Graph graph{};
    /// Never null. A variable that it lacks is drawn from the seed.
    std::shared_ptr<const Weights> weights = std::make_shared<const Weights>();
    Path weightsPath{};  // Where they came from.
    DataSpec data{};
    TrainingConfig training{};
    std::vector<Variant> variants{};
    /// How far each node has been dragged from the place that automatic layout gives it.
    std::map<std::string, Offset> offsets{};
    /// What was left behind when it was imported. They are not saved.
    std::vector<std::string> notes{};
    /// What came with the weights, from the same file. Null if training starts afresh.
    std::shared_ptr<const OptimizerState> optimizerState{};
    /// The file that it was opened from, and then those that this named, whatever has been changed since. Not saved.
    std::vector<Path> openedFrom{};

    /// Those, and the weights and data that it names now.
    std::vector<Path> inputFiles() const;

    /// Throws InputError.
    const Variant& variant(const std::string& name) const;

    /// Takes a layer out of the graph, and with it its weights, its policies and any loss on its output.
    void removeLayer(const std::string& name);

    void dropAllWeights();
    void renameWeights(const std::string& layer, const std::string& name);

    /// After an edit: forgets the weights that their layers no longer have, or have in another shape. Those of a layer
    /// that is wrong or unconnected stay, since they may fit again.
    void dropMisfitWeights();

    /// Weights are equal only if they are the same object.
    bool operator==(const Project&) const = default;
};

std::shared_ptr<const Weights> sharedWeights(std::vector<NamedArray> arrays);

/// Which of the project's weights go unused and which are drawn from the seed instead, if any. Throws an InputError if
/// a weight has the wrong shape, or none belongs to the model.
std::optional<std::string> checkWeights(const Project& project, const std::vector<Variable>& variables);

/// That, after the project's notes.
std::vector<std::string> noticesOf(const Project& project);

}  // namespace mantissa
