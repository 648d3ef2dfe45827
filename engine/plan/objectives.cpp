// A loss is one Loss operation where it can be. Otherwise it is composed from primitives, and a Loss operation gives
// only its metrics.

#include "engine/plan/objectives.h"

#include <algorithm>
#include <numeric>
#include <set>

#include "engine/ops/array_functions.h"
#include "engine/ops/instruction.h"
#include "engine/plan/loss_formulas.h"
#include "engine/support/error.h"

namespace mantissa {
namespace {

const Instruction* producerOf(const Program& program, TensorId tensor) {
    const auto found = std::ranges::find_if(program.instructions, [&](const Instruction& instruction) {
        return writesOf(instruction.operation).front() == program.owner(tensor);
    });
    return found == program.instructions.end() ? nullptr : &*found;
}

/// Returns the logits behind an output of probabilities, or kNoTensor if the model has none. A probability that has
/// been rounded to 0 or 1 has lost both its loss and its gradient; its logit has not.
TensorId logitsOf(Program& program, TensorId output, const LossFunction& loss) {
    const Shape shape = program.shape(output);
    for (TensorId tensor = output;;) {
        const Instruction* const producer = producerOf(program, tensor);
        if (producer == nullptr) return kNoTensor;
        if (const auto* softmax = std::get_if<Softmax>(&producer->operation)) {
            const bool fits =
                !softmax->isLog && loss.isCategorical() && program.shape(softmax->x).back() == shape.back();
            return fits ? program.view(softmax->x, shape) : kNoTensor;
        }
        const auto* map = std::get_if<Map>(&producer->operation);
        if (map == nullptr) return kNoTensor;
        if (map->function.kind == Function::Sigmoid && !loss.isCategorical()) return program.view(map->x, shape);
        if (!map->function.isIdentity()) return kNoTensor;
        tensor = map->x;
    }
}

Expr withAxisLast(const Expr& x, size_t axis) {
    std::vector<size_t> order = allAxes(x);
    std::ranges::stable_partition(order, [&](size_t each) { return each != axis; });
    return transpose(x, order);
}

/// Appends axes of size 1, so that x broadcasts along the last axes of a tensor of this rank.
Expr overLeadingAxes(const Expr& x, size_t rank) {
    Shape shape = x.shape();
    shape.resize(rank, 1);
    return x.view(shape);
}

Expr divideOrZero(const Expr& x, const Expr& divisor) {
    return where(divisor, x / where(divisor, divisor, 1), 0);
}

/// Adds one objective to a plan.
class ObjectiveBuilder {
public:
    ObjectiveBuilder(Plan& plan, const Task& task, const PlanKey& key, const Objective& objective, bool differentiates)
        : plan_(plan),
          program_(plan.program),
          key_(key),
          rules_(rulesOf(key.policies.framework).losses),
          objective_(objective),
          loss_(objective.loss),
          arrays_(key.lossArrays.contains(objective.output) ? key.lossArrays.at(objective.output) : LossArrays{}),
          differentiates_(differentiates),
          isShared_(differentiates && task.replicas > 1) {}

    std::optional<GradientSeed> add(TensorId output, TensorId mask) && {
        const LossOperands operands = prepare(output, mask);
        Loss op{loss_.fused(),         objective_.weight,
                plan_.scalars,         operands.predictions.id(),
                operands.targets.id(), program_.add(Loss::scoreType())};
        if (const std::optional<Expr> counted = countedSteps()) op.mask = counted->id();
        const Format format = formatFor(operands.predictions.format());
        if (loss_.canBeFused() && arrays_.weightsPerRow == 0 && format.holds(kFloat32) && !(mask_ && labelled_)) {
            if (!format.holds(program_.format(op.x))) op.x = program_.cast(op.x, format);
            addGradientTo(op);
        } else {
            compose(operands, format);
        }
        program_.origin.pass = Pass::Backward;
        program_.emit(op);
        plan_.scores.push_back(op.score);
        return seed_;
    }

