#pragma once

#include <QVBoxLayout>

namespace mantissa {

/// Gives a page or a dialog a vertical layout with the standard margins and spacing.
QVBoxLayout* makePageLayout(QWidget* page);

}  // namespace mantissa
