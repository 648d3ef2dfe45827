#pragma once

#include <span>

#include "engine/ops/program.h"

namespace mantissa {

inline constexpr size_t kNotInArena = ~size_t{0};

struct MemoryLayout {
    std::vector<size_t> offsets;  // Byte offsets, indexed by TensorId. A view has its owner's offset.
    size_t bytes = 0;
};

/// Assigns an offset in one arena to every tensor but the `external` ones, reusing memory after a tensor's last use.
/// The `kept` tensors, which the host writes or reads, stay allocated from start to end.
MemoryLayout planMemory(const Program& program, const std::vector<TensorType>& stored, std::span<const TensorId> kept,
                        std::span<const TensorId> external);

}  // namespace mantissa
