#pragma once

#include <QComboBox>
#include <QSlider>

#include "widgets/common/labels.h"
#include "widgets/probes/exponent_chart.h"
#include "widgets/probes/heat_map.h"

namespace mantissa {

/// Shows the per-layer probes of the Train page's runs: a heat map of one run, and an exponent histogram of one layer.
class ProbePanel : public QWidget {
    Q_OBJECT

public:
    /// Keeps a reference to `runs`, and reads them again at each refresh().
    explicit ProbePanel(const std::vector<RunLog>& runs);

    HeatMap& heatMap() { return *heatMap_; }
    /// Call this when the runs have been replaced by others.
    void resetForNewRuns();
    void refresh();
    void chooseLayer(const std::string& layer);
    /// Selects the run, layer, tensors and measure that the event is about. With `seekToStep`, also selects its probe.
    void focusOnEvent(size_t run, const EventRecord& event, bool seekToStep);

Q_SIGNALS:
    /// The user has picked a layer. chooseLayer() does not emit this.
    void layerChosen(const std::string& layer);
    /// `probe` is null if there is none. It is valid only during the call.
    void probeShown(const mantissa::RunLog* run, const mantissa::ProbeRecord* probe);
    void failed(const QString& message);

private:
    const RunLog* run() const;
    void connectControls();
    void showExponents(const RunLog& run, const ProbeRecord& probe);

    const std::vector<RunLog>& runs_;
    std::string layer_;
    /// The index of the selected probe. It is empty while the panel follows the latest one.
    std::optional<size_t> probe_;
    /// The run's id and the step that probeShown() was last emitted for.
    std::pair<int64_t, int64_t> lastEmitted_;

    QComboBox* variants_ = new QComboBox;
    QComboBox* measures_ = new QComboBox;
    HeatMap* heatMap_ = new HeatMap;
    QLabel* layerName_ = makeLabel({}, "heading");
    QComboBox* tensors_ = new QComboBox;
    ExponentChart* chart_ = new ExponentChart;
    QLabel* fractionsLabel_ = makeParagraph({}, "help");
    QSlider* probeSlider_ = new QSlider(Qt::Horizontal);
    QLabel* stepLabel_ = makeLabel({}, "help");
};

}  // namespace mantissa
