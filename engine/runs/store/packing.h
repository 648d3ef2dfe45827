#pragma once

// Converts what the store keeps as JSON to and from text. Each function that reads throws InputError.

#include "engine/runs/run_log.h"
#include "engine/training/checkpoint.h"

namespace mantissa {

std::string jsonOf(const Policies& policies);
Policies policiesIn(const std::string& json);

std::string jsonOf(const PolicySummary& policy);
PolicySummary policySummaryIn(const std::string& json);

std::string jsonOf(const Arithmetic& arithmetic);
Arithmetic arithmeticIn(const std::string& json);

std::string jsonOf(const Change& change);
Change changeIn(const std::string& json);

std::string jsonOf(const Launch& launch);
/// Returns nothing for empty text, which is what a run that cannot be resumed has.
std::optional<Launch> launchIn(const std::string& json);

struct PackedCheckpoint {
    /// JSON that holds everything but the elements of tensors.
    std::string facts;
    /// The elements of the tensors that `metadata` lists. These point into the Checkpoint, which must outlive them.
    std::vector<std::span<const std::byte>> tensors;
};

PackedCheckpoint pack(const Checkpoint& checkpoint);
/// `tensors` holds the bytes of all the tensors, one after the other.
Checkpoint unpackCheckpoint(const std::string& facts, std::string_view tensors);

/// The stored names of the alternatives of Array::Values, in their order.
inline constexpr std::array kArrayDtypes{"float32", "float64", "int32", "uint8"};

}  // namespace mantissa
