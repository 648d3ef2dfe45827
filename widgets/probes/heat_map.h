#pragma once

#include <QImage>
#include <QWidget>

#include "engine/runs/run_log.h"
#include "widgets/probes/shading.h"

namespace mantissa {

/// One measure of one run, with layers down and steps across. Steps that were not probed are left blank.
class HeatMap : public QWidget {
    Q_OBJECT

public:
    HeatMap();

    /// The run may be null, and must last until the next call. Call it again when the run has grown.
    void showRun(const RunLog* run, const Measure& measure, const QString& whyEmpty);
    void setSteps(double first, double last);
    void setCursorStep(std::optional<double> step);
    void setChosen(size_t probe, const std::string& layer);

    /// The middle of a cell.
    QPoint placeOf(size_t probe, size_t layer) const;
    /// The tooltip.
    QString describeCell(QPointF point) const;
    std::string csv() const;

Q_SIGNALS:
    void chosen(size_t probe, size_t layer);
    void stepsChosen(double first, double last);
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
    const std::vector<LayerFigures>& layers() const { return run_->probes.front().layers; }
    QRectF area() const;
    double xOf(double step) const;
    double stepAt(double x) const;
    QRectF cellOf(size_t probe, size_t layer) const;
    /// The nearest probe, and the layer.
    std::pair<size_t, size_t> cellAt(QPointF point) const;
    void renderCells();
    void drawLayerNames(QPainter& painter) const;
    void drawStepAxis(QPainter& painter) const;
    void drawLegend(QPainter& painter) const;

    const RunLog* run_ = nullptr;
    const Measure* measure_ = measures().data();
    QString whyEmpty_;
    size_t probesShown_ = 0;
    std::optional<Shading> shading_;
    QImage cells_;  // A pixel for each. Null when it is out of date.
    bool hasNotFinite_ = false;
    int namesWidth_ = 0;
    double first_ = 0, last_ = 1;
    std::optional<double> cursor_;
    size_t chosenProbe_ = 0, chosenLayer_ = 0;
    std::optional<QPointF> draggedFrom_;
    bool hasDragged_ = false;
};

}  // namespace mantissa
