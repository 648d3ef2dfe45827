#pragma once

#include <QImage>
#include <QWidget>

#include "engine/runs/run_log.h"
#include "widgets/probes/color_scale.h"

namespace mantissa {

/// A heat map of one measure over a run, with a row per layer and a column per probe. Other steps are left blank.
class HeatMap : public QWidget {
    Q_OBJECT

public:
    HeatMap();

    /// `run` may be null, and must stay alive until the next call. Call this again when the run has new probes.
    void showRun(const RunLog* run, const Measure& measure, const QString& placeholderText);
    void setStepRange(double first, double last);
    void setCursorStep(std::optional<double> step);
    void setSelectedCell(size_t probe, const std::string& layer);

    QPoint cellCenter(size_t probe, size_t layer) const;
    /// Returns the tool tip for a position in the widget.
    QString describeCell(QPointF point) const;
    std::string csv() const;

Q_SIGNALS:
    void cellSelected(size_t probe, size_t layer);
    void stepRangeChanged(double first, double last);
    void fitRequested();
    void cursorMoved(std::optional<double> step);

protected:
    bool event(QEvent* event) override;
    void paintEvent(QPaintEvent* event) override;
    void mousePressEvent(QMouseEvent* event) override;
    void mouseMoveEvent(QMouseEvent* event) override;
    void mouseReleaseEvent(QMouseEvent* event) override;
    void mouseDoubleClickEvent(QMouseEvent* event) override;
    void wheelEvent(QWheelEvent* event) override;
    void keyPressEvent(QKeyEvent* event) override;

private:
    bool isEmpty() const { return run_ == nullptr || run_->probes.empty(); }
    const std::vector<LayerStatistics>& layers() const { return run_->probes.front().layers; }
    QRectF plotArea() const;
    double xForStep(double step) const;
    double stepAt(double x) const;
    QRectF cellRect(size_t probe, size_t layer) const;
    /// Returns the indices of the nearest probe and of the layer at `point`.
    std::pair<size_t, size_t> cellAt(QPointF point) const;
    void renderCells();
    void drawLayerNames(QPainter& painter) const;
    void drawStepAxis(QPainter& painter) const;
    void drawLegend(QPainter& painter) const;

    const RunLog* run_ = nullptr;
    const Measure* measure_ = measures().data();
    QString placeholderText_;
    size_t probesShown_ = 0;
    std::optional<ColorScale> colorScale_;
    /// One pixel per cell. It is null when it needs rendering again.
    QImage cells_;
    bool hasNonFinite_ = false;
    int namesWidth_ = 0;
    double firstStep_ = 0, lastStep_ = 1;
    std::optional<double> cursor_;
    size_t selectedProbe_ = 0, selectedLayer_ = 0;
    std::optional<QPointF> draggedFrom_;
    bool hasDragged_ = false;
};

}  // namespace mantissa
