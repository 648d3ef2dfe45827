#include "engine/plan/probes.h"

#include <numeric>
#include <set>
#include <utility>

#include "engine/ops/instruction.h"

namespace mantissa {
namespace {

/// Rewrites the program so that each `wanted` output is written in a wide format and then cast. It calls
/// measure(output, unrounded, instruction) for each of them.
template <class Wanted, class Measure>
void exposeRounding(Program& program, const Wanted& wanted, const Measure& measure) {
    for (const Instruction& original : std::exchange(program.instructions, {})) {
        program.origin = original.origin;
        Operation operation = original.operation;
        const Round* const round = std::get_if<Round>(&operation);
        std::vector<std::pair<TensorId, TensorId>> exposed;
        for (const TensorId id : writesOf(operation)) {
            const TensorType type = program.type(id);
            if (!type.isReal() || !wanted(id, original)) continue;
            const bool widens = round == nullptr && type.format != accumulatorFor(type.format);
            const TensorId unrounded = widens             ? program.add({type.shape, accumulatorFor(type.format)})
                                       : round == nullptr ? id
                                                          : round->x;
            if (widens) redirectWrite(operation, id, unrounded);
            exposed.emplace_back(id, unrounded);
        }
        program.emit(operation);
        for (const auto& [id, unrounded] : exposed) {
            if (round == nullptr && unrounded != id) program.emit(Map{{}, unrounded, id});
            measure(id, unrounded, original);
        }
    }
}

TensorId peakOf(Program& program, TensorId tensor) {
    const TensorId peak = program.add(TensorType::hostScalars(1));
    program.emit(Amax{tensor, peak});
    return peak;
}

/// Whether `id` is a result of the layer's arithmetic, and not just data that is moved or saved for the backward pass.
bool isComputed(TensorId id, const Operation& operation) {
    if (const auto* op = std::get_if<Rnn>(&operation))
        return id != op->kernelInputs && id != op->candidateKernelInputs && id != op->savedDerivatives;
    if (const auto* op = std::get_if<BatchNorm>(&operation)) return !op->transient;
    if (const auto* op = std::get_if<Pointwise>(&operation)) return op->function != PointwiseFunction::StopGradient;
    return !isOneOf<Constant, Draw, Moments, Penalty, Select, Slice, Concat, Transpose, Pad, Quantize, Accumulate,
                    Extremum>(operation);
}

}  // namespace

std::vector<Probe> addProbes(Program& program, const TensorAttribution& attribution) {
    std::vector<Probe> probes;
    exposeRounding(
        program, [](TensorId, const Instruction&) { return true; },
        [&](TensorId id, TensorId unrounded, const Instruction& instruction) {
            std::vector<TensorId> reads = readsOf(instruction.operation);
            for (TensorId& read : reads) read = program.owner(read);
            const TensorId peak = peakOf(program, unrounded);
            probes.push_back({program.owner(id), peak, unrounded == id ? peak : peakOf(program, id), instruction.origin,
                              reads, isOneOf<Rnn, RnnGrad>(instruction.operation),
                              attribution.of(id, instruction.origin), program.labelOf(id).isMask});
        });
    return probes;
}

TensorHistogram TensorHistogram::of(Program& program, TensorId unrounded, Role role, Format format, bool flushes) {
    const ExponentHistogram op{ExponentHistogram::Limits::of(format, flushes), unrounded,
                               program.add(TensorType::integers({ExponentHistogram::kCounts})),
                               program.add(TensorType::hostScalars(2))};
    program.emit(op);
    return {std::move(role), format, op.counts, op.sumOfSquares, peakOf(program, unrounded)};
}

std::vector<TensorHistogram> addHistograms(Program& program, const TensorAttribution& attribution,
                                           const LayerPolicies& policies) {
    const auto wanted = [&](TensorId id, const Instruction& instruction) {
        if (instruction.origin.pass > Pass::Backward || !isComputed(id, instruction.operation)) return false;
        const bool isFormulaStep = instruction.origin.pass == Pass::Backward &&
                                   isOneOf<Pointwise>(instruction.operation) && !attribution.isGradientOfValue(id);
        if (isFormulaStep || !program.labelOf(id).isMeasured) return false;
        const Role role = attribution.of(id, instruction.origin);
        const auto policy = policies.find(role.layer);
        if (policy == policies.end() || (role.kind == Role::Kind::Loss && program.format(id).holds(kFloat32)))
            return false;
        // The only weights that are rounded here are low-precision copies. The commit pass rounds the moving
        // statistics.
        const bool isCopy =
            isOneOf<Map, Round>(instruction.operation) && policy->second.variable != policy->second.compute;
        if (role.kind == Role::Kind::Weight && !role.isGradient && !isCopy) return false;
        return program.format(id) == (role.isGradient ? policy->second.gradientFormat() : policy->second.compute);
    };
    std::vector<TensorHistogram> all;
    exposeRounding(program, wanted, [&](TensorId id, TensorId unrounded, const Instruction& instruction) {
        const TensorType type = program.type(id);
        all.push_back(TensorHistogram::of(program, unrounded, attribution.of(id, instruction.origin), type.format,
                                          type.roundingSpec.rounding.flushes));
    });
    return all;
}

std::vector<TensorSample> chooseSamples(const Program& program, const Graph& graph, const LoweredModel& model,
                                        const GradientMap& gradientMap) {
    std::vector<TensorSample> samples;
    const auto addGradientOf = [&](const std::string& layer, TensorId tensor) {
        const auto total = gradientMap.totals.find(program.owner(tensor));
        if (total != gradientMap.totals.end()) samples.push_back({layer, true, total->second});
        return total != gradientMap.totals.end();
    };
    std::set<std::string> trainableLayers;
    for (const Variable& variable : model.variables) {
        if (variable.trainable && addGradientOf(variable.layer, variable.tensor))
            trainableLayers.insert(variable.layer);
    }
    for (size_t node = 0; node < graph.nodes.size(); ++node) {
        const std::string& layer = graph.nodes[node].layer;
        for (const MaskedTensor& result : model.results[node]) {
            if (!model.policies.contains(layer) || !program.type(result.tensor).isReal() || !result.isComputed)
                continue;
            const Shape shape = program.shape(result.tensor);
            samples.push_back({layer, false, program.owner(result.tensor), shape.size() > 1 ? shape.back() : 1, node});
            if (!trainableLayers.contains(layer)) addGradientOf(layer, result.tensor);
        }
    }
    return samples;
}

void addStridedSamples(Program& program, std::vector<TensorSample>& samples) {
    std::multimap<TensorId, TensorSample*> waiting;
    for (TensorSample& sample : samples) waiting.emplace(sample.source, &sample);
    const auto pick = [&](TensorSample& sample) {
        const TensorType type = program.type(sample.source);
        sample.stride = (type.size() - 1) / TensorSample::kMaxSamples + 1;
        // A stride that shares a factor with the size would skip some channels altogether.
        while (std::gcd(sample.stride, type.size()) != 1) ++sample.stride;
        sample.sampled = program.add({{(type.size() - 1) / sample.stride + 1}, accumulatorFor(type.format)});
        program.emit(StridedSample{sample.stride, sample.source, sample.sampled});
        if (!sample.isGradient) return;
        sample.sumOfSquares = program.add(TensorType::hostScalars(1));
        program.emit(SquareSum{{sample.source}, sample.sumOfSquares});
    };
    for (Instruction& instruction : std::exchange(program.instructions, {})) {
        program.origin = instruction.origin;
        const std::vector<TensorId> writes = writesOf(instruction.operation);
        program.emit(std::move(instruction.operation));
        for (const TensorId id : writes) {
            while (const auto next = waiting.extract(program.owner(id))) pick(*next.mapped());
        }
    }
    // The rest are the model's inputs, which are always kept.
    for (const auto& entry : waiting) pick(*entry.second);
}

}  // namespace mantissa
