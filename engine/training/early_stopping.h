#pragma once

#include "engine/training/records.h"
#include "engine/training/trainer.h"

namespace mantissa {

const Fields& earlyStoppingFields();

inline constexpr const char* kNoValidationDataMessage =
    "early stopping has no validation data to watch. Hold some rows out, or set its monitor to 'loss'.";

/// Ends one run once a metric has stopped improving, by the rule of Keras's callback.
class EarlyStopping {
public:
    /// Throws InputError.
    EarlyStopping(const Config& config, const std::vector<Objective>& objectives);

    bool needsValidation() const { return metric_.has_value(); }
    /// Adds a step's loss to the epoch's mean. Call it for each step that was not skipped.
    void addLoss(double loss, int64_t rows);

    struct Decision {
        bool stops = false;
        bool restoredBest = false;
        std::string message{};  // Empty if there is nothing to tell.
    };
    /// Decides whether to stop after `epoch`, which counts from 1. If the run ends here and restore_best_weights is
    /// set, it restores those weights to the trainer, and replaces `metrics` with those of their epoch.
    Decision onEpochEnd(int64_t epoch, bool isLast, Trainer& trainer, std::vector<Metric>& metrics);

    struct Best {
        double value = 0;
        int64_t epoch = 0;
        std::vector<Metric> metrics{};
        Policies policies{};
        std::shared_ptr<const Trainer::Snapshot> snapshot{};
    };

    struct State {
        double lossSum = 0;
        double lossRows = 0;
        /// The number of epochs since the last improvement.
        int64_t waited = 0;
        std::optional<Best> best{};
    };
    const State& state() const { return state_; }
    void restore(State state) { state_ = std::move(state); }

private:
    bool improvesOn(double value, double other) const;

    std::string monitor_;
    std::optional<size_t> metric_;  // The monitored metric's index in a validation. Empty for the training loss.
    bool maximizes_ = false;
    double minDelta_ = 0;
    std::optional<double> baseline_;
    int64_t patience_ = 0;
    int64_t startFromEpoch_ = 0;
    bool restoresBest_ = false;

    State state_;
};

}  // namespace mantissa
