#include "widgets/settings/settings_panel.h"

#include <QKeyEvent>

#include "widgets/common/card.h"
#include "widgets/common/event_filters.h"
#include "widgets/settings/field_text.h"

namespace mantissa {
namespace {

void collectEditors(const QLayout* layout, QWidgetList& editors) {
    for (int i = 0; layout != nullptr && i < layout->count(); ++i) {
        QLayoutItem* item = layout->itemAt(i);
        QWidget* widget = item->widget();
        if (widget != nullptr && (widget->focusPolicy() & Qt::TabFocus) != 0) editors << widget;
        collectEditors(widget != nullptr ? widget->layout() : item->layout(), editors);
    }
}

}  // namespace

SettingsPanel::SettingsPanel(EditorState& editor) : editor_(editor) {
    auto* content = new QWidget;
    sections_ = new QVBoxLayout(content);
    sections_->setContentsMargins(0, 8, 0, 0);
    sections_->setSpacing(10);
    sections_->addStretch();
    setWidget(content);
    setWidgetResizable(true);
    setHorizontalScrollBarPolicy(Qt::ScrollBarAlwaysOff);
    setFocusPolicy(Qt::NoFocus);
    connect(&editor, &EditorState::analysisChanged, this, &SettingsPanel::refresh);
}

QFormLayout* SettingsPanel::addSection(const QString& heading) {
    auto* card = new Card(heading);
    QFormLayout* form = makeForm();
    form->setContentsMargins(0, 4, 0, 6);
    card->body()->addLayout(form);
    sections_->insertWidget(sections_->count() - 1, card);
    return form;
}

QSpinBox* SettingsPanel::addSpinBox(QFormLayout* form, const SpinBoxSpec& count) {
    auto* box = new QSpinBox;
    box->setObjectName(count.name);
    box->setRange(count.min, count.max);
    leaveUndoToDocument(box);
    ignoreWheelUnlessFocused(box);
    addFormRow(form, count.label, box);
    onRefresh([box, count] {
        const QSignalBlocker blocker(box);
        const int value = static_cast<int>(std::min<int64_t>(count.get(), count.max));
        if (value != box->value()) box->setValue(value);
    });
    const auto mergeId = std::make_shared<int64_t>(newMergeId());
    connect(box, &QSpinBox::editingFinished, this, [mergeId] { *mergeId = newMergeId(); });
    connect(box, &QSpinBox::valueChanged, this, [this, count, mergeId](int value) {
        edit({count.label, [=](Project& edited) { count.set(edited, value); }, *mergeId});
    });
    return box;
}

QComboBox* SettingsPanel::addComboBox(QFormLayout* form, const ComboBoxSpec& choice) {
    auto* box = new QComboBox;
    box->setObjectName(choice.name);
    box->addItems(choice.items);
    ignoreWheelUnlessFocused(box);
    addFormRow(form, choice.label, box);
    onRefresh([box, choice] { box->setCurrentIndex(choice.get()); });
    connect(box, &QComboBox::activated, this, [this, box, choice](int index) {
        if (index != choice.get()) edit({box->accessibleName(), [=](Project& edited) { choice.set(edited, index); }});
    });
    return box;
}

FieldForm* SettingsPanel::addFields(QFormLayout* form, const SetField& set, FieldForm::Help help) {
    const auto setField = [this, set](const std::string& key, const Value& value, int64_t mergeId) {
        Project copy = project();
        set(copy, key, value);  // A refusal must come from here, to be shown beside its field.
        edit({fieldLabel(key).trimmed(), [=](Project& edited) { set(edited, key, value); }, mergeId});
    };
    auto* fields = new FieldForm(setField, help);
    connect(fields, &FieldForm::rowsChanged, this, [this] { rowsChanged_ = true; });
    form->addRow(fields);
    return fields;
}

QPushButton* SettingsPanel::makeButton(const char* name, const QString& text, const std::function<void()>& command) {
    auto* button = new QPushButton(text);
    button->setObjectName(name);
    connect(button, &QPushButton::clicked, this, command);
    return button;
}

QWidget* SettingsPanel::sideBySide(std::initializer_list<QWidget*> widgets) {
    auto* row = new QWidget;
    auto* layout = new QHBoxLayout(row);
    layout->setContentsMargins(0, 0, 0, 0);
    for (QWidget* widget : widgets) layout->addWidget(widget);
    return row;
}

QWidgetList SettingsPanel::editors() const {
    QWidgetList all;
    collectEditors(sections_, all);
    return all;
}

void SettingsPanel::focusFirstEditor() {
    const QWidgetList all = editors();
    const auto first = std::ranges::find_if(all, &QWidget::isVisible);
    if (first != all.end()) (*first)->setFocus(Qt::TabFocusReason);
}

void SettingsPanel::refresh() {
    if (!isVisible()) return;
    for (const auto& show : refreshers_) show();
    if (!std::exchange(rowsChanged_, false)) return;
    const QWidgetList all = editors();
    for (qsizetype i = 1; i < all.size(); ++i) setTabOrder(all[i - 1], all[i]);
}

void SettingsPanel::showEvent(QShowEvent* event) {
    QScrollArea::showEvent(event);
    refresh();
}

void SettingsPanel::keyPressEvent(QKeyEvent* event) {
    if (event->key() != Qt::Key_Escape) return QScrollArea::keyPressEvent(event);
    Q_EMIT dismissed();
}

}  // namespace mantissa
