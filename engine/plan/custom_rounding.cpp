#include "engine/plan/custom_rounding.h"

#include <algorithm>
#include <set>
#include <utility>

#include "engine/ops/instruction.h"

namespace mantissa {

void insertRoundOps(Program& program, const Graph& graph, const std::vector<NamedTensor>& inputs,
                    const RoundingOptions& options) {
    const auto isPlain = [](const TensorType& type) { return type.roundingSpec.rounding == RoundingRule{}; };
    if (std::ranges::all_of(program.tensors(), isPlain)) return;
    std::set<TensorId> fromBatch;
    for (const NamedTensor& input : inputs) fromBatch.insert(input.tensor);
    std::map<std::pair<size_t, Pass>, int64_t> roundsSoFar;

    for (auto& [operation, origin] : std::exchange(program.instructions, {})) {
        program.origin = origin;
        const bool batched =
            std::ranges::any_of(readsOf(operation), [&](TensorId id) { return fromBatch.contains(program.owner(id)); });
        const Map* const map = std::get_if<Map>(&operation);
        const bool isCast = map != nullptr && map->function.isIdentity();
        if (auto* back = std::get_if<RnnGrad>(&operation)) back->params.rule.saturates &= options.gradientsMaySaturate;
        std::vector<Round> rounds;
        for (const TensorId id : writesOf(operation)) {
            if (batched) fromBatch.insert(program.owner(id));
            const TensorType type = program.type(id);
            RoundingRule rule = type.roundingSpec.rounding;
            if (origin.pass == Pass::Backward && !options.gradientsMaySaturate) rule.saturates = false;
            if (origin.pass == Pass::Commit || rule == RoundingRule{}) continue;

            const TensorId wide = isCast ? map->x : program.add({type.shape, accumulatorFor(type.format)});
            if (!isCast) redirectWrite(operation, id, wide);
            const RandomKey key = options.key.with(graph.nodes[origin.node].name)
                                      .with(static_cast<int64_t>(origin.pass))
                                      .with(roundsSoFar[{origin.node, origin.pass}]++);
            rounds.push_back({rule, key, batched ? type.size() / options.rows : 0, program.scalars(), wide, id});
        }
        if (!isCast || rounds.empty()) program.emit(std::move(operation));
        for (const Round& round : rounds) program.emit(round);
    }
}

}  // namespace mantissa
