#pragma once

#include <cstddef>
#include <vector>

namespace mantissa {

/// A position in the layout: x in the unit of the boxes' width, and y as a row number.
struct LayoutPoint {
    double x = 0;
    int row = 0;
};

using BoxPairs = std::vector<std::pair<size_t, size_t>>;

/// Where the boxes and links of a graph are drawn.
struct GraphLayout {
    std::vector<LayoutPoint> boxes;  // Centres.
    /// For each link, where it crosses each row that lies between its ends.
    std::vector<std::vector<LayoutPoint>> bends;
};

/// Computes a layered (Sugiyama) layout of boxes of one width: each is in a row below the boxes that link to it, with
/// chains straight and few crossings. A link that closes a cycle is ignored. In each pair of `order`, the first box is
/// above the second too, though no link is drawn.
GraphLayout layOutGraph(size_t count, const BoxPairs& links, BoxPairs order, double width, double gap);

}  // namespace mantissa
