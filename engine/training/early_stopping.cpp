#include "engine/training/early_stopping.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "engine/training/validation.h"

namespace mantissa {

const Fields& earlyStoppingFields() {
    using enum FieldKind;
    static const Fields fields{
        {"monitor", Text, "val_loss", "A validation metric, or 'loss' for the epoch's mean training loss."},
        {"patience", Integer, 0, "Epochs without improvement after which the run ends.", 0},
        {"min_delta", Real, 0.0, "The smallest change that counts as an improvement.", 0},
        choiceField("mode", "auto", "Which way is better. 'auto' is up for accuracy, and else down.",
                    {"auto", "min", "max"}),
        {"baseline", Real, nullptr, "An improvement renews the patience only if it also beats this."},
        {"start_from_epoch", Integer, 0, "Epochs that are passed over at the start.", 0},
        {"restore_best_weights", Flag, false, "Whether the run ends with the weights of its best epoch."},
        {"verbose", Ignored}};
    return fields;
}

EarlyStopping::EarlyStopping(const Config& config, const std::vector<Objective>& objectives) {
    const Settings settings = within("early stopping", [&] { return Settings(earlyStoppingFields(), config); });
    monitor_ = settings.choice("monitor");
    maximizes_ = settings.choice("mode") == "max";
    minDelta_ = settings.real("min_delta");
    if (settings.has("baseline")) baseline_ = settings.real("baseline");
    patience_ = settings.integer("patience");
    startFromEpoch_ = settings.integer("start_from_epoch");
    restoresBest_ = settings.flag("restore_best_weights");

    std::vector<std::string> names;
    for (const Metric& metric : makeMetrics(objectives, {std::vector<math::RowScore>(objectives.size())})) {
        if (metric.name() == monitor_) {
            metric_ = names.size();
            if (settings.choice("mode") == "auto") maximizes_ = higherIsBetter(metric.kind);
        }
        names.push_back(metric.name());
    }
    if (!metric_ && monitor_ != "loss")
        refuse("early stopping: monitor is '{}', but must be one of loss, {}.", monitor_, joined(names));
}

void EarlyStopping::addLoss(double loss, int64_t rows) {
    state_.lossSum += loss * static_cast<double>(rows);
    state_.lossRows += static_cast<double>(rows);
}

bool EarlyStopping::improvesOn(double value, double other) const {
    return maximizes_ ? value - minDelta_ > other : value + minDelta_ < other;
}

EarlyStopping::Decision EarlyStopping::onEpochEnd(int64_t epoch, bool isLast, Trainer& trainer,
                                                  std::vector<Metric>& metrics) {
    auto& [lossSum, lossRows, waited, best] = state_;
    const double meanLoss = std::exchange(lossSum, 0) / std::exchange(lossRows, 0);
    const double value = metric_ ? metrics.at(*metric_).value : meanLoss;
    if (epoch <= startFromEpoch_) return {};
    ++waited;
    if (best ? improvesOn(value, best->value) : !std::isnan(value)) {
        best = {value, epoch, metrics, trainer.runner().policies()};
        if (restoresBest_) best->snapshot = std::make_shared<const Trainer::Snapshot>(trainer.snapshot());
        if (!baseline_ || improvesOn(value, *baseline_)) waited = 0;
        return {};
    }
    Decision decision{.stops = !isLast && waited >= patience_ && epoch > 1};
    std::vector<std::string> sentences;
    if (decision.stops) {
        sentences.push_back(
            fmt::format("Stopped early after epoch {}: {} is {:.4g}{}.", epoch, monitor_, value,
                        best ? fmt::format(", against {:.4g} in epoch {}", best->value, best->epoch) : ""));
    }
    if ((decision.stops || isLast) && best && best->snapshot) {
        const bool changed = trainer.runner().policies() != best->policies;
        trainer.setPolicies(best->policies);
        trainer.restore(*best->snapshot);
        decision.restoredBest = true;
        metrics = best->metrics;
        sentences.push_back(fmt::format("{} weights and the last validation are those of epoch {}.",
                                        changed ? "The policies, the" : "The", best->epoch));
    }
    decision.message = joined(sentences, " ");
    return decision;
}

}  // namespace mantissa
