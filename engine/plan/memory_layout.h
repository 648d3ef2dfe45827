#pragma once

#include <span>

#include "engine/ops/program.h"

namespace mantissa {

inline constexpr size_t kNotInArena = ~size_t{0};

struct MemoryLayout {
    std::vector<size_t> offsets;  // By tensor. A view lies where its owner does.
    size_t bytes = 0;
};

/// Places every tensor but the `external` ones in one arena, reusing the room of those that are no longer needed.
/// `kept` tensors, which the host writes or reads, keep their room from start to end.
MemoryLayout layOut(const Program& program, const std::vector<TensorType>& stored, std::span<const TensorId> kept,
                    std::span<const TensorId> external);

}  // namespace mantissa
