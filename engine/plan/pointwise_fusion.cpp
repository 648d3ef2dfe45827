#include "engine/plan/pointwise_fusion.h"

#include <algorithm>
#include <map>
#include <utility>

#include "engine/ops/instruction.h"
#include "engine/plan/graph_optimizations.h"
#include "engine/support/overloaded.h"

namespace mantissa {
namespace {

using Step = FusedPointwise::Step;

/// Returns a sum, a difference or a product of two tensors as the primitive that gives the same values.
std::optional<Step> asPrimitive(const Combine& op, const std::vector<TensorType>& tensors) {
    if (op.terms.size() != 2 || op.weight(0) != 1 || std::abs(op.weight(1)) != 1 ||
        broadcastShape(op, tensors) != tensors[op.y].shape)
        return std::nullopt;
    using enum PointwiseFunction;
    const PointwiseFunction function = op.kind == Combine::Kind::Product ? Multiply
                                       : op.weight(1) == 1               ? Add
                                                                         : Subtract;
    return Pointwise{function, {op.terms[0], op.terms[1], kNoTensor}, op.y};
}

/// Returns nothing for an operation that a chain cannot hold. Chains compute in float32.
std::optional<Step> asStep(const Operation& operation, const std::vector<TensorType>& tensors) {
    if (!isOneOf<Pointwise, Map, MapGrad, Combine>(operation) || needsDouble(operation, tensors)) return std::nullopt;
    if (const auto* op = std::get_if<Pointwise>(&operation))
        return computesOnIntegers(*op, tensors) ? std::nullopt : std::optional<Step>(*op);
    const auto isReal = [&](TensorId id) { return tensors[id].isReal(); };
    if (!std::ranges::all_of(readsOf(operation), isReal) || !isReal(writesOf(operation).front())) return std::nullopt;
    if (const auto* op = std::get_if<Map>(&operation)) return *op;
    if (const auto* op = std::get_if<MapGrad>(&operation)) return *op;
    return asPrimitive(std::get<Combine>(operation), tensors);
}

std::vector<TensorId*> operandsOf(Step& step) {
    using Ids = std::vector<TensorId*>;
    return std::visit(Overloaded{[](Map& op) { return Ids{&op.x}; }, [](MapGrad& op) { return Ids{&op.x, &op.dy}; },
                                 [](Pointwise& op) {
                                     Ids ids;
                                     for (size_t i = 0; i < operandCount(op.function); ++i)
                                         ids.push_back(&op.operands[i]);
                                     return ids;
                                 }},
                      step);
}

/// Grows one chain at a time. An instruction that does not depend on the open chain is emitted ahead of it, so a chain
/// may span it.
class PointwiseFuser {
public:
    PointwiseFuser(Program& program, std::span<const TensorId> results)
        : program_(program), readers_(countReaders(program, results)) {}

    void run() {
        for (Instruction& instruction : std::exchange(program_.instructions, {})) {
            const Operation& operation = instruction.operation;
            if (const auto* op = std::get_if<Constant>(&operation); op != nullptr && op->values.size() == 1)
                constants_[program_.owner(op->y)] = op->values.front();
            if (!chain_.members.empty() && chain_.members.back().origin.pass != instruction.origin.pass) closeChain();
            const std::optional<Step> step = asStep(operation, program_.tensors());
            if (step && tryToAppend(*step, instruction)) continue;
            // Back ends fuse neighbouring operations too, so a chain that may be left unfused keeps its place.
            if (step || dependsOnChain(operation) || !(hasPrimitive(chain_) || isOneOf<Constant>(operation)))
                closeChain();
            if (!step || !tryToAppend(*step, instruction)) program_.instructions.push_back(std::move(instruction));
        }
        closeChain();
    }

private:
    struct Chain {
        FusedPointwise fused{};
        std::vector<Instruction> members{};
        std::map<TensorId, TensorId> results{};  // The id that each result was written under, by owner.
        bool broadcasts = false;                 // Whether an input depends on the shape, and not just on the size.
    };

    static bool hasPrimitive(const Chain& chain) {
        return std::ranges::any_of(chain.members, isOneOf<Pointwise>, &Instruction::operation);
    }

    bool dependsOnChain(const Operation& operation) const {
        const auto isResult = [&](TensorId id) { return chain_.results.contains(program_.owner(id)); };
        const auto isTouched = [&](TensorId id) {
            return isResult(id) || std::ranges::any_of(chain_.fused.inputs, [&](TensorId input) {
                       return program_.owner(input) == program_.owner(id);
                   });
        };
        return std::ranges::any_of(readsOf(operation), isResult) || std::ranges::any_of(writesOf(operation), isTouched);
    }

    bool tryToAppend(Step step, const Instruction& instruction) {
        FusedPointwise fused = chain_.fused;
        bool broadcasts = chain_.broadcasts;
        const TensorId y = writesOf(instruction.operation).front();
        const Shape shape = program_.shape(y);
        if (fused.steps.empty()) fused.shape = shape;
        if (elementCount(shape) != elementCount(fused.shape)) return false;
        for (TensorId* operand : operandsOf(step)) {
            const TensorId owner = program_.owner(*operand);
            if (const auto result = chain_.results.find(owner); result != chain_.results.end()) {
                *operand = result->second;
            } else if (const auto constant = constants_.find(owner); constant != constants_.end()) {
                fused.constants.push_back({{constant->second}, *operand});
            } else {
                if (const int64_t size = program_.type(*operand).size(); size != 1 && size != elementCount(shape)) {
                    if (std::exchange(broadcasts, true) && fused.shape != shape) return false;
                    fused.shape = shape;
                }
                if (std::ranges::count(fused.inputs, *operand) == 0) fused.inputs.push_back(*operand);
            }
        }
        fused.steps.push_back(step);
        if (fused.inputs.size() > FusedPointwise::kMaxInputs ||
            fused.constants.size() > FusedPointwise::kMaxConstants || fused.steps.size() > FusedPointwise::kMaxSteps)
            return false;
        std::tie(chain_.fused, chain_.broadcasts) = std::pair(std::move(fused), broadcasts);
        chain_.results[program_.owner(y)] = y;
        chain_.members.push_back(instruction);
        return true;
    }

    /// A chain without a primitive stays as it was, since activations and sums have tuned kernels of their own.
    void closeChain() {
        Chain chain = std::exchange(chain_, {});
        if (!hasPrimitive(chain)) {
            std::ranges::move(chain.members, std::back_inserter(program_.instructions));
            return;
        }
        std::map<TensorId, int> readsInside;
        for (const Instruction& member : chain.members) {
            for (const TensorId id : readsOf(member.operation)) ++readsInside[program_.owner(id)];
        }
        for (const auto& [owner, id] : chain.results) {
            if (readers_[owner] > readsInside[owner]) chain.fused.outputs.push_back(id);
        }
        program_.instructions.push_back({std::move(chain.fused), chain.members.back().origin});
    }

    Program& program_;
    std::vector<int> readers_;              // By owner.
    std::map<TensorId, double> constants_;  // Those of one element, by owner.
    Chain chain_;
};

}  // namespace

void fusePointwise(Program& program, std::span<const TensorId> results) {
    if (std::ranges::none_of(program.instructions, isOneOf<Pointwise>, &Instruction::operation)) return;
    PointwiseFuser(program, results).run();
    eliminateDeadCode(program, results);
}

}  // namespace mantissa
