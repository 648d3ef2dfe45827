#pragma once

#include <QWidget>

namespace mantissa {

/// An outline round a card, which follows it and lets every click through.
class Spotlight : public QWidget {
public:
    /// Of the card that `part` is, or lies in. It belongs to that card.
    explicit Spotlight(QWidget* part);

protected:
    bool eventFilter(QObject* watched, QEvent* event) override;
    void paintEvent(QPaintEvent* event) override;
};

}  // namespace mantissa
