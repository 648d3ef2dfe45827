#include "engine/io/keras/optimizer_variables.h"

#include <cmath>

#include "engine/model/scaling_state.h"
#include "engine/project/training_config.h"

namespace mantissa {
namespace {

/// The positions of the LossScaleOptimizer's scalars in the list.
constexpr size_t kGoodStepsIndex = 2, kScaleIndex = 3;

struct Slot {
    std::string name;  // Empty for a slot that Mantissa does not keep.
    Shape shape;
    double initial = 0;
    bool isPlaceholder = false;  // Whether it is an integer 0 that Keras never uses.
};

/// What each entry of optimizer.variables holds.
struct ListLayout {
    size_t firstScalar;  // The optimizer's own scalars begin here.
    size_t firstSlot;    // The slots begin here.
    std::vector<Slot> slots;
    int64_t batchesPerUpdate;
    Value rate;
};

/// Returns the slots that Keras keeps for one variable, but for its average and its accumulated gradient.
std::vector<Slot> kerasSlotsOf(const OptimizerRule& own, const std::string& variable, const Shape& shape) {
    std::vector<Slot> slots;
    for (const SlotSpec& slot : slotsOf(own, shape)) {
        if (slot.name != kAverageSlot) slots.push_back({variable + "/" + slot.name, slot.shape, slot.initial});
    }
    if (own.kind != OptimizerKind::Adafactor) return slots;
    // Keras has all three of Adafactor's slots for each variable. It computes a matrix's third afresh in each update.
    if (shape.size() < 2) slots.insert(slots.begin(), 2, {"", {}, 0, true});
    slots.resize(3, {"", shape});
    return slots;
}

ListLayout listLayout(const OptimizerListSpec& listSpec) {
    const ClassConfig& optimizer = listSpec.optimizer;
    const bool isKeras2 = listSpec.version.isKeras2();
    const OptimizerRule rule = optimizerRule(optimizer);
    const OptimizerExclusions exclusions = optimizerExclusions(optimizer);
    ListLayout layout{listSpec.scalesLoss && !isKeras2 ? kLossScalerScalars : 0,
                      0,
                      {},
                      rule.batchesPerUpdate,
                      optimizerSettings(optimizer).value("learning_rate")};
    layout.firstSlot = layout.firstScalar + (!isKeras2 && layout.rate.isNumber() ? 2 : 1);

    const auto addForEach = [&](const std::string& name, bool withScalingState = false) {
        for (const auto& [variable, shape] : listSpec.variables) {
            if (withScalingState || !isScalingState(variable))
                layout.slots.push_back({name.empty() ? name : fmt::format("{}/{}", variable, name), shape});
        }
    };
    if (rule.averaging.isOn) addForEach(kAverageSlot);
    // Float8's scaling state has no slots, but it has accumulators.
    if (rule.batchesPerUpdate > 1) addForEach("", true);
    const OptimizerSpec& spec = optimizerSpec(rule.kind);
    const size_t interleaved = listSpec.isLegacy ? 0 : spec.kerasInterleavedSlots;
    std::array<std::vector<Slot>, OptimizerRule::kMaxSlots> later;
    for (const auto& [variable, shape] : listSpec.variables) {
        if (isScalingState(variable)) continue;
        const std::vector<Slot> own = kerasSlotsOf(ruleForVariable(rule, exclusions, variable, shape), variable, shape);
        for (size_t i = 0; i < own.size(); ++i) (i < interleaved ? layout.slots : later.at(i)).push_back(own[i]);
    }
    // Keras has one product for all the variables.
    if (rule.kind == OptimizerKind::Nadam && !later.back().empty()) later.back().resize(1);
    for (const std::vector<Slot>& slots : later) layout.slots.insert(layout.slots.end(), slots.begin(), slots.end());
    if (spec.keras2SavesUnusedSlot && rule.slotNames()[0] == nullptr && isKeras2 && !listSpec.isLegacy) addForEach("");
    return layout;
}

/// Reads a scalar that must lie in [0, maximum].
double readScalar(const Array& array, const char* what, double maximum) {
    const double number = array.shape.empty() ? array.at(0) : -1;
    if (!(number >= 0 && number <= maximum)) refuse("its {} is damaged.", what);
    return number;
}

}  // namespace

bool startsWithLossScaler(const std::vector<const Array*>& saved) {
    // Without the wrapper, these positions hold slots, and no slot of integers comes before a scalar of floats.
    const auto isScalar = [&](size_t index, bool ofIntegers) {
        return saved[index]->shape.empty() &&
               std::holds_alternative<std::vector<int32_t>>(saved[index]->values) == ofIntegers;
    };
    return saved.size() > kLossScalerScalars && isScalar(kGoodStepsIndex, true) && isScalar(kScaleIndex, false);
}

std::optional<double> savedLearningRate(const OptimizerListSpec& listSpec, const std::vector<const Array*>& saved) {
    const ListLayout layout = listLayout(listSpec);
    if (listSpec.version.isKeras2() || !layout.rate.isNumber()) return std::nullopt;
    return readScalar(*saved.at(layout.firstScalar + 1), "learning rate", std::numeric_limits<float>::max());
}

std::optional<OptimizerState> readOptimizerState(const OptimizerListSpec& listSpec,
                                                 const std::vector<const Array*>& saved) {
    const auto isUnbuilt = [](const Array* array) { return array->shape.empty() && array->at(0) < 1; };
    if (std::ranges::all_of(saved, isUnbuilt)) return std::nullopt;
    const ListLayout layout = listLayout(listSpec);
    if (saved.size() != layout.firstSlot + layout.slots.size())
        refuse("it has {} variables, where the trainable weights need {}.", saved.size(),
               layout.firstSlot + layout.slots.size());
    OptimizerState state{.iterations =
                             std::llround(readScalar(*saved[layout.firstScalar], "count of iterations", INT32_MAX)) /
                             layout.batchesPerUpdate};
    if (layout.firstScalar > 0) {
        state.scaler = {readScalar(*saved[kScaleIndex], "loss scale", std::numeric_limits<float>::max()),
                        std::llround(readScalar(*saved[kGoodStepsIndex], "count of good steps", INT32_MAX))};
    }
    for (size_t i = 0; i < layout.slots.size() && state.iterations > 0; ++i) {
        const Slot& slot = layout.slots[i];
        const Array& array = *saved[layout.firstSlot + i];
        if (array.shape != slot.shape)
            refuse("a slot is {}, but its weight needs {}.", describe(array.shape), describe(slot.shape));
        if (!slot.name.empty()) state.slots[slot.name] = array;
        if (!slot.name.ends_with(fmt::format("/{}", kMomentumProductSlot))) continue;
        for (const auto& variable : listSpec.variables)
            state.slots[fmt::format("{}/{}", variable.first, kMomentumProductSlot)] = array;
    }
    return state;
}

std::vector<Array> listOptimizerState(const OptimizerListSpec& listSpec, const OptimizerState& state,
                                      double initialScale) {
    const auto intScalar = [](int64_t count) {
        return Array{{}, std::vector{static_cast<int32_t>(std::min<int64_t>(count, INT32_MAX))}};
    };
    const auto floatScalar = [](double number) { return Array{{}, std::vector{static_cast<float>(number)}}; };
    const ListLayout layout = listLayout(listSpec);
    const LossScaler::State scaler = state.scaler.value_or(LossScaler::State{initialScale});
    std::vector<Array> list;
    if (layout.firstScalar > 0)
        list = {intScalar(0), floatScalar(0), intScalar(scaler.goodSteps), floatScalar(scaler.scale)};
    list.push_back(intScalar(state.iterations * layout.batchesPerUpdate));
    if (layout.rate.isNumber()) list.push_back(floatScalar(layout.rate.number()));
    for (const auto& [name, shape, initial, isPlaceholder] : layout.slots) {
        const auto found = state.slots.find(name);
        if (found != state.slots.end() && found->second.shape == shape) {
            list.push_back(found->second);
        } else {
            list.push_back(isPlaceholder ? intScalar(0)
                                         : Array{shape, std::vector(elementCount(shape), static_cast<float>(initial))});
        }
    }
    return list;
}

}  // namespace mantissa
