#include "engine/project/editing/layout.h"

#include <algorithm>

namespace mantissa {
namespace {

using Links = std::vector<std::pair<size_t, size_t>>;

/// Past this many bends, long links are drawn straight, and so pass behind boxes.
constexpr size_t kMostBends = 50'000;

/// Assigns each box a row, by the longest path that leads to it.
std::vector<int> rowsOf(size_t count, const Links& links) {
    std::vector<std::vector<size_t>> below(count);
    std::vector<size_t> unmet(count), ready;
    for (const auto& [from, to] : links) {
        below[from].push_back(to);
        ++unmet[to];
    }
    const std::vector<size_t> inputs = unmet;
    for (size_t box = 0; box < count; ++box) {
        if (unmet[box] == 0) ready.push_back(box);
    }
    std::vector<int> rows(count);
    for (size_t next = 0, stuck = 0; next < count; ++next) {
        if (next == ready.size()) {
            while (unmet[stuck] == 0) ++stuck;
            unmet[ready.emplace_back(stuck)] = 0;
        }
        for (const size_t to : below[ready[next]]) {
            if (unmet[to] == 0) continue;
            rows[to] = std::max(rows[to], rows[ready[next]] + 1);
            if (--unmet[to] == 0) ready.push_back(to);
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
struct Item {
    Spot spot;
    bool isBox;
    std::vector<size_t> above{}, below{};
};

/// Orders and positions the items within each row, by the barycentre heuristic.
class Placer {
public:
    Placer(std::vector<Item>& items, double width, double gap) : items_(items), width_(width), gap_(gap) {
        for (size_t i = 0; i < items.size(); ++i) {
            rows_.resize(std::max<size_t>(rows_.size(), items[i].spot.row + 1));
            rows_[items[i].spot.row].push_back(i);
        }
    }

    void run() {
        for (std::vector<size_t>& row : rows_) place(row, &Item::above);
        for (int round = 0; round < 2; ++round) {
            for (size_t row = rows_.size(); row-- > 0;) place(rows_[row], &Item::below);
            for (std::vector<size_t>& row : rows_) place(row, &Item::above);
        }
    }

private:
    /// The mean x of the neighbours. A box follows only other boxes where it can, so that a skip connection bends round
    /// a straight chain.
    double wishOf(const Item& item, const std::vector<size_t>& neighbours) const {
        const bool boxesOnly = item.isBox && std::ranges::any_of(neighbours, [&](size_t i) { return items_[i].isBox; });
        double sum = 0, count = 0;
        for (const size_t i : neighbours) {
            if (boxesOnly && !items_[i].isBox) continue;
            sum += items_[i].spot.x;
            ++count;
        }
        return count == 0 ? item.spot.x : sum / count;
    }

    /// Puts a row's items as near to their preferred x as they can be without overlapping, by the
    /// pool-adjacent-violators algorithm.
    void place(std::vector<size_t>& row, std::vector<size_t> Item::* side) {
        for (const size_t i : row) items_[i].spot.x = wishOf(items_[i], items_[i].*side);
        std::ranges::stable_sort(row, {}, [&](size_t i) { return items_[i].spot.x; });
        struct Pool {
            double start, weight;
            size_t count;
        };
        std::vector<Pool> pools;
        std::vector<double> packed;  // Each item's x if all were packed edge to edge.
        double edge = 0;
        for (const size_t i : row) {
            const double room = items_[i].isBox ? width_ + gap_ : gap_ / 2;
            packed.push_back(edge + room / 2);
            edge += room;
            Pool pool{items_[i].spot.x - packed.back(), items_[i].isBox ? 1e6 : 1, 1};
            for (; !pools.empty() && pools.back().start > pool.start; pools.pop_back()) {
                const Pool& left = pools.back();
                pool = {(left.start * left.weight + pool.start * pool.weight) / (left.weight + pool.weight),
                        left.weight + pool.weight, left.count + pool.count};
            }
            pools.push_back(pool);
        }
        for (size_t next = 0; const Pool& pool : pools) {
            for (const size_t end = next + pool.count; next < end; ++next)
                items_[row[next]].spot.x = pool.start + packed[next];
        }
    }

    std::vector<Item>& items_;
    double width_, gap_;
    std::vector<std::vector<size_t>> rows_;
};

}  // namespace

Layout layOutBoxes(size_t count, const Links& links, double width, double gap) {
    std::vector<Item> items;
    for (const int row : rowsOf(count, links)) items.push_back({{0, row}, true});
    std::vector<std::pair<size_t, size_t>> stretches;  // Each link's bends, as a range of `items`.
    for (const auto& [from, to] : links) {
        const size_t first = items.size();
        const int span = items[to].spot.row - items[from].spot.row;
        size_t last = from;
        const auto join = [&](size_t next) {
            items[last].below.push_back(next);
            items[next].above.push_back(last);
            last = next;
        };
        for (int step = 1; step < span && first + span < count + kMostBends; ++step) {
            items.push_back({{0, items[from].spot.row + step}, false});
            join(items.size() - 1);
        }
        if (span > 0) join(to);
        stretches.emplace_back(first, items.size());
    }
    Placer(items, width, gap).run();

    Layout layout;
    for (size_t box = 0; box < count; ++box) layout.boxes.push_back(items[box].spot);
    for (const auto& [first, end] : stretches) {
        std::vector<Spot>& bends = layout.bends.emplace_back();
        for (size_t i = first; i < end; ++i) bends.push_back(items[i].spot);
    }
    return layout;
}

}  // namespace mantissa