    /// For an output that is the loss itself, once for each row. Only validation pays for the metrics.
    std::optional<GradientSeed> addOwn(TensorId output, const std::optional<OwnLossOperands>& compared) && {
        const Expr rows(program_, output), value = slice(rows.view({elementCount(rows.shape())}), 0, 0, 1).widened();
        plan_.composedLosses[plan_.scores.size()] = value.id();
        Loss op{
            {}, 1, plan_.scalars, value.view({1, 1}).id(), value.view({1, 1}).id(), program_.add(Loss::scoreType())};
        if (differentiates_) {
            const TensorId weighted = (value * objective_.weight).id();
            program_.origin.pass = Pass::Backward;
            program_.emit(Slice{0, offsetof(StepScalars, lossScale) / sizeof(double), plan_.scalars, seedAt(weighted)});
        } else if (compared && (compared->mask != kNoTensor) == loss_.isSparse()) {
            std::tie(op.function, op.x, op.target, op.mask) =
                std::tuple(loss_.fused(), compared->predictions, compared->targets, compared->mask);
            plan_.ownTargets.push_back({objective_.output, op.target});
        }
        program_.origin.pass = Pass::Backward;
        program_.emit(op);
        plan_.scores.push_back(op.score);
        return seed_;
    }

private:
    Format formatFor(Format predictions) const {
        const bool hasOwn = rules_.computesInOwnDtype && !isBaseline(key_.mode);
        return hasOwn ? loss_.format : accumulatorFor(predictions);
    }

    /// Adds the targets, finds the masks, and moves the one axis that most losses reduce to the end.
    LossOperands prepare(TensorId output, TensorId mask) {
        Expr x(program_, output);
        if (x.shape().size() == 1) x = overLeadingAxes(x, 2);
        const size_t rank = x.shape().size();
        if (mask != kNoTensor && program_.shape(mask).size() < rank) mask_.emplace(program_, mask);
        std::vector<size_t> axes = loss_.reducedAxes(rank);
        const size_t moved = loss_.measuresOverlap() ? rank - 1 : std::exchange(axes.front(), rank - 1);
        if (mask_ && mask_->shape().size() > moved)
            refuse("the loss's axis is {}, but its output's mask runs along that axis.", moved);
        if (rules_.looksThroughToLogits && loss_.acceptsLogits() && !loss_.fromLogits && moved == rank - 1) {
            const TensorId logits = logitsOf(program_, x.id(), loss_);
            loss_.fromLogits = logits != kNoTensor;
            if (loss_.fromLogits) x = {program_, logits};
        }
        Expr targets(program_, program_.add({targetShape(loss_, x.shape()), accumulatorFor(x.format())}));
        plan_.targets.push_back({objective_.output, targets.id()});
        if (loss_.ignoreClass)
            labelled_ = apply(PointwiseFunction::NotEqual, targets, static_cast<double>(*loss_.ignoreClass));
        if (moved != rank - 1) x = withAxisLast(x, moved);
        if (moved != rank - 1 && !loss_.isSparse()) targets = withAxisLast(targets, moved);
        return {x, targets, axes, [this](const Expr& terms, const auto& over) { return globalSum(terms, over); }};
    }

    std::optional<Expr> countedSteps() const {
        if (!mask_ || !labelled_) return mask_ ? mask_ : labelled_;
        return apply(PointwiseFunction::And, overLeadingAxes(*mask_, labelled_->shape().size()), *labelled_);
    }

    TensorId seedAt(TensorId tensor) {
        return seed_.emplace(GradientSeed{tensor, program_.add(program_.type(tensor).gradientType())}).gradient;
    }

    void addGradientTo(Loss& op) {
        op.function.multipliesByZero = rules_.multipliesByZero && !labelled_;
        if (differentiates_) op.dx = seedAt(op.x);
        if (op.mask == kNoTensor || !isShared_) return;
        op.scalars = program_.add(StepScalars::type());
        plan_.maskedLosses.push_back({program_.owner(op.mask), op.scalars});
    }

    Expr globalSum(const Expr& x, const std::vector<size_t>& axes) {
        if (!isShared_ || axes.front() != 0) return sum(x, axes);
        const Expr own = sum(x.computedIn({{}, accumulatorFor(x.format())}), axes);
        const Expr others(program_, program_.addLike(own.id()));
        plan_.sharedSums.push_back({own.id(), others.id()});
        return (own + others).castLike(x.resultType({}));
    }

