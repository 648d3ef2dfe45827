#include "engine/project/losses.h"

#include <algorithm>
#include <iterator>
#include <stdexcept>

namespace mantissa {
namespace {

void readCrossentropy(const Settings& settings, LossFunction& function) {
    function.fromLogits = settings.flag("from_logits");
    function.labelSmoothing = settings.real("label_smoothing");
}

LossSpec makeLossSpec(LossKind kind) {
    using enum FieldKind;
    const Fields common{choiceField("reduction", "sum_over_batch_size", "How the samples' losses become one.",
                                    {"sum_over_batch_size", "mean", "auto"}),
                        {"name", Ignored},
                        {"dtype", Ignored}};
    const Fields entropy =
        common + Fields{{"from_logits", Flag, false, "Whether the outputs are raw scores."},
                        {"axis", Unsupported, -1},
                        {"label_smoothing", Real, 0.0, "The share of each target that is spread evenly.", 0, 1}};
    switch (kind) {
        case LossKind::SparseCategoricalCrossentropy:
            return {.className = "SparseCategoricalCrossentropy",
                    .kind = kind,
                    .fields = entropy + Fields{{"ignore_class", Unsupported}},
                    .read = readCrossentropy};
        case LossKind::CategoricalCrossentropy:
            return {.className = "CategoricalCrossentropy", .kind = kind, .fields = entropy, .read = readCrossentropy};
        case LossKind::BinaryCrossentropy:
            return {.className = "BinaryCrossentropy",
                    .kind = kind,
                    .fields = entropy,
                    .shortName = "bce",
                    .read = readCrossentropy};
        case LossKind::MeanSquaredError:
            return {.className = "MeanSquaredError",
                    .kind = kind,
                    .fields = common,
                    .shortName = "mse",
                    .termName = "a squared error"};
        case LossKind::MeanAbsoluteError:
            return {.className = "MeanAbsoluteError", .kind = kind, .fields = common, .shortName = "mae"};
        case LossKind::Huber:
            return {.className = "Huber",
                    .kind = kind,
                    .fields = common + Fields{{"delta", Real, 1.0, "The error at which the loss turns linear.", 0}},
                    .read = [](const Settings& settings, LossFunction& loss) { loss.delta = settings.real("delta"); }};
    }
    throw std::logic_error("not a LossKind");
}

}  // namespace

const std::vector<LossSpec>& lossClasses() {
    static const std::vector<LossSpec> specs = [] {
        std::vector<LossSpec> all;
        std::ranges::transform(lossKinds(), std::back_inserter(all), makeLossSpec);
        return all;
    }();
    return specs;
}

const LossSpec& lossSpec(LossKind kind) {
    return lossClasses().at(static_cast<size_t>(kind));
}

LossFunction lossFunction(const ClassConfig& loss) {
    const LossSpec& spec = findClass(lossClasses(), "loss", loss.className);
    const Settings settings(spec.fields, loss.config);
    LossFunction function{.kind = spec.kind};
    if (spec.read != nullptr) spec.read(settings, function);
    return function;
}

}  // namespace mantissa
