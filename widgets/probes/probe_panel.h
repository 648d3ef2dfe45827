#pragma once

#include <QComboBox>
#include <QSlider>

#include "widgets/common/labels.h"
#include "widgets/probes/exponent_chart.h"
#include "widgets/probes/heat_map.h"

namespace mantissa {

/// What the probes of some runs have found: a heat map of one run, and the exponents of one of its layers.
class ProbePanel : public QWidget {
    Q_OBJECT

public:
    /// The runs are read again at each refresh().
    explicit ProbePanel(const std::vector<RunLog>& runs);

    HeatMap& heatMap() { return *heat_; }
    /// For other runs than before.
    void startOver();
    void refresh();
    void chooseLayer(const std::string& layer);
    /// To the run, the layer and the tensors that this event is about, and perhaps to its time.
    void turnTo(size_t run, const EventRecord& event, bool inTime);

Q_SIGNALS:
    /// By the user.
    void layerChosen(const std::string& layer);
    /// The probe is null if there is none, and lasts no longer than the call.
    void probeShown(const mantissa::RunLog* run, const mantissa::ProbeRecord* probe);
    void failed(const QString& message);

private:
    const RunLog* run() const;
    void connectControls();
    void showExponents(const RunLog& run, const ProbeRecord& probe);

    const std::vector<RunLog>& runs_;
    std::string layer_;
    std::optional<size_t> probe_;            // Empty while it follows the latest.
    std::pair<int64_t, int64_t> announced_;  // The run and the step.

    QComboBox* variants_ = new QComboBox;
    QComboBox* measures_ = new QComboBox;
    HeatMap* heat_ = new HeatMap;
    QLabel* layerName_ = makeLabel({}, "heading");
    QComboBox* tensors_ = new QComboBox;
    ExponentChart* chart_ = new ExponentChart;
    QLabel* shares_ = makeParagraph({}, "help");
    QSlider* time_ = new QSlider(Qt::Horizontal);
    QLabel* moment_ = makeLabel({}, "help");
};

}  // namespace mantissa
