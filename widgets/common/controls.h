#pragma once

// Creates, names and fills Qt's standard controls.

#include <QComboBox>
#include <QPushButton>

namespace mantissa {

/// Makes a push button that looks like a link.
QPushButton* makeLink(const QString& text, const char* objectName = "");

/// Sets a widget's object name, by which tests and lessons find it, and the name that screen readers speak.
void setWidgetNames(QWidget* widget, const char* objectName, const QString& accessibleName);

/// Replaces a combo box's items. It does nothing if they are the same, so that an open list stays open.
void setItems(QComboBox* box, const QStringList& items);

}  // namespace mantissa
