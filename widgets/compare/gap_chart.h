#pragma once

#include <QWidget>

#include "engine/runs/comparison/comparison.h"
#include "widgets/train/series_style.h"

namespace mantissa {

/// An interval plot with a row for each judged group: its loss's gap to float32 against the tolerance, its verdict and
/// its worst layer.
class GapChart : public QWidget {
    Q_OBJECT

public:
    struct Row {
        SeriesStyle style;
        Verdict verdict;
        QString policy;
        Framework framework;
    };

    GapChart();

    /// A null comparison empties the chart. `styles` has one for each group.
    void showComparison(const Comparison* comparison, const std::vector<SeriesStyle>& styles);
    const std::vector<Row>& rows() const { return rows_; }
    QRect rowRect(size_t row) const;
    /// Returns where a gap of so many tolerances is drawn. The axis is linear near zero, and then logarithmic.
    double xForGap(double tolerances) const;

    QSize sizeHint() const override;

Q_SIGNALS:
    /// The user has clicked a row that names a layer, or pressed Enter on it.
    void layerChosen(const std::string& layer);

protected:
    bool event(QEvent* event) override;
    void paintEvent(QPaintEvent* event) override;
    void mousePressEvent(QMouseEvent* event) override;
    void keyPressEvent(QKeyEvent* event) override;

private:
    int rowHeight() const;
    std::optional<size_t> rowAt(QPoint point) const;
    void chooseLayerOf(size_t row);
    void drawAxis(QPainter& painter) const;
    void drawInterval(QPainter& painter, const Row& row, const QRect& area) const;
    void drawTexts(QPainter& painter, const Row& row, const QRect& area) const;

    std::vector<Row> rows_;
    double lowest_ = 0, highest_ = 1;  // The ends of the axis, in tolerances.
    size_t current_ = 0;
};

}  // namespace mantissa
