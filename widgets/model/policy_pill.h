#pragma once

#include <QPainter>
#include <QWidget>

#include "engine/numerics/policy.h"

namespace mantissa {

/// A policy's name in its signature format's colour, at the left of `area`. One that a layer has for itself is filled
/// solid, and one that it inherits is pale.
void paintPolicyPill(QPainter& painter, const QRect& area, const QFont& font, const Policy& policy, bool solid);

class PolicyPill : public QWidget {
public:
    explicit PolicyPill(const Policy& policy) : policy_(policy) {}

    QSize sizeHint() const override;

protected:
    void paintEvent(QPaintEvent* event) override;

private:
    Policy policy_;
};

}  // namespace mantissa
