#pragma once

// Small matrix products on tensor cores, for 16-bit operands and compute capability 8.0. A Warp holds its matrices in
// registers, and has:
//
//   index                                  its number within the block
//   Panel                                  16 × 32 values in 16-bit storage
//   Tile                                   16 × 16 floats. Each thread owns tile[r][c] for r below kRows and c below
//                                          kColumns, which lie at rowOf(r) and columnOf(c).
//   Sums                                   16 × 32 floats. Each thread owns the packs sums[r][p] for p below kPacks,
//                                          which are pack packOf(p) of row rowOf(r).
//   load(matrix, row, column)              the Panel that begins there, with zeros where the matrix has ended
//   addProduct(storage, tile, a, b)        tile += a · bᵀ, for two Panels
//   addProduct(storage, sums, tile, b)     sums += tile · b. The tile must hold values of the storage's format.
//   addTransposedProduct(...)              the same, with the tile transposed
//   sumOverRow(value)                      sums over the threads that share a row, all of which receive the total
//   leadsRows()                            whether this thread is the first of those
//
// In the emulator a warp is a single thread, which owns everything.

#include "engine/backends/gpu/kernels/launch_patterns.h"

namespace mantissa::gpu {

inline constexpr Index kTileSize = 16, kPanelWidth = 32;

/// A matrix in 16-bit storage. Its address, its row stride and its number of columns are multiples of a pack.
struct HalfMatrix {
    const uint16_t* address;
    Index rows, columns, rowStride;
};

}  // namespace mantissa::gpu
