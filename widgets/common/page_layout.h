#pragma once

#include <QVBoxLayout>

namespace mantissa {

/// Gives a page or a dialog a vertical layout with the standard margins and spacing.
QVBoxLayout* makePageLayout(QWidget* page);

/// Returns the nearest widget around `part` that has such a layout, or else its window.
QWidget* pageOf(const QWidget* part);

}  // namespace mantissa
