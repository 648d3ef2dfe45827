#pragma once

#include <QTreeView>

#include "widgets/probes/layer_tree_model.h"

namespace mantissa {

/// Shows a LayerTreeModel. Its last column is a heat map, with a cell for each probe and other steps left blank.
class LayerTree : public QTreeView {
    Q_OBJECT

public:
    LayerTree();

    LayerTreeModel& layers() { return *layers_; }
    void setPlaceholderText(const QString& text);
    /// The heat map shows these steps. Those after `lastTrained` are not part of the run.
    void setStepRange(double first, double last);
    void setLastTrainedStep(int64_t lastTrained) { lastTrained_ = lastTrained; }
    void setCursorStep(std::optional<double> step);
    void setSelectedProbe(size_t probe);
    /// Unfolds the layer's groups, scrolls to it and selects it. It does not emit layerChosen().
    void showLayer(const std::string& layer);

    /// Returns a position in the viewport.
    QPoint cellCenter(size_t probe, const std::string& layer) const;
    /// Returns the tool tip for a position in the heat map.
    QString describeCell(QPoint point) const;

Q_SIGNALS:
    void layerChosen(const std::string& layer);
    void probeChosen(size_t probe);
    void stepRangeChanged(double first, double last);
    void fitRequested();
    void cursorMoved(std::optional<double> step);

protected:
    void currentChanged(const QModelIndex& current, const QModelIndex& previous) override;
    void drawRow(QPainter* painter, const QStyleOptionViewItem& option, const QModelIndex& index) const override;
    void paintEvent(QPaintEvent* event) override;
    void resizeEvent(QResizeEvent* event) override;
    bool viewportEvent(QEvent* event) override;
    void mousePressEvent(QMouseEvent* event) override;
    void mouseMoveEvent(QMouseEvent* event) override;
    void mouseReleaseEvent(QMouseEvent* event) override;
    void mouseDoubleClickEvent(QMouseEvent* event) override;
    void wheelEvent(QWheelEvent* event) override;
    void keyPressEvent(QKeyEvent* event) override;

private:
    class StepHeader;

    bool isInHeatMap(QPoint point) const;
    double xForStep(double step) const;
    double stepAt(double x) const;
    /// Returns the left and the right edge of a probe's cells.
    std::pair<double, double> extentOf(size_t probe) const;
    size_t probeNear(double x) const;
    void zoomBy(double factor, double centre);

    LayerTreeModel* layers_ = new LayerTreeModel(this);
    QString placeholderText_;
    double firstStep_ = 0, lastStep_ = 1;
    int64_t lastTrained_ = 0;
    std::optional<double> cursor_;
    size_t selectedProbe_ = 0;
    std::optional<QPoint> draggedFrom_;
    bool hasDragged_ = false;
    bool isSyncing_ = false;  // True while the selection is passed between the tree and the rest of the window.
};

}  // namespace mantissa
