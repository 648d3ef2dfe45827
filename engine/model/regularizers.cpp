#include "engine/model/regularizers.h"

#include "engine/model/config_schema.h"

namespace mantissa {
namespace {

enum class Terms { L1, L2, Both };

Field strengthField(const char* key, double initial) {
    return {
        key, FieldKind::Real, initial, "The factor of this term in the loss.", 0, std::numeric_limits<float>::max()};
}

}  // namespace

Regularizer parseRegularizer(const Value& setting) {
    static const std::vector<ClassSpec<Terms>> specs{
        {"L1", Terms::L1, {strengthField("l1", 0.01)}},
        {"L2", Terms::L2, {strengthField("l2", 0.01)}},
        {"L1L2", Terms::Both, {strengthField("l1", 0), strengthField("l2", 0)}}};
    if (setting.isNull()) return {};
    const ClassConfig given = ClassConfig::from(setting);
    const ClassSpec<Terms>& spec = findClass(specs, "regularizer", given.className);
    const Settings settings(spec.fields, given.config);
    return {spec.kind == Terms::L2 ? 0 : settings.real("l1"), spec.kind == Terms::L1 ? 0 : settings.real("l2")};
}

Value serializeRegularizer(const Regularizer& regularizer) {
    if (regularizer == Regularizer{}) return nullptr;
    return ClassConfig{"L1L2", {{"l1", regularizer.l1}, {"l2", regularizer.l2}}}.asValue();
}

}  // namespace mantissa