    /// Keras drops a last axis of size 1 that the targets lack, and so reduces the axis before it. It cannot then
    /// apply a mask, or weights for each step, so with those the axis stays.
    void dropAxisThatTargetsLack(LossOperands& operands) const {
        Shape shape = operands.predictions.shape();
        const auto rank = static_cast<int64_t>(shape.size()) - 1;
        const bool drops = rank > 1 && shape.back() == 1 && std::cmp_equal(arrays_.targetRank, rank);
        if (!drops || loss_.isSparse() || mask_ || arrays_.weightsPerRow * key_.rows == elementCount(shape) ||
            std::ranges::any_of(loss_.axes, [&](int64_t axis) { return axis != -1 && !loss_.measuresOverlap(); }) ||
            std::ranges::any_of(loss_.axes, [&](int64_t axis) { return axis >= rank || axis < -rank; }))
            return;
        shape.pop_back();
        operands.predictions = operands.predictions.view(shape);
        operands.targets = operands.targets.view(shape);
        operands.axes = loss_.reducedAxes(shape.size());
    }

    /// Adds the tensor of sample weights, over the leading axes of `losses`.
    Expr addSampleWeights(const Expr& losses) {
        Shape shape = losses.shape();
        shape[0] = key_.rows;
        int64_t covered = 1;
        for (int64_t& size : std::span(shape).subspan(1)) {
            if (covered == arrays_.weightsPerRow) size = 1;
            covered *= size;
        }
        if (covered != arrays_.weightsPerRow)
            refuse("there are {} sample weights for each row, but {} losses.", arrays_.weightsPerRow, covered);
        plan_.sampleWeights.push_back({objective_.output, program_.add({shape, accumulatorFor(losses.format())})});
        return Expr(program_, plan_.sampleWeights.back().tensor).castLike(losses.resultType({}));
    }

    void compose(LossOperands operands, Format format) {
        dropAxisThatTargetsLack(operands);
        const size_t rank = operands.predictions.shape().size();
        operands.predictions = operands.predictions.castLike({{}, format});
        operands.targets = overLeadingAxes(operands.targets, rank);
        // Keras casts class indices too, but for this one loss.
        if (loss_.kind != LossKind::SparseCategoricalFocalCrossentropy)
            operands.targets = operands.targets.castLike({{}, format});

        // Steps that are left out must not reach the gradient, even as NaN.
        std::optional<Expr> counted = countedSteps();
        std::optional<Expr> kept = rules_.multipliesByZero || loss_.measuresOverlap() ? labelled_ : counted;
        for (std::optional<Expr>* each : {&counted, &kept}) {
            if (*each) *each = overLeadingAxes(**each, rank);
        }
        if (kept) operands.predictions = where(*kept, operands.predictions, 0);
        Expr losses = sampleLosses(loss_, operands);
        if (kept) losses = where(*kept, losses, 0);
        reduce(losses, counted, operands.axes.front() == 0);
    }

