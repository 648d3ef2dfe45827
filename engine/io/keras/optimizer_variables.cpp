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
};

/// What each entry of optimizer.variables holds.
struct ListLayout {
    size_t firstScalar;  // The optimizer's own scalars begin here.
    size_t firstSlot;    // The slots begin here.
    std::vector<Slot> slots;
    int64_t batchesPerUpdate;
    Value rate;
};

ListLayout listLayout(const OptimizerListSpec& listSpec) {
    ClassConfig optimizer = listSpec.optimizer;
    const bool usesEma = optimizer.isOn("use_ema"), isKeras2 = listSpec.version.isKeras2();
    optimizer.config.erase("use_ema");
    const OptimizerRule rule = optimizerRule(optimizer);
    ListLayout layout{listSpec.scalesLoss && !isKeras2 ? kLossScalerScalars : 0,
                      0,
                      {},
                      rule.batchesPerUpdate,
                      optimizerSettings(optimizer).value("learning_rate")};
    layout.firstSlot = layout.firstScalar + (!isKeras2 && layout.rate.isNumber() ? 2 : 1);

    const auto addForEach = [&](const std::vector<std::string>& names) {
        for (const auto& [variable, shape] : listSpec.variables) {
            if (isScalingState(variable)) continue;
            for (const std::string& name : names)
                layout.slots.push_back({name.empty() ? name : fmt::format("{}/{}", variable, name), shape});
        }
    };
    if (usesEma) addForEach({""});
    // Float8's scaling state has no slots, but it has accumulators.
    for (const auto& entry : listSpec.variables) {
        if (rule.batchesPerUpdate > 1) layout.slots.push_back({"", entry.second});
    }
    const OptimizerSpec& spec = optimizerSpec(rule.kind);
    const OptimizerRule::SlotNames names = rule.slotNames();
    const size_t interleaved = listSpec.isLegacy ? 0 : spec.kerasInterleavedSlots;
    addForEach(std::vector<std::string>(names.begin(), names.begin() + interleaved));
    for (size_t i = interleaved; i < names.size(); ++i) {
        if (names.at(i) != nullptr) addForEach({names.at(i)});
    }
    if (spec.keras2SavesUnusedSlot && names[0] == nullptr && isKeras2 && !listSpec.isLegacy) addForEach({""});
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
    // Without the wrapper, this position holds a slot, and no slot holds integers.
    return saved.size() > kLossScalerScalars && saved[kGoodStepsIndex]->shape.empty() &&
           std::holds_alternative<std::vector<int32_t>>(saved[kGoodStepsIndex]->values);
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
        const auto& [name, shape] = layout.slots[i];
        const Array& array = *saved[layout.firstSlot + i];
        if (array.shape != shape) refuse("a slot is {}, but its weight is {}.", describe(array.shape), describe(shape));
        if (!name.empty()) state.slots[name] = array;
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
    for (const auto& [name, shape] : layout.slots) {
        const auto found = state.slots.find(name);
        const bool fits = found != state.slots.end() && found->second.shape == shape;
        list.push_back(fits ? found->second : Array{shape, std::vector<float>(elementCount(shape))});
    }
    return list;
}

}  // namespace mantissa
