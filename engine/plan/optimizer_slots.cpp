#include "engine/plan/optimizer_slots.h"

#include <algorithm>
#include <cctype>

#include "engine/model/frameworks/framework_rules.h"
#include "engine/model/lowering.h"

namespace mantissa {
namespace {

bool anyOccursIn(const std::vector<NamePattern>& patterns, const std::string& name) {
    return std::ranges::any_of(patterns, [&](const NamePattern& pattern) { return pattern.occursIn(name); });
}

bool mentionsEmbedding(std::string name) {
    for (char& letter : name) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
    return name.find("embedding") != std::string::npos;
}

/// Adafactor keeps the mean squares of a matrix's rows and of its columns, and not one for each element.
std::vector<SlotSpec> adafactorSlots(const Shape& shape) {
    if (shape.size() < 2) return {{"velocity", shape}};
    Shape rows(shape.begin(), shape.end() - 1), columns = rows;
    columns.back() = shape.back();
    return {{"row_velocity", rows}, {"column_velocity", columns}};
}

std::vector<SlotSpec> slotsOfFormula(const OptimizerRule& own, const Shape& shape) {
    using enum OptimizerKind;
    if (own.kind == Nadam) return {{"momentum", shape}, {"velocity", shape}, {kMomentumProductSlot, {}, 1}};
    if (own.kind == Lamb) return {{"momentum", shape}, {"velocity", shape}};
    if (own.kind == Muon) return {{"momentum", shape}};
    if (own.kind == Adafactor) return adafactorSlots(shape);
    std::vector<SlotSpec> slots;
    for (const char* const name : own.slotNames()) {
        if (name != nullptr) slots.push_back({name, shape, own.kind == Adagrad ? own.initialAccumulator : 0});
    }
    return slots;
}

}  // namespace

OptimizerRule ruleForVariable(OptimizerRule rule, const OptimizerExclusions& exclusions, const std::string& name,
                              const Shape& shape) {
    if (rule.kind == OptimizerKind::Muon && (shape.size() != 2 || anyOccursIn(exclusions.fromMuon, name) ||
                                             (exclusions.embeddingsFromMuon && mentionsEmbedding(name)))) {
        rule.kind = OptimizerKind::AdamW;
        rule.weightDecay = rule.muon.adamWeightDecay;
    }
    if (anyOccursIn(exclusions.fromWeightDecay, name.substr(name.rfind('/') + 1))) rule.weightDecay = 0;
    return rule;
}

std::vector<SlotSpec> slotsOf(const OptimizerRule& own, const Shape& shape) {
    std::vector<SlotSpec> slots = slotsOfFormula(own, shape);
    if (own.averaging.isOn) slots.push_back({kAverageSlot, shape});
    return slots;
}

std::vector<SlotSpec> namedSlotsOf(const Variable& variable, const OptimizerRule& rule,
                                   const OptimizerExclusions& exclusions) {
    const Shape& shape = variable.type.shape;
    std::vector<SlotSpec> slots = slotsOf(ruleForVariable(rule, exclusions, variable.name, shape), shape);
    for (SlotSpec& slot : slots) slot.name = variable.name + "/" + slot.name;
    return slots;
}

Format slotFormatOf(Format variable, const Policy& policy) {
    return policy.slots.value_or(variable);
}

bool updatesInOwnFormat(Format variable, const Policy& policy, const Policies& policies) {
    return rulesOf(policies.framework).updates.inVariableFormat && !variable.holds(kFloat32) &&
           kFloat32.holds(variable) && policies.update == UpdateMode::Nearest &&
           slotFormatOf(variable, policy) == variable;
}

}  // namespace mantissa
