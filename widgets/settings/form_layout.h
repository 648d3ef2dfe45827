#pragma once

#include <QFormLayout>

namespace mantissa {

/// Makes a form layout whose columns line up with those of every other settings form.
QFormLayout* makeForm();
/// Adds a labelled row. If `label` is empty, the editor takes the whole width.
void addFormRow(QFormLayout* form, const QString& label, QWidget* editor);
/// Shows or hides a row. Unlike QFormLayout::setRowVisible(), it costs nothing if the row is already in that state.
void showFormRow(QFormLayout* form, QWidget* editor, bool shown);

}  // namespace mantissa
