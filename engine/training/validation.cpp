#include "engine/training/validation.h"

namespace mantissa {

std::vector<Metric> validate(Trainer& trainer, const BatchSource& source, const RunControl& control) {
    const std::vector<Objective>& objectives = trainer.runner().task().objectives;
    std::vector<math::RowScore> sums(objectives.size());
    double rows = 0;
    for (int64_t index = 0; index < source.validationBatches(); ++index) {
        if (control.stopRequested()) return {};
        const Batch batch = source.validation(index);
        const std::vector<math::RowScore> scores = trainer.evaluate(batch);
        for (size_t i = 0; i < sums.size(); ++i) sums[i] += scores[i].times(static_cast<double>(batch.rows));
        rows += static_cast<double>(batch.rows);
    }

    std::vector<Metric> metrics{{"val_loss"}};
    for (size_t i = 0; i < objectives.size(); ++i) {
        const math::RowScore mean = sums[i].over(rows);
        metrics.front().value += objectives[i].weight * mean.loss;
        const std::string prefix = objectives.size() == 1 ? "val_" : "val_" + objectives[i].output + "_";
        if (objectives.size() > 1) metrics.push_back({prefix + "loss", mean.loss});
        if (objectives[i].loss.isClassification()) {
            metrics.push_back({prefix + "accuracy", mean.accuracy});
        } else {
            metrics.push_back({prefix + "mae", mean.absoluteError});
            metrics.push_back({prefix + "mse", mean.squaredError});
        }
    }
    return metrics;
}

}  // namespace mantissa
