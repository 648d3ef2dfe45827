#pragma once

#include <cstddef>
#include <vector>

namespace mantissa {

/// Across in the unit of the widths, and down in rows.
struct Spot {
    double x = 0;
    int row = 0;
};

struct Layout {
    std::vector<Spot> boxes;  // Centres.
    /// By link: where it crosses each row that lies between its ends.
    std::vector<std::vector<Spot>> bends;
};

/// Puts boxes of one width in rows, each below those that link to it, with chains straight and few crossings. A link
/// that closes a loop has no say.
Layout layOutBoxes(size_t count, const std::vector<std::pair<size_t, size_t>>& links, double width, double gap);

}  // namespace mantissa
