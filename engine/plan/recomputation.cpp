#include "engine/plan/recomputation.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <set>
#include <utility>

#include "engine/ops/instruction.h"

namespace mantissa {
namespace {

constexpr size_t kNoProducer = SIZE_MAX;

/// What the forward pass makes, and what of that is read later. Each vector is indexed by owner.
struct ForwardTensors {
    std::vector<size_t> producer;  // An index into the instructions.
    std::vector<bool> isSaved;     // Whether a later pass or the host reads it.
    std::vector<bool> isResult;

    ForwardTensors(const Program& program, std::span<const TensorId> results)
        : producer(program.tensors().size(), kNoProducer), isSaved(producer.size()), isResult(producer.size()) {
        for (const TensorId id : results) isSaved[program.owner(id)] = isResult[program.owner(id)] = true;
        for (size_t i = 0; i < program.instructions.size(); ++i) {
            const auto& [operation, origin] = program.instructions[i];
            if (origin.pass == Pass::Forward) {
                for (const TensorId id : writesOf(operation)) producer[program.owner(id)] = i;
            } else {
                for (const TensorId id : readsOf(operation)) isSaved[program.owner(id)] = true;
            }
        }
    }
};

/// Makes the later passes read a fresh copy of each dropped tensor, which is computed just before it is first needed.
class Recomputer {
public:
    /// `isDropped` has every tensor that may not be read again, including those between two that were saved.
    Recomputer(Program& program, const ForwardTensors& forward, const std::vector<bool>& isDropped)
        : program_(program),
          forward_(forward),
          isDropped_(isDropped),
          original_(std::exchange(program.instructions, {})) {}

    void run() {
        for (const Instruction& instruction : original_) {
            Operation operation = instruction.operation;
            program_.origin = instruction.origin;
            if (instruction.origin.pass != Pass::Forward) {
                for (const size_t producer : missingProducers(operation)) repeat(original_[producer].operation);
                readCopies(operation);
            }
            program_.emit(std::move(operation));
        }
    }

private:
    bool isDropped(TensorId id) const { return isDropped_[program_.owner(id)]; }

    std::set<size_t> missingProducers(const Operation& reader) const {
        std::set<size_t> producers;
        for (std::vector<TensorId> needed = readsOf(reader); !needed.empty();) {
            const TensorId owner = program_.owner(needed.back());
            needed.pop_back();
            if (isDropped(owner) && !copies_.contains(owner) && producers.insert(forward_.producer[owner]).second)
                std::ranges::copy(readsOf(original_[forward_.producer[owner]].operation), std::back_inserter(needed));
        }
        return producers;
    }

    TensorId shapedLike(TensorId copy, TensorId id) {
        return program_.shape(copy) == program_.shape(id) ? copy : program_.view(copy, program_.shape(id));
    }

    void readCopies(Operation& operation) {
        for (const TensorId id : readsOf(operation)) {
            if (isDropped(id)) redirectRead(operation, id, shapedLike(copies_.at(program_.owner(id)), id));
        }
    }

    void repeat(Operation operation) {
        readCopies(operation);
        for (const TensorId id : writesOf(operation))
            redirectWrite(operation, id,
                          shapedLike(copies_[program_.owner(id)] = program_.addLike(program_.owner(id)), id));
        program_.emit(std::move(operation));
    }

