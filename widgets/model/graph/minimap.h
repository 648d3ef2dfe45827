#pragma once

#include <QWidget>

namespace mantissa {

class GraphView;

/// A strip at the edge of a GraphView that shows the whole diagram, its marks and the part in view. Models are long and
/// narrow, so it scales the two axes apart.
class Minimap : public QWidget {
    Q_OBJECT

public:
    explicit Minimap(GraphView& view);

    QPointF mapFromScene(QPointF point) const;

Q_SIGNALS:
    /// The user has clicked or dragged to this point of the scene.
    void pointChosen(QPointF point);

protected:
    void paintEvent(QPaintEvent* event) override;
    void mousePressEvent(QMouseEvent* event) override { mouseMoveEvent(event); }
    void mouseMoveEvent(QMouseEvent* event) override;

private:
    QTransform sceneToMap() const;

    const GraphView& view_;
};

}  // namespace mantissa
