#include "engine/diagnostics/step_profile.h"

#include <deque>

#include "engine/diagnostics/findings.h"
#include "engine/ops/instruction.h"
#include "engine/support/timing.h"

namespace mantissa {
namespace {

constexpr int kMinRounds = 5, kMaxRounds = 200;
constexpr double kMillisecondsPerVariant = 500;

bool isCast(const Operation& operation, const Program& program) {
    const auto* const map = std::get_if<Map>(&operation);
    if (map == nullptr) return isOneOf<Round, Quantize>(operation);
    return map->function.isIdentity() && program.format(map->x) != program.format(map->y);
}

/// One variant's step, with each operation compiled separately so that it can be timed.
class TimedStep {
public:
    TimedStep(const Task& task, const Variant& variant, const Weights& weights, const Batch& batch, Arena& arena)
        : runner_(task, variant.policies, weights, arena),
          batch_(batch),
          arena_(arena),
          profile_{variant.name, variant.policies.global.displayFormat(),
                   arena.backend().info().emulated(runner_.layerPolicies())} {
        for (const size_t node : task.graph.topologicalOrder()) {
            const std::string& layer = task.graph.nodes[node].layer;
            if (runner_.layerPolicies().contains(layer) && layerIndices_.emplace(layer, layerIndices_.size()).second)
                profile_.layers.push_back({layer});
        }
        split(runner_.run(Mode::Train, batch_, kScalars).plan());
    }

    void timeOnce() {
        // The plan's own run puts the batch in place, and leaves the caches as a step would find them.
        const Runner::Result result = runner_.run(Mode::Train, batch_, kScalars);
        std::vector<std::byte*> addresses(result.plan().stored.size());
        for (TensorId id = 0; id < addresses.size(); ++id) addresses[id] = result.address(id);
        result.readScalar(result.plan().foundInfCopy);  // Reading waits for the device.
        for (Piece& piece : pieces_) {
            const double start = nowInMilliseconds();
            piece.executable(addresses);
            result.readScalar(result.plan().foundInfCopy);
            piece.milliseconds.push_back(nowInMilliseconds() - start);
        }
    }

    StepProfile profile() const {
        StepProfile profile = profile_;
        for (const Piece& piece : pieces_) {
            const double time = median(piece.milliseconds);
            profile.layers[piece.layer].*piece.part += time;
            if (piece.isProduct) profile.products += time;
        }
        return profile;
    }

private:
    /// The learning rate is zero, so the weights stay as they are however often the step is taken.
    static constexpr StepScalars kScalars{.step = 1};

    struct Piece {
        Executable executable;
        size_t layer;
        double LayerTime::* part;
        bool isProduct;
        std::vector<double> milliseconds{};
    };

    /// Returns the layer to charge an instruction to. The commit belongs to no node, so it goes to the layer whose
    /// state it touches, or else to that of the instruction before it.
    size_t layerOf(const Instruction& instruction, const std::map<TensorId, size_t>& owners) const {
        if (instruction.origin.node != kNoNode) {
            const auto index = layerIndices_.find(runner_.task().graph.nodes[instruction.origin.node].layer);
            if (index != layerIndices_.end()) return index->second;
        }
        for (const auto& tensors : {readsOf(instruction.operation), writesOf(instruction.operation)}) {
            for (const TensorId id : tensors) {
                if (owners.contains(id)) return owners.at(id);
            }
        }
        return pieces_.empty() ? 0 : pieces_.back().layer;
    }

    void split(const Plan& plan) {
        std::map<TensorId, size_t> owners;
        for (size_t i = 0; i < runner_.variables().size(); ++i)
            owners[plan.state[i].tensor] = layerIndices_.at(runner_.variables()[i].layer);
        std::vector<Operation> operations;
        size_t together = 1;
        for (const Instruction& instruction : plan.program.instructions) {
            Operation& operation = operations.emplace_back(instruction.operation);
            // A back end may fuse a normalisation's gradient with its activation's, so these are timed together.
            if (const auto* op = std::get_if<BatchNorm>(&operation); op != nullptr && op->transient) together = 3;
            if (operations.size() < together) continue;
            together = 1;
            const Pass pass = instruction.origin.pass;
            const bool updates = pass > Pass::Backward || isOneOf<Amax, Accumulate>(operation);
            pieces_.push_back({arena_.backend().compile(plan.stored, operations), layerOf(instruction, owners),
                               updates                           ? &LayerTime::update
                               : isCast(operation, plan.program) ? &LayerTime::casts
                               : pass == Pass::Forward           ? &LayerTime::forward
                                                                 : &LayerTime::backward,
                               isOneOf<MatMul, Conv, Rnn, RnnGrad>(operation)});
            operations.clear();
        }
    }

    Runner runner_;
    const Batch& batch_;
    Arena& arena_;
    StepProfile profile_;
    std::map<std::string, size_t> layerIndices_;  // Each layer's index in the profile.
    std::vector<Piece> pieces_;
};

}  // namespace

LayerTime StepProfile::sum() const {
    LayerTime all;
    for (const LayerTime& layer : layers) {
        for (const auto part : {&LayerTime::forward, &LayerTime::backward, &LayerTime::casts, &LayerTime::update})
            all.*part += layer.*part;
    }
    return all;
}

std::vector<StepProfile> profileSteps(const Task& task, const std::vector<Variant>& variants, const Weights& weights,
                                      const Batch& batch, Backend& backend, const Cancelled& cancelled) {
    Task alone = withoutDeclaredDtypes(task);
    alone.replicas = 1;
    Arena arena(backend);
    std::deque<TimedStep> steps;
    for (const Variant& variant : variants) steps.emplace_back(alone, variant, weights, batch, arena);
    const double end = nowInMilliseconds() + kMillisecondsPerVariant * static_cast<double>(steps.size());
    for (int round = 0; round < kMinRounds || (round < kMaxRounds && nowInMilliseconds() < end); ++round) {
        if (cancelled && cancelled()) return {};
        for (TimedStep& step : steps) step.timeOnce();
    }
    std::vector<StepProfile> profiles;
    profiles.reserve(steps.size());
    for (const TimedStep& step : steps) profiles.push_back(step.profile());
    return profiles;
}

std::string explainTime(const StepProfile& profile, const StepProfile& float32) {
    const LayerTime own = profile.sum(), wide = float32.sum();
    const auto times = [](double ratio) { return fmt::format("{:.2f} times", ratio); };
    const auto percent = [&](double part) { return describePercent(part / own.total()); };
    std::string explanation =
        fmt::format("{} takes {} float32's time. ", profile.name, times(own.total() / wide.total()));
    if (!profile.emulated.empty())
        explanation += fmt::format(
            "This machine emulates {}: it computes in float32 and then rounds, so nothing can be gained, and the time "
            "says nothing about hardware that has the format. ",
            joined(profile.emulated, " and "));
    if (float32.products > 0)
        explanation += fmt::format(
            "Products and convolutions, which narrow hardware speeds up, are {} of its step, at {} float32's. ",
            percent(profile.products), times(profile.products / float32.products));
    return explanation +
           fmt::format("Casts are {}, and the update with its checks is {}.", percent(own.casts), percent(own.update));
}

}  // namespace mantissa
