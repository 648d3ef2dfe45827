#include "engine/backends/gpu/emulated_block.h"

namespace mantissa::gpu {
namespace {

std::array<std::array<float, kPanelWidth>, kTileSize> widened(Storage storage, const EmulatedWarp::Panel& panel) {
    std::array<std::array<float, kPanelWidth>, kTileSize> values{};
    for (Index row = 0; row < kTileSize; ++row) {
        for (Index column = 0; column < kPanelWidth; ++column)
            values[row][column] = widenHalf(storage, panel[row][column]);
    }
    return values;
}

}  // namespace

EmulatedWarp::Panel EmulatedWarp::load(const HalfMatrix& matrix, Index row, Index column) {
    if (!Vector::fitsAt(matrix.address) || matrix.rowStride % kPackSize != 0 || matrix.columns % kPackSize != 0)
        throw std::logic_error("a matrix is not aligned for tensor cores");
    Panel panel{};
    for (Index r = 0; r < kTileSize && row + r < matrix.rows; ++r) {
        for (Index c = 0; c < kPanelWidth && column + c < matrix.columns; ++c)
            panel[r][c] = matrix.address[(row + r) * matrix.rowStride + column + c];
    }
    return panel;
}

void EmulatedWarp::addProduct(Storage storage, Tile& tile, const Panel& a, const Panel& b) {
    const auto left = widened(storage, a), right = widened(storage, b);
    for (Index r = 0; r < kTileSize; ++r) {
        for (Index c = 0; c < kTileSize; ++c) {
            double sum = tile[r][c];
            for (Index k = 0; k < kPanelWidth; ++k) sum += static_cast<double>(left[r][k]) * right[c][k];
            tile[r][c] = static_cast<float>(sum);
        }
    }
}

void EmulatedWarp::addProduct(Storage storage, Sums& sums, const Tile& tile, const Panel& b) {
    const auto right = widened(storage, b);
    for (Index r = 0; r < kTileSize; ++r) {
        for (Index k = 0; k < kTileSize; ++k) {
            const float left = widenHalf(storage, packHalves(storage, tile[r][k]));
            for (Index c = 0; c < kPanelWidth; ++c) sums[r][c / kPackSize][c % kPackSize] += left * right[k][c];
        }
    }
}

void EmulatedWarp::addTransposedProduct(Storage storage, Sums& sums, const Tile& tile, const Panel& b) {
    Tile transposed{};
    for (Index r = 0; r < kTileSize; ++r) {
        for (Index c = 0; c < kTileSize; ++c) transposed[c][r] = tile[r][c];
    }
    addProduct(storage, sums, transposed, b);
}

}  // namespace mantissa::gpu
