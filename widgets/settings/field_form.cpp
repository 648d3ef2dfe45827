#include "widgets/settings/field_form.h"

#include <QCheckBox>
#include <QComboBox>
#include <QLineEdit>
#include <QScopedValueRollback>
#include <algorithm>

#include "widgets/common/event_filters.h"
#include "widgets/common/message_bars.h"
#include "widgets/common/qt_strings.h"
#include "widgets/project_edit.h"
#include "widgets/settings/field_text.h"
#include "widgets/settings/form_layout.h"

namespace mantissa {

void setOrErase(Config& config, const std::string& key, const Value& value) {
    config[key] = value;
    if (value.isNull()) config.erase(key);
}

class FieldForm::Row final : public QWidget {
public:
    Row(const Field& field, const Setter& set, Help help) : field_(field), set_(set) {
        editor_ = field.kind == FieldKind::Flag     ? makeCheckBox()
                  : field.kind == FieldKind::Choice ? makeComboBox()
                                                    : makeLineEdit();
        editor_->setObjectName(qs(field.key));
        editor_->setToolTip(plainToolTip(qs(field.help)));
        editor_->setAccessibleDescription(qs(field.help));
        QFormLayout* form = makeForm();
        form->setVerticalSpacing(2);
        setLayout(form);
        addFormRow(form, fieldLabel(field.key), editor_);
        if (help == Help::Shown) form->addRow(makeParagraph(qs(field.help), "help"));
        form->addRow(problem_);
    }

    void setValue(const Value& given, bool isOtherSubject) {
        const bool changed = std::exchange(given_, given) != given;
        if (isOtherSubject || (changed && !isApplying_)) display();
    }

private:
    QWidget* makeCheckBox() {
        auto* box = new QCheckBox;
        connect(box, &QCheckBox::clicked, this, [this](bool on) { commit([on] { return on; }); });
        return box;
    }

    QWidget* makeComboBox() {
        auto* choice = new QComboBox;
        ignoreWheelUnlessFocused(choice);
        for (const std::string& name : field_.choices) choice->addItem(qs(name));
        connect(choice, &QComboBox::activated, this, [this](int i) { commit([&] { return field_.choices.at(i); }); });
        return choice;
    }

    QWidget* makeLineEdit() {
        auto* line = new QLineEdit;
        line->setPlaceholderText(field_.initial.isNull() ? tr("None") : fieldText(field_.initial));
        const auto read = [this, line] { return fieldValue(field_, line->text()); };
        connect(line, &QLineEdit::editingFinished, this, [=, this] {
            if (line->isModified()) commit(read);
        });
        if (field_.kind == FieldKind::Text) return line;
        leaveUndoToDocument(line);
        connect(line, &QLineEdit::textEdited, this, [=, this] {
            if (mergeId_ == 0) std::tie(mergeId_, valueBeforeTyping_) = std::pair(newMergeId(), given_);
            if (line->text().trimmed().isEmpty() || set(read)) set([this] { return valueBeforeTyping_; });
        });
        return line;
    }

    /// Applies the value that `read` gives. Returns the error message if it was rejected.
    std::optional<std::string> set(const std::function<Value()>& read) {
        const QScopedValueRollback guard(isApplying_, true);
        problem_->setMessage({});
        return whyRefused([&] { set_(field_.key, read(), mergeId_); });
    }

    void commit(const std::function<Value()>& read) {
        if (isApplying_) return;  // The edit itself has taken the focus away.
        const std::optional<std::string> refusal = set(read);
        refusal ? problem_->setMessage(asSentence(*refusal)) : display();
    }

    void display() {
        mergeId_ = 0;
        problem_->setMessage({});
        const Value& value = given_.isNull() ? field_.initial : given_;
        if (auto* box = qobject_cast<QCheckBox*>(editor_)) box->setChecked(value == Value(true));
        if (auto* choice = qobject_cast<QComboBox*>(editor_))
            choice->setCurrentIndex(choice->findText(fieldText(value)));
        if (auto* line = qobject_cast<QLineEdit*>(editor_)) {
            line->setText(fieldText(value));
            line->setCursorPosition(0);
        }
    }

    Field field_;
    const Setter& set_;
    QWidget* editor_ = nullptr;
    ProblemBar* problem_ = new ProblemBar(false);
    Value given_, valueBeforeTyping_;
    int64_t mergeId_ = 0;
    bool isApplying_ = false;
};

FieldForm::FieldForm(Setter set, Help help) : set_(std::move(set)), help_(help) {
    layout_->setContentsMargins(0, 0, 0, 0);
    layout_->setSpacing(help == Help::Shown ? 8 : 5);
}

FieldForm::Row* FieldForm::rowFor(const Field& field) {
    Row*& row =
        rowCache_[fmt::format("{} {}{}{} {:g} {:g}{}{}", field.key, static_cast<int>(field.kind), field.help,
                              field.initial.describe(), field.min, field.max, field.required, joined(field.choices))];
    if (row == nullptr) row = new Row(field, set_, help_);
    return row;
}

void FieldForm::showFields(const Fields& fields, const Config& config, const std::string& subject) {
    const bool isOtherSubject = std::exchange(subject_, subject) != subject;
    std::vector<Row*> rows;
    for (const Field& field : fields) {
        if (field.help.empty()) continue;
        Row* row = rows.emplace_back(rowFor(field));
        const auto given = config.find(field.key);
        row->setValue(given == config.end() ? Value() : given->second,
                      isOtherSubject || std::ranges::count(shown_, row) == 0);
    }
    setHidden(rows.empty());
    if (rows == shown_) return;
    for (Row* row : std::exchange(shown_, rows)) {
        layout_->removeWidget(row);
        if (std::ranges::count(rows, row) > 0) continue;
        row->setValue({}, true);  // Otherwise losing the focus would apply the unfinished typing.
        row->hide();
    }
    for (Row* row : rows) {
        layout_->addWidget(row);
        row->show();
    }
    Q_EMIT rowsChanged();
}

}  // namespace mantissa
