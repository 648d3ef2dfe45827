#pragma once

#include <functional>

#include "engine/diagnostics/value_range.h"
#include "engine/model/lowering.h"
#include "engine/ops/backend.h"
#include "engine/project/training_config.h"
#include "engine/support/enum_names.h"

namespace mantissa {

enum class HazardKind {
    DataNotFinite,
    InputRange,
    InputIntegers,
    RoundedIds,
    TargetRange,
    TargetIntegers,
    NarrowRegression,
    NarrowSoftmax,
    Logits,
    NarrowLoss,
    NoLossScaling,
    EpsilonUnderflow,
    LostUpdates,
    WeightRange,
    ShuffledState,
    ExportDtype,
    CastRoundTrip,
    Emulated,
};

/// The ids that `mantissa check` prints.
inline constexpr Names<HazardKind, 18> kHazardKinds{"hazard",
                                                    {{{HazardKind::DataNotFinite, "data-not-finite"},
                                                      {HazardKind::InputRange, "input-range"},
                                                      {HazardKind::InputIntegers, "input-integers"},
                                                      {HazardKind::RoundedIds, "rounded-ids"},
                                                      {HazardKind::TargetRange, "target-range"},
                                                      {HazardKind::TargetIntegers, "target-integers"},
                                                      {HazardKind::NarrowRegression, "narrow-regression"},
                                                      {HazardKind::NarrowSoftmax, "narrow-softmax"},
                                                      {HazardKind::Logits, "logits"},
                                                      {HazardKind::NarrowLoss, "narrow-loss"},
                                                      {HazardKind::NoLossScaling, "no-loss-scaling"},
                                                      {HazardKind::EpsilonUnderflow, "epsilon-underflow"},
                                                      {HazardKind::LostUpdates, "lost-updates"},
                                                      {HazardKind::WeightRange, "weight-range"},
                                                      {HazardKind::ShuffledState, "shuffled-state"},
                                                      {HazardKind::ExportDtype, "export-dtype"},
                                                      {HazardKind::CastRoundTrip, "cast-round-trip"},
                                                      {HazardKind::Emulated, "emulated"}}}};

/// The settings that a hazard's fix may change.
struct FixableSettings {
    Variant& variant;
    TrainingConfig& training;
    bool& standardize;
};

/// Something that will go wrong in training, or mislead, and can be seen beforehand.
struct Hazard {
    HazardKind kind;
    /// Whether it can harm the results. If not, it is only a note.
    bool serious;
    std::vector<std::string> layers;
    std::string message;
    std::string fixTitle{};
    std::function<void(const FixableSettings&)> fix{};  // Empty if there is no obvious fix.
};

/// What findHazards() inspects: one variant of a model, which may be half built. Any of the data's ranges may be
/// missing.
struct HazardContext {
    const Graph& graph;
    const LoweredModel& model;
    const Weights& weights;
    const TrainingConfig& training;
    const Variant& variant;
    const DataRanges& data;
    const BackendInfo& backend;
};

/// Returns the hazards, with the serious ones first.
std::vector<Hazard> findHazards(const HazardContext& context);

}  // namespace mantissa
