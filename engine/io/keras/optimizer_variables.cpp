#include "engine/io/keras/optimizer_variables.h"

#include <cmath>

#include "engine/project/training_config.h"

namespace mantissa {
namespace {

constexpr size_t kGoodSteps = 2, kScale = 3;

struct Slot {
    std::string name;  // Empty for one that Mantissa does not keep.
    Shape shape;
};

struct Layout {
    size_t first;  // Where the optimizer's own count of iterations is.
    size_t numbers;
    std::vector<Slot> slots;
    int64_t batchesPerUpdate;
    Value rate;
};

Layout layoutOf(const OptimizerListing& listing) {
    Configured optimizer = listing.optimizer;
    const bool averages = optimizer.isOn("use_ema"), isKeras2 = listing.version.isKeras2();
    optimizer.config.erase("use_ema");
    const OptimizerRule rule = optimizerRule(optimizer);
    Layout layout{listing.scalesLoss && !isKeras2 ? kLossScalerNumbers : 0,
                  0,
                  {},
                  rule.batchesPerUpdate,
                  optimizerSettings(optimizer).value("learning_rate")};
    layout.numbers = layout.first + (!isKeras2 && layout.rate.isNumber() ? 2 : 1);

    const auto addForEach = [&](const std::vector<std::string>& names) {
        for (const auto& [variable, shape] : listing.variables) {
            for (const std::string& name : names)
                layout.slots.push_back({name.empty() ? name : fmt::format("{}/{}", variable, name), shape});
        }
    };
    if (averages) addForEach({""});
    if (rule.batchesPerUpdate > 1) addForEach({""});
    const OptimizerSpec& spec = optimizerSpec(rule.kind);
    const OptimizerRule::SlotNames names = rule.slotNames();
    const size_t interleaved = listing.isLegacy ? 0 : spec.kerasInterleavedSlots;
    addForEach(std::vector<std::string>(names.begin(), names.begin() + interleaved));
    for (size_t i = interleaved; i < names.size(); ++i) {
        if (names.at(i) != nullptr) addForEach({names.at(i)});
    }
    if (spec.keras2SavesUnusedSlot && names[0] == nullptr && isKeras2 && !listing.isLegacy) addForEach({""});
    return layout;
}

double numberIn(const Array& array, const char* what, double most) {
    const double number = array.shape.empty() ? array.at(0) : -1;
    if (!(number >= 0 && number <= most)) refuse("its {} is damaged.", what);
    return number;
}

}  // namespace

bool startsWithLossScaler(const std::vector<const Array*>& saved) {
    // Without the wrapper, a slot stands where its count of good steps would, and no slot holds integers.
    return saved.size() > kLossScalerNumbers && saved[kGoodSteps]->shape.empty() &&
           std::holds_alternative<std::vector<int32_t>>(saved[kGoodSteps]->values);
}

std::optional<double> savedLearningRate(const OptimizerListing& listing, const std::vector<const Array*>& saved) {
    const Layout layout = layoutOf(listing);
    if (listing.version.isKeras2() || !layout.rate.isNumber()) return std::nullopt;
    return numberIn(*saved.at(layout.first + 1), "learning rate", std::numeric_limits<float>::max());
}

std::optional<OptimizerState> readOptimizerState(const OptimizerListing& listing,
                                                 const std::vector<const Array*>& saved) {
    const auto isUnbuilt = [](const Array* array) { return array->shape.empty() && array->at(0) < 1; };
    if (std::ranges::all_of(saved, isUnbuilt)) return std::nullopt;
    const Layout layout = layoutOf(listing);
    if (saved.size() != layout.numbers + layout.slots.size())
        refuse("it has {} variables, where the trainable weights need {}.", saved.size(),
               layout.numbers + layout.slots.size());
    OptimizerState state{.iterations = std::llround(numberIn(*saved[layout.first], "count of iterations", INT32_MAX)) /
                                       layout.batchesPerUpdate};
    if (layout.first > 0) {
        state.scaler = {numberIn(*saved[kScale], "loss scale", std::numeric_limits<float>::max()),
                        std::llround(numberIn(*saved[kGoodSteps], "count of good steps", INT32_MAX))};
    }
    for (size_t i = 0; i < layout.slots.size() && state.iterations > 0; ++i) {
        const auto& [name, shape] = layout.slots[i];
        const Array& array = *saved[layout.numbers + i];
        if (array.shape != shape) refuse("a slot is {}, but its weight is {}.", describe(array.shape), describe(shape));
        if (!name.empty()) state.slots[name] = array;
    }
    return state;
}

std::vector<Array> listOptimizerState(const OptimizerListing& listing, const OptimizerState& state, double firstScale) {
    const auto whole = [](int64_t count) {
        return Array{{}, std::vector{static_cast<int32_t>(std::min<int64_t>(count, INT32_MAX))}};
    };
    const auto real = [](double number) { return Array{{}, std::vector{static_cast<float>(number)}}; };
    const Layout layout = layoutOf(listing);
    const LossScaler::State scaler = state.scaler.value_or(LossScaler::State{firstScale});
    std::vector<Array> list;
    if (layout.first > 0) list = {whole(0), real(0), whole(scaler.goodSteps), real(scaler.scale)};
    list.push_back(whole(state.iterations * layout.batchesPerUpdate));
    if (layout.rate.isNumber()) list.push_back(real(layout.rate.number()));
    for (const auto& [name, shape] : layout.slots) {
        const auto found = state.slots.find(name);
        const bool fits = found != state.slots.end() && found->second.shape == shape;
        list.push_back(fits ? found->second : Array{shape, std::vector<float>(elementCount(shape))});
    }
    return list;
}

}  // namespace mantissa