    Program& program_;
    const ForwardTensors& forward_;
    const std::vector<bool>& isDropped_;
    std::vector<Instruction> original_;
    std::map<TensorId, TensorId> copies_;
};

/// Returns the tensors that the backward pass reads other than as the saved operand of a weight's gradient, by owner.
std::set<TensorId> readBesidesWeightGradients(const Program& program) {
    std::set<TensorId> read;
    for (const auto& [operation, origin] : program.instructions) {
        const auto* const conv = std::get_if<Conv>(&operation);
        const auto* const product = std::get_if<MatMul>(&operation);
        if (origin.pass == Pass::Forward || (conv != nullptr && conv->pass == Conv::Pass::KernelGradient) ||
            (product != nullptr && product->transposeA))
            continue;
        for (const TensorId id : readsOf(operation)) read.insert(program.owner(id));
    }
    return read;
}

}  // namespace

void recomputeBatchNorms(Program& program) {
    std::map<TensorId, BatchNorm> normalizations;  // Keyed by output.
    std::map<TensorId, TensorId> rectified;        // Maps a ReLU's output to the BatchNorm output that it reads.
    std::set<TensorId> kept;                       // The tensors that the backward pass reads anyway.
    for (const Instruction& instruction : program.instructions) {
        if (const auto* op = std::get_if<BatchNorm>(&instruction.operation)) normalizations.emplace(op->y, *op);
        // A ReLU's gradient reads its output, but its input serves as well.
        if (const auto* op = std::get_if<Map>(&instruction.operation);
            op != nullptr && op->function.kind == Function::Relu && normalizations.contains(op->x) &&
            program.type(op->x) == program.type(op->y))
            rectified.emplace(op->y, op->x);
        if (const auto* op = std::get_if<BatchNormGrad>(&instruction.operation)) kept.insert(op->x);
    }
    for (Instruction& instruction : std::exchange(program.instructions, {})) {
        program.origin = instruction.origin;
        auto* const gradient = std::get_if<MapGrad>(&instruction.operation);
        const bool isOfRelu =
            gradient != nullptr && gradient->function.kind == Function::Relu && rectified.contains(gradient->x);
        if (isOfRelu || (gradient != nullptr && normalizations.contains(gradient->x))) {
            if (BatchNorm again = normalizations.at(isOfRelu ? rectified.at(gradient->x) : gradient->x);
                kept.contains(again.x)) {
                gradient->x = again.y = program.addLike(again.y);
                again.transient = true;
                program.emit(again);
            }
        }
        program.emit(std::move(instruction.operation));
    }
}

void recomputeCheapActivations(Program& program, std::span<const TensorId> results) {
    constexpr int64_t kLarge = 1 << 18, kMinElementsSaved = 1 << 25;
    constexpr int kLongestChain = 8;
    const ForwardTensors forward(program, results);
    const std::set<TensorId> readElsewhere = readBesidesWeightGradients(program);
    const auto isLarge = [&](TensorId id) { return program.type(id).size() >= kLarge; };
    std::vector<bool> isDropped(program.tensors().size());
    std::vector<int> chainLength(isDropped.size());
    int64_t saved = 0;
    for (const auto& [operation, origin] : program.instructions) {
        if (origin.pass != Pass::Forward || !isOneOf<BatchNorm, Combine, Map, Pointwise>(operation)) continue;
        const TensorId result = program.owner(writesOf(operation).front());
        // A normalization and its activation are slow enough to be repeated only for the sake of a product.
        if (!isLarge(result) || forward.isResult[result] ||
            (isOneOf<BatchNorm>(operation) && readElsewhere.contains(result)))
            continue;
        // The cast of a weight is not repeated, as it has to come from main memory.
        bool readsActivation = false, isCheap = true;
        for (const TensorId id : readsOf(operation)) {
            const TensorId owner = program.owner(id);
            if (!isLarge(owner) || forward.producer[owner] == kNoProducer) continue;
            readsActivation = true;
            isCheap &= forward.isSaved[owner] || isDropped[owner];
            if (isDropped[owner]) chainLength[result] = std::max(chainLength[result], chainLength[owner] + 1);
        }
        isDropped[result] = readsActivation && isCheap && chainLength[result] < kLongestChain;
        saved += isDropped[result] && forward.isSaved[result] ? program.type(result).size() : 0;
    }
    if (saved >= kMinElementsSaved) Recomputer(program, forward, isDropped).run();
}

void checkpointActivations(Program& program, std::span<const TensorId> results, int64_t parameters) {
    constexpr int64_t kSegments = 6, kMinElementsSaved = 1 << 23, kActivationsPerParameter = 2;
    const ForwardTensors forward(program, results);
    std::vector<int64_t> savedBefore(program.instructions.size() + 1);  // In elements, by instruction.
    for (TensorId id = 0; id < forward.producer.size(); ++id) {
        if (forward.isSaved[id] && forward.producer[id] != kNoProducer)
            savedBefore[forward.producer[id] + 1] += program.type(id).size();
    }
    std::partial_sum(savedBefore.begin(), savedBefore.end(), savedBefore.begin());
    if (savedBefore.back() < std::max(kMinElementsSaved, kActivationsPerParameter * parameters)) return;

    const auto segmentOf = [&](size_t index) { return savedBefore[index] * kSegments / savedBefore.back(); };
    std::vector<bool> isDropped(forward.producer.size());
    for (TensorId id = 0; id < isDropped.size(); ++id)
        isDropped[id] = forward.producer[id] != kNoProducer && !forward.isResult[id] &&
                        segmentOf(forward.producer[id]) + 1 < kSegments;
    for (size_t i = 0; i < program.instructions.size(); ++i) {
        const auto& [operation, origin] = program.instructions[i];
        // Measuring a tensor is no reason to keep it.
        if (origin.pass != Pass::Forward || isOneOf<Amax, ExponentHistogram, StridedSample>(operation)) continue;
        for (const TensorId id : readsOf(operation)) {
            const TensorId owner = program.owner(id);
            if (isDropped[owner] && segmentOf(forward.producer[owner]) != segmentOf(i)) isDropped[owner] = false;
        }
    }
    Recomputer(program, forward, isDropped).run();
}

}  // namespace mantissa
