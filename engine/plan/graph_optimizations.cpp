#include "engine/plan/graph_optimizations.h"

#include <algorithm>
#include <map>

#include <utility>

#include "engine/ops/instruction.h"

namespace mantissa {
namespace {

/// Returns the operation's fused activation, or null if it cannot have one.
ElementFunction* fusedActivationOf(Operation& operation) {
    return std::visit(
        [](auto& op) -> ElementFunction* {
            if constexpr (requires { op.activation; }) {
                return &op.activation;
            } else {
                return nullptr;
            }
        },
        operation);
}

std::vector<TensorId*> optionalResultsOf(Operation& operation) {
    if (auto* pool = std::get_if<Pool>(&operation)) return {&pool->argmax};
    if (auto* extremum = std::get_if<Extremum>(&operation)) return {&extremum->indices};
    if (auto* sdpa = std::get_if<Sdpa>(&operation)) return {&sdpa->weights};
    if (auto* op = std::get_if<Rnn>(&operation))
        return {&op->sequence,        &op->lastH, &op->lastC, &op->kernelInputs, &op->candidateKernelInputs,
                &op->savedDerivatives};
    return {};
}

}  // namespace

void eliminateDeadCode(Program& program, std::span<const TensorId> results) {
    std::vector<bool> used(program.tensors().size());
    const auto isUsed = [&](TensorId id) -> bool { return used[program.owner(id)]; };
    for (const TensorId id : results) used[program.owner(id)] = true;
    std::vector<Instruction> kept;
    for (size_t i = program.instructions.size(); i-- > 0;) {
        Instruction& instruction = program.instructions[i];
        const bool commits = instruction.origin.pass == Pass::Commit;
        if (!commits && std::ranges::none_of(writesOf(instruction.operation), isUsed)) continue;
        for (TensorId* id : optionalResultsOf(instruction.operation)) {
            if (*id != kNoTensor && !isUsed(*id)) *id = kNoTensor;
        }
        for (const TensorId id : readsOf(instruction.operation)) used[program.owner(id)] = true;
        kept.push_back(std::move(instruction));
    }
    std::ranges::reverse(kept);
    program.instructions = std::move(kept);
}

void foldPaddingIntoConvs(Program& program, const Graph& graph, const LayerPolicies& policies) {
    std::map<TensorId, Pad> pads;  // Keyed by output.
    for (auto& [operation, origin] : program.instructions) {
        if (const auto* pad = std::get_if<Pad>(&operation)) pads.emplace(pad->y, *pad);
        auto* const conv = std::get_if<Conv>(&operation);
        if (conv == nullptr || conv->pass != Conv::Pass::Forward || !pads.contains(conv->image)) continue;
        // Block scales and stochastic rounding depend on each element's position, which folding would change.
        const Policy& policy = policies.at(graph.nodes[origin.node].layer);
        if (policy.recipe || policy.rounding != RoundingRule{}) continue;

        const Pad& pad = pads.at(conv->image);
        const auto absorbs = [&](WindowAxis& axis, int64_t corner, size_t index) {
            const int64_t after = program.shape(pad.y)[index] + corner - program.shape(pad.x)[index];
            axis.padBefore -= corner;
            axis.padAfter += after;
            return corner <= 0 && after >= 0 && std::max(axis.padBefore, axis.padAfter) < axis.extent();
        };
        Window window = conv->window;
        if (absorbs(window.rows, pad.top, 1) && absorbs(window.columns, pad.left, 2))
            std::tie(conv->window, conv->image) = std::pair(window, pad.x);
    }
}

void mergeTransposes(Program& program) {
    std::map<TensorId, Transpose> transposes;  // Keyed by output.
    for (Instruction& instruction : program.instructions) {
        const auto* const given = std::get_if<Transpose>(&instruction.operation);
        if (given == nullptr || given->reversed || !program.type(given->y).isReal() ||
            program.format(given->x) != program.format(given->y))
            continue;
        Transpose op = *given;
        if (const auto first = transposes.find(op.x); first != transposes.end()) {
            for (size_t& axis : op.order) axis = first->second.order[axis];
            op.x = first->second.x;
            instruction.operation = std::ranges::is_sorted(op.order) ? Operation(Map{{}, op.x, op.y}) : Operation(op);
        }
        transposes.emplace(op.y, op);
    }
}

std::vector<int> countReaders(const Program& program, std::span<const TensorId> results) {
    std::vector<int> readers(program.tensors().size());
    for (const TensorId id : results) ++readers[program.owner(id)];
    for (const Instruction& instruction : program.instructions) {
        for (const TensorId id : readsOf(instruction.operation)) ++readers[program.owner(id)];
    }
    return readers;
}

void fuseBiases(Program& program, std::span<const TensorId> results) {
    const std::vector<int> readers = countReaders(program, results);
    for (Instruction& instruction : std::exchange(program.instructions, {})) {
        const auto* const add = std::get_if<Pointwise>(&instruction.operation);
        auto* const product =
            program.instructions.empty() ? nullptr : std::get_if<MatMul>(&program.instructions.back().operation);
        const bool addsToProduct = add != nullptr && add->function == PointwiseFunction::Add && product != nullptr &&
                                   product->bias == kNoTensor && add->operands[0] == product->y &&
                                   readers[program.owner(product->y)] == 1 &&
                                   program.type(add->y) == program.type(product->y);
        if (addsToProduct && program.shape(add->operands[1]) == Shape{1, program.shape(add->y).back()} &&
            !needsDouble(*add, program.tensors())) {
            product->bias = program.view(add->operands[1], {program.shape(add->y).back()});
            product->y = add->y;
            product->roundsBeforeBias = true;
        } else {
            program.instructions.push_back(std::move(instruction));
        }
    }
}

void fuseActivations(Program& program, std::span<const TensorId> results) {
    const std::vector<int> readers = countReaders(program, results);
    std::vector<Instruction> fused;
    /// Maps an output to the index of its producer, if that can fuse an activation.
    std::map<TensorId, size_t> fusable;
    for (Instruction& instruction : program.instructions) {
        const Map* const map = std::get_if<Map>(&instruction.operation);
        const bool activates =
            map != nullptr && !map->function.isIdentity() && program.type(map->x) == program.type(map->y);
        if (activates && fusable.contains(map->x) && readers[program.owner(map->x)] == 1) {
            Operation& producer = fused[fusable[map->x]].operation;
            *fusedActivationOf(producer) = map->function;
            redirectWrite(producer, map->x, map->y);
            continue;
        }
        if (fusedActivationOf(instruction.operation) != nullptr)
            fusable[writesOf(instruction.operation).front()] = fused.size();
        fused.push_back(std::move(instruction));
    }
    program.instructions = std::move(fused);
}

void hoistGradientChecks(Program& program) {
    std::vector<size_t> writtenAt(program.tensors().size(), SIZE_MAX);
    std::multimap<size_t, Instruction> ordered;
    for (size_t index = 0; Instruction & instruction : std::exchange(program.instructions, {})) {
        size_t position = index++;
        if (instruction.origin.pass == Pass::Backward) {
            for (const TensorId id : writesOf(instruction.operation)) writtenAt[program.owner(id)] = position;
            if (const auto* const amax = std::get_if<Amax>(&instruction.operation))
                position = std::min(position, writtenAt[program.owner(amax->x)]);
        }
        ordered.emplace(position, std::move(instruction));
    }
    for (auto& entry : ordered) program.instructions.push_back(std::move(entry.second));
}

}  // namespace mantissa
