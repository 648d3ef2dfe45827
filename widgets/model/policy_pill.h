#pragma once

#include <QPainter>
#include <QWidget>

#include "engine/numerics/policy.h"

namespace mantissa {

/// Paints a policy's name as a rounded badge at the left of `area`, in the colour of its displayFormat(). A layer's
/// own policy is drawn `solid`, and an inherited one is pale.
void paintPolicyPill(QPainter& painter, const QRect& area, const QFont& font, const Policy& policy, bool solid);

/// A widget that shows one pale policy badge.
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
