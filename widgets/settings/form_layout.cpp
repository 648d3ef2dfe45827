#include "widgets/settings/form_layout.h"

#include "widgets/common/font_scaling.h"
#include "widgets/common/labels.h"

namespace mantissa {

QFormLayout* makeForm() {
    auto* form = new QFormLayout;
    form->setContentsMargins(0, 0, 0, 0);
    form->setHorizontalSpacing(8);
    form->setVerticalSpacing(5);
    form->setFieldGrowthPolicy(QFormLayout::AllNonFixedFieldsGrow);
    return form;
}

void addFormRow(QFormLayout* form, const QString& label, QWidget* editor) {
    if (label.isEmpty()) return form->addRow(editor);
    QLabel* name = makeParagraph(label, "");
    fixWidthInLines(name, 7.5);
    name->setToolTip(editor->toolTip());
    editor->setAccessibleName(label);
    editor->setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Fixed);
    editor->setMinimumWidth(1);
    form->addRow(name, editor);
}

void showFormRow(QFormLayout* form, QWidget* editor, bool shown) {
    if (form->isRowVisible(editor) != shown) form->setRowVisible(editor, shown);
}

}  // namespace mantissa
