#pragma once

#include <QWidget>

namespace mantissa {

/// An outline drawn over a card to point it out. It resizes with the card and is transparent to the mouse.
class Spotlight : public QWidget {
public:
    /// Outlines the card that contains `target`, or `target` itself if there is none. That widget becomes its parent.
    explicit Spotlight(QWidget* target);

protected:
    bool eventFilter(QObject* watched, QEvent* event) override;
    void paintEvent(QPaintEvent* event) override;
};

}  // namespace mantissa
