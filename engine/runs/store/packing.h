#pragma once

// What the store keeps as JSON. Each reader throws InputError.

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
/// Returns nothing for the empty text, which a run that cannot be resumed has.
std::optional<Launch> launchIn(const std::string& json);

struct PackedCheckpoint {
    std::string facts;
    /// The elements of the tensors that `facts` lists, where they lie in the backup.
    std::vector<std::span<const std::byte>> tensors;
};

PackedCheckpoint pack(const Checkpoint& checkpoint);
/// `tensors` holds their bytes, one after the other.
Checkpoint unpackCheckpoint(const std::string& facts, std::string_view tensors);

/// Of Array::Values, in their order.
inline constexpr std::array kArrayDtypes{"float32", "float64", "int32", "uint8"};

}  // namespace mantissa
