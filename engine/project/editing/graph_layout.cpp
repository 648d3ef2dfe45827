#include "engine/project/editing/graph_layout.h"

#include <algorithm>

namespace mantissa {
namespace {

/// Past this many bends, long links are drawn straight, and so pass behind boxes.
constexpr size_t kMaxBends = 50'000;

/// Assigns each box a row, by the longest path that leads to it.
std::vector<int> assignRows(size_t count, const BoxPairs& links) {
    std::vector<std::vector<size_t>> below(count);
    std::vector<size_t> inDegree(count), ready;
    for (const auto& [from, to] : links) {
        below[from].push_back(to);
        ++inDegree[to];
    }
    const std::vector<size_t> inputs = inDegree;
    for (size_t box = 0; box < count; ++box) {
        if (inDegree[box] == 0) ready.push_back(box);
    }
    std::vector<int> rows(count);
    for (size_t next = 0, stuck = 0; next < count; ++next) {
        if (next == ready.size()) {  // Only cycles are left, so break one.
            while (inDegree[stuck] == 0) ++stuck;
            inDegree[ready.emplace_back(stuck)] = 0;
        }
        for (const size_t to : below[ready[next]]) {
            if (inDegree[to] == 0) continue;
            rows[to] = std::max(rows[to], rows[ready[next]] + 1);
            if (--inDegree[to] == 0) ready.push_back(to);
        }
    }
    // A box that nothing feeds sits just above its first use.
    for (size_t box = 0; box < count; ++box) {
        if (inputs[box] > 0 || below[box].empty()) continue;
        rows[box] =
            std::max(0, rows[*std::ranges::min_element(below[box], {}, [&](size_t to) { return rows[to]; })] - 1);
    }
    return rows;
}

/// A box, or a bend: the dummy node where a link crosses a row. Lists of items have the boxes first.
struct LayoutItem {
    LayoutPoint position;
    bool isBox;
    std::vector<size_t> above{}, below{};
};

/// Orders and positions the items within each row, by the barycentre heuristic.
class RowArranger {
public:
    RowArranger(std::vector<LayoutItem>& items, double width, double gap) : items_(items), width_(width), gap_(gap) {
        for (size_t i = 0; i < items.size(); ++i) {
            rows_.resize(std::max<size_t>(rows_.size(), items[i].position.row + 1));
            rows_[items[i].position.row].push_back(i);
        }
    }

    void run() {
        for (std::vector<size_t>& row : rows_) arrangeRow(row, &LayoutItem::above);
        for (int round = 0; round < 2; ++round) {
            for (size_t row = rows_.size(); row-- > 0;) arrangeRow(rows_[row], &LayoutItem::below);
            for (std::vector<size_t>& row : rows_) arrangeRow(row, &LayoutItem::above);
        }
    }

private:
    /// Returns the mean x of the neighbours. A box follows only other boxes where it can, so that a skip connection
    /// bends round a straight chain.
    double barycentre(const LayoutItem& item, const std::vector<size_t>& neighbours) const {
        const bool boxesOnly = item.isBox && std::ranges::any_of(neighbours, [&](size_t i) { return items_[i].isBox; });
        double sum = 0, count = 0;
        for (const size_t i : neighbours) {
            if (boxesOnly && !items_[i].isBox) continue;
            sum += items_[i].position.x;
            ++count;
        }
        return count == 0 ? item.position.x : sum / count;
    }

    /// Puts a row's items as near to their preferred x as they can be without overlapping, by the
    /// pool-adjacent-violators algorithm.
    void arrangeRow(std::vector<size_t>& row, std::vector<size_t> LayoutItem::* side) {
        for (const size_t i : row) items_[i].position.x = barycentre(items_[i], items_[i].*side);
        std::ranges::stable_sort(row, {}, [&](size_t i) { return items_[i].position.x; });
        struct Pool {
            double start, weight;
            size_t count;
        };
        std::vector<Pool> pools;
        std::vector<double> packed;  // Each item's x if all were packed edge to edge.
        double edge = 0;
        for (const size_t i : row) {
            const double itemWidth = items_[i].isBox ? width_ + gap_ : gap_ / 2;
            packed.push_back(edge + itemWidth / 2);
            edge += itemWidth;
            Pool pool{items_[i].position.x - packed.back(), items_[i].isBox ? 1e6 : 1, 1};
            for (; !pools.empty() && pools.back().start > pool.start; pools.pop_back()) {
                const Pool& left = pools.back();
                pool = {(left.start * left.weight + pool.start * pool.weight) / (left.weight + pool.weight),
                        left.weight + pool.weight, left.count + pool.count};
            }
            pools.push_back(pool);
        }
        for (size_t next = 0; const Pool& pool : pools) {
            for (const size_t end = next + pool.count; next < end; ++next)
                items_[row[next]].position.x = pool.start + packed[next];
        }
    }

    std::vector<LayoutItem>& items_;
    double width_, gap_;
    std::vector<std::vector<size_t>> rows_;
};

}  // namespace

GraphLayout layOutGraph(size_t count, const BoxPairs& links, BoxPairs order, double width, double gap) {
    order.insert(order.end(), links.begin(), links.end());
    std::vector<LayoutItem> items;
    for (const int row : assignRows(count, order)) items.push_back({{0, row}, true});
    std::vector<std::pair<size_t, size_t>> bendRanges;  // Each link's bends, as a range of `items`.
    for (const auto& [from, to] : links) {
        const size_t first = items.size();
        const int span = items[to].position.row - items[from].position.row;
        size_t last = from;
        const auto join = [&](size_t next) {
            items[last].below.push_back(next);
            items[next].above.push_back(last);
            last = next;
        };
        for (int step = 1; step < span && first + span < count + kMaxBends; ++step) {
            items.push_back({{0, items[from].position.row + step}, false});
            join(items.size() - 1);
        }
        if (span > 0) join(to);
        bendRanges.emplace_back(first, items.size());
    }
    RowArranger(items, width, gap).run();

    GraphLayout layout;
    for (size_t box = 0; box < count; ++box) layout.boxes.push_back(items[box].position);
    for (const auto& [first, end] : bendRanges) {
        std::vector<LayoutPoint>& bends = layout.bends.emplace_back();
        for (size_t i = first; i < end; ++i) bends.push_back(items[i].position);
    }
    return layout;
}

}  // namespace mantissa
