#pragma once

#include <QFrame>
#include <QVBoxLayout>

namespace mantissa {

/// A framed panel with a header row above its body. Pages are made of cards.
class Card : public QFrame {
public:
    explicit Card(const QString& heading = {});

    /// The top row, which starts with the heading if there is one.
    QHBoxLayout* header() const { return header_; }
    QVBoxLayout* body() const { return body_; }

private:
    QVBoxLayout* body_ = new QVBoxLayout(this);
    QHBoxLayout* header_ = new QHBoxLayout;
};

}  // namespace mantissa
