#pragma once

#include <QComboBox>
#include <QPushButton>
#include <QScrollArea>
#include <QSpinBox>

#include "widgets/editor_state.h"
#include "widgets/settings/field_form.h"
#include "widgets/settings/form_layout.h"

namespace mantissa {

/// The base of the settings panels: a scrolling column of cards, whose editors show the project and request edits to
/// it.
class SettingsPanel : public QScrollArea {
    Q_OBJECT

public:
    explicit SettingsPanel(EditorState& editor);

    void focusFirstEditor();

Q_SIGNALS:
    /// Emitted when the user presses Escape.
    void dismissed();

protected:
    struct SpinBoxSpec {
        const char* name;
        QString label;
        int min, max;
        std::function<int64_t()> get;
        std::function<void(Project&, int)> set;
    };

    struct ComboBoxSpec {
        const char* name;
        QString label;
        QStringList items;
        std::function<int()> get;
        std::function<void(Project&, int)> set;
    };

    using SetField = std::function<void(Project&, const std::string&, const Value&)>;

    QFormLayout* addSection(const QString& heading);
    QSpinBox* addSpinBox(QFormLayout* form, const SpinBoxSpec& count);
    QComboBox* addComboBox(QFormLayout* form, const ComboBoxSpec& choice);
    /// Adds a FieldForm. `set` may throw InputError to reject a value.
    FieldForm* addFields(QFormLayout* form, const SetField& set, FieldForm::Help help = FieldForm::Help::InToolTips);
    QPushButton* makeButton(const char* name, const QString& text, const std::function<void()>& command);
    static QWidget* sideBySide(std::initializer_list<QWidget*> widgets);

    EditorState& editor() const { return editor_; }
    const Project& project() const { return editor_.project(); }
    void edit(const ProjectEdit& edit) const { Q_EMIT editor_.editRequested(edit); }
    /// Registers a function that updates some editors from the project.
    void onRefresh(std::function<void()> show) { refreshers_.push_back(std::move(show)); }
    /// Calls the functions that onRefresh() registered. A hidden panel waits until it is shown.
    void refresh();

    void showEvent(QShowEvent* event) override;
    void keyPressEvent(QKeyEvent* event) override;

private:
    /// Returns the widgets that take the focus, from top to bottom.
    QWidgetList editors() const;

    EditorState& editor_;
    QVBoxLayout* sections_ = nullptr;
    std::vector<std::function<void()>> refreshers_;
    bool rowsChanged_ = true;
};

}  // namespace mantissa