    /// `spanBatch` says that the losses have no batch axis, as each depends on every row.
    void reduce(const Expr& losses, const std::optional<Expr>& counted, bool spanBatch) {
        const std::vector<size_t> all = allAxes(losses);
        const TensorType type = losses.resultType({});
        const std::optional<Expr> mask = counted ? std::optional(counted->castLike(type)) : std::nullopt;
        std::optional<Expr> weights = mask;
        if (arrays_.weightsPerRow > 0) weights = mask ? addSampleWeights(losses) * *mask : addSampleWeights(losses);

        // A count of elements is that of this replica's, over its share of the rows.
        const Expr ownRows(program_, program_.constant({{1}, kFloat32}, {static_cast<double>(key_.rows)}));
        const Expr allRows = isShared_ ? globalSum(ownRows, {0}) : ownRows;
        const auto countOf = [&](const Shape& shape) {
            const auto eachRow = static_cast<double>(elementCount(shape, 1, shape.size()));
            return (allRows.castLike({{}, accumulatorFor(type.format)}) * eachRow).castLike(type);
        };
        const Expr count = !weights && spanBatch
                               ? losses.scalar(static_cast<double>(elementCount(losses.shape())))
                               : countOf(broadcastShapes(losses.shape(), weights.value_or(losses).shape()));
        const Expr total = spanBatch ? sum(weights ? losses * globalSum(*weights, {0}) : losses, all)
                                     : globalSum(weights ? losses * *weights : losses, all);
        Expr value = total;
        if (loss_.reduction == Reduction::Mean && mask)
            value = total * divideOrZero(countOf(mask->shape()), globalSum(*mask, all));
        if (loss_.reduction == Reduction::WeightedMean && weights) {
            value = divideOrZero(total, globalSum(*weights, all));
        } else if (loss_.reduction != Reduction::Sum) {
            value = value / count;
        }
        plan_.composedLosses[plan_.scores.size()] = value.widened().id();
        if (!differentiates_) return;

        // Every replica has the whole batch's loss, so their gradients must add up. They are averaged by their rows.
        Expr weighted = (loss_.reduction == Reduction::None ? total : value).widened() * objective_.weight;
        if (isShared_) weighted = weighted * allRows / ownRows;
        program_.origin.pass = Pass::Backward;
        program_.emit(Slice{0, offsetof(StepScalars, lossScale) / sizeof(double), plan_.scalars,
                            seedAt(weighted.view({1}).id())});
    }

    Plan& plan_;
    Program& program_;
    const PlanKey& key_;
    const LossRules& rules_;
    const Objective& objective_;
    LossFunction loss_;
    LossArrays arrays_;
    bool differentiates_;
    bool isShared_;                 // Whether other replicas have the rest of the batch.
    std::optional<Expr> mask_;      // The output's.
    std::optional<Expr> labelled_;  // Set where the target is not the class to ignore.
    std::optional<GradientSeed> seed_;
};

/// Reorders the instructions from `first` on, so that all that replicas exchange comes before the first Loss
/// operation, and all that needs the exchange comes after it.
void gatherExchanges(Plan& plan, size_t first) {
    Program& program = plan.program;
    std::set<TensorId> late;
    for (const SharedSum& shared : plan.sharedSums) late.insert(shared.others);
    const auto isLate = [&](TensorId id) { return late.contains(program.owner(id)); };
    const std::span added = std::span(program.instructions).subspan(first);
    for (const Instruction& instruction : added) {
        if (std::ranges::none_of(readsOf(instruction.operation), isLate)) continue;
        for (const TensorId id : writesOf(instruction.operation)) late.insert(program.owner(id));
    }
    std::ranges::stable_sort(added, {}, [&](const Instruction& instruction) {
        return isOneOf<Loss>(instruction.operation) ? 1 : isLate(writesOf(instruction.operation).front()) ? 2 : 0;
    });
}

}  // namespace

std::vector<GradientSeed> addObjectives(Plan& plan, const Task& task, const PlanKey& key, const LoweredModel& model,
                                        bool differentiates) {
    const size_t first = plan.program.instructions.size();
    std::vector<GradientSeed> seeds;
    for (const Objective& objective : task.objectives) {
        const auto output = std::ranges::find(model.outputs, objective.output, &NamedTensor::name);
        if (output == model.outputs.end()) refuse("a loss is set on '{}', which is not an output.", objective.output);
        if (!plan.program.type(output->tensor).isReal())
            refuse("output '{}' is integers, so it can have no loss.", output->name);
        const Source& source = task.graph.outputs[output - model.outputs.begin()].source;
        const auto node = static_cast<size_t>(std::ranges::find(task.graph.nodes, source.node, &Node::name) -
                                              task.graph.nodes.begin());
        plan.program.origin = {node, Pass::Forward};
        const std::optional<GradientSeed> seed = within(fmt::format("output '{}'", output->name), [&] {
            ObjectiveBuilder builder(plan, task, key, objective, differentiates);
            if (objective.loss.isModelsOwn) return std::move(builder).addOwn(output->tensor, model.ownLoss);
            return std::move(builder).add(output->tensor, model.results[node][source.output].mask);
        });
        if (seed) seeds.push_back(*seed);
    }
    if (plan.pausesBeforeLosses()) gatherExchanges(plan, first);
    return seeds;
}

}  // namespace mantissa
