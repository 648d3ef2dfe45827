#pragma once

// Converts what the store keeps as JSON to and from text. Each function that reads throws InputError.

#include "engine/runs/run_log.h"
#include "engine/training/checkpoint.h"

namespace mantissa {

std::string toJson(const Policies& policies);
Policies policiesFromJson(const std::string& json);

std::string toJson(const PolicySummary& policy);
PolicySummary policySummaryFromJson(const std::string& json);

std::string toJson(const Arithmetic& arithmetic);
Arithmetic arithmeticFromJson(const std::string& json);

std::string toJson(const Change& change);
Change changeFromJson(const std::string& json);

std::string toJson(const Evidence& evidence);
Evidence evidenceFromJson(const std::string& json);
std::string toJson(const LaunchSettings& launch);
/// Returns nothing for empty text, which is what a run that cannot be resumed has.
std::optional<LaunchSettings> launchSettingsFromJson(const std::string& json);

struct SerializedCheckpoint {
    /// JSON that holds everything but the elements of tensors.
    std::string metadata;
    /// The elements of the tensors that `metadata` lists. These point into the Checkpoint, which must outlive them.
    std::vector<const Array::Values*> tensors;
};

SerializedCheckpoint serializeCheckpoint(const Checkpoint& checkpoint);
/// `tensors` holds the bytes of all the tensors, one after the other. If `file` is given, it holds them instead, and
/// they stay there.
Checkpoint deserializeCheckpoint(const std::string& metadata, std::string_view tensors,
                                 const std::shared_ptr<const OpenFile>& file = nullptr);

/// The stored names of the types that heldTypeOf() gives, in their order.
inline constexpr std::array kArrayDtypes{"float32", "float64", "int32", "uint8"};

}  // namespace mantissa
