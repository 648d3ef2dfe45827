#pragma once

#include "engine/runs/run_log.h"
#include "widgets/predict/trial_card.h"

namespace mantissa {

/// The Predict page: what each run predicts for the validation data, and a row or a picture to try under each.
class PredictPage : public QWidget {
    Q_OBJECT

public:
    PredictPage();

    /// Shows the runs that have ended. `styles` has one for each run. `summary` is null if it is not that of the runs.
    void showRuns(std::span<const RunLog> runs, std::span<const SeriesStyle> styles,
                  std::shared_ptr<const DataSummary> summary);
    TrialCard& trial() { return *trial_; }

Q_SIGNALS:
    void failed(const QString& message);

private:
    QWidget* makeCard(const PredictionSet& set, const std::optional<Metric>& metric);

    std::vector<PredictionsRecord> records_;
    std::shared_ptr<const DataSummary> data_;

    QLabel* summary_ = makeParagraph({});
    QScrollArea* charts_ = new QScrollArea;
    TrialCard* trial_ = new TrialCard;
};

}  // namespace mantissa
