#pragma once

#include <QComboBox>
#include <QSlider>

#include "engine/diagnostics/verdict/verdict.h"
#include "widgets/common/controls.h"
#include "widgets/common/labels.h"
#include "widgets/common/table_views.h"
#include "widgets/probes/exponent_chart.h"
#include "widgets/probes/layer_tree.h"

namespace mantissa {

/// Shows the per-layer probes of the Train page's runs: a tree of one run's layers, and an exponent histogram of one
/// layer.
class ProbePanel : public QWidget {
    Q_OBJECT

public:
    /// Keeps references to the runs and to their verdicts, and reads them again at each refresh().
    ProbePanel(const std::vector<RunLog>& runs, const std::vector<Verdict>& verdicts);

    LayerTree& layers() { return *tree_; }
    /// Whether the probes of the run that is shown have this layer.
    bool hasLayer(const std::string& layer) const;
    /// Returns the heat map's values for every layer and probe.
    std::string csv() const;
    /// Call this when the runs have been replaced by others.
    void resetForNewRuns();
    void refresh();
    void chooseLayer(const std::string& layer);
    /// Selects the run, layer, tensors and measure that the event is about. With `seekToStep`, also selects its probe.
    void focusOnEvent(size_t run, const EventRecord& event, bool seekToStep);

Q_SIGNALS:
    /// The user has picked a layer. chooseLayer() does not emit this.
    void layerChosen(const std::string& layer);
    /// Emitted for the layer whose exponents are shown, however it was chosen.
    void layerShown(const std::string& layer);
    /// `probe` is null if there is none. It is valid only during the call.
    void probeShown(const mantissa::RunLog* run, const mantissa::ProbeRecord* probe);
    void failed(const QString& message);

protected:
    void resizeEvent(QResizeEvent* event) override;

private:
    const RunLog* run() const;
    void connectControls();
    void showRecipeRanking();
    void showLayers(const RunLog* run, size_t probe);
    void showExponents(const RunLog& run, const ProbeRecord& probe);

    const std::vector<RunLog>& runs_;
    const std::vector<Verdict>& verdicts_;
    std::string layer_;
    bool needsReveal_ = false;  // The layer was chosen before any probe had it.
    /// The index of the selected probe. It is empty while the panel follows the latest one.
    std::optional<size_t> probe_;
    /// The run's id and the step that probeShown() was last emitted for.
    std::pair<int64_t, int64_t> lastEmitted_;

    QComboBox* variants_ = new QComboBox;
    QComboBox* measures_ = new QComboBox;
    QLineEdit* filter_ = makeFilterBox("layerFilter", tr("Show only the layers with this in their name"));
    QLabel* legend_ = new QLabel;
    QPushButton* recipes_ = makeLink(tr("Recipes…"), "rankRecipes");
    LayerTree* tree_ = new LayerTree;
    QLabel* layerName_ = makeElidedLabel({}, "heading", Qt::ElideLeft);
    QComboBox* tensors_ = new QComboBox;
    ExponentChart* chart_ = new ExponentChart;
    QLabel* fractionsLabel_ = makeParagraph({}, "help");
    QSlider* probeSlider_ = new QSlider(Qt::Horizontal);
    QLabel* stepLabel_ = makeLabel({}, "help");
};

}  // namespace mantissa
