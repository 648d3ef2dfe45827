#pragma once

#include <QFrame>
#include <QLabel>
#include <QVBoxLayout>

namespace mantissa {

/// A framed panel with a header row above its body. Pages are made of cards.
class Card : public QFrame {
public:
    explicit Card(const QString& heading = {});

    /// The top row, which starts with the heading if there is one.
    QHBoxLayout* header() const { return header_; }
    QVBoxLayout* body() const { return body_; }

    /// The card must have been made with a heading.
    QLabel* heading() const { return heading_; }

    /// Outlines the card while `part` has the keyboard's focus. It is for a part that draws no focus of its own.
    void outlineWhileFocused(const QWidget* part);

protected:
    void paintEvent(QPaintEvent* event) override;

private:
    QLabel* heading_ = nullptr;
    bool isOutlined_ = false;
    QVBoxLayout* body_ = new QVBoxLayout(this);
    QHBoxLayout* header_ = new QHBoxLayout;
};

}  // namespace mantissa
