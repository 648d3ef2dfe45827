#include "widgets/start/run_dialogs.h"

#include <QDialog>
#include <QDialogButtonBox>
#include <QFormLayout>
#include <QLineEdit>
#include <QPlainTextEdit>
#include <QPushButton>
#include <QSpinBox>

#include "engine/project/project.h"
#include "widgets/common/controls.h"
#include "widgets/common/labels.h"
#include "widgets/common/qt_strings.h"

namespace mantissa {
namespace {

class FormDialog : public QDialog {
public:
    FormDialog(QWidget* window, const QString& title, const QString& confirmText) : QDialog(window) {
        setWindowTitle(title);
        setMinimumWidth(460);
        auto* buttons = new QDialogButtonBox(QDialogButtonBox::Cancel);
        confirm = buttons->addButton(confirmText, QDialogButtonBox::AcceptRole);
        connect(buttons, &QDialogButtonBox::accepted, this, &QDialog::accept);
        connect(buttons, &QDialogButtonBox::rejected, this, &QDialog::reject);
        auto* layout = new QVBoxLayout(this);
        layout->addLayout(form, 1);
        layout->addWidget(buttons);
        buttons->button(QDialogButtonBox::Cancel)->setAutoDefault(false);
        confirm->setDefault(true);
    }

    QFormLayout* form = new QFormLayout;
    QPushButton* confirm = nullptr;
};

}  // namespace

std::optional<RunInfo> askForNameAndNote(QWidget* window, const RunInfo& run) {
    FormDialog dialog(window, QObject::tr("Run %1").arg(run.id), QObject::tr("Save"));
    auto* title = new QLineEdit(qs(run.name));
    auto* note = new QPlainTextEdit(qs(run.note));
    setWidgetNames(title, "runName", QObject::tr("Name"));
    setWidgetNames(note, "runNote", QObject::tr("Note"));
    title->setPlaceholderText(qs(run.variant));
    title->setMaxLength(std::max(100, static_cast<int>(qs(run.name).size())));
    note->setTabChangesFocus(true);
    dialog.form->addRow(QObject::tr("Name"), title);
    dialog.form->addRow(QObject::tr("Note"), note);
    title->setFocus();
    if (dialog.exec() != QDialog::Accepted) return std::nullopt;
    RunInfo edited = run;
    edited.name = title->text().simplified().toStdString();
    edited.note = note->toPlainText().toStdString();
    return edited;
}

std::optional<ForkSettings> askHowToFork(QWidget* window, const RunLog& run) {
    const int64_t from = std::min(run.checkpointStep.value_or(0), kMaxCount - 1);
    FormDialog dialog(window, QObject::tr("Fork Run %1").arg(run.info.id), QObject::tr("Fork"));
    auto* policy = new QComboBox;
    auto* lastStep = new QSpinBox;
    QLabel* errorLabel = makeParagraph({});
    setWidgetNames(policy, "forkPolicy", QObject::tr("Policy"));
    setWidgetNames(lastStep, "forkLastStep", QObject::tr("Until step"));
    policy->setEditable(true);
    for (const std::vector<Policy>& family : commonPolicies()) {
        for (const Policy& each : family) policy->addItem(qs(each.name()));
    }
    policy->setCurrentText(qs(run.info.latestPolicy().global.name()));
    lastStep->setRange(static_cast<int>(from + 1), static_cast<int>(kMaxCount));
    const int64_t defaultLastStep = from < run.info.plannedSteps ? run.info.plannedSteps : 2 * from;
    lastStep->setValue(static_cast<int>(std::min(defaultLastStep, kMaxCount)));
    dialog.form->addRow(makeParagraph(
        QObject::tr(
            "A new run takes over the weights, the optimizer, the twin and the log as they were after step %L1. "
            "Layers that have a policy of their own keep it.")
            .arg(from),
        ""));
    dialog.form->addRow(QObject::tr("Policy"), policy);
    dialog.form->addRow(QObject::tr("Until step"), lastStep);
    dialog.form->addRow(errorLabel);
    const auto chosen = [policy] { return Policy::parse(policy->currentText().trimmed().toStdString()); };
    QObject::connect(policy, &QComboBox::currentTextChanged, &dialog, [&] {
        const std::optional<std::string> error = whyRefused(chosen);
        errorLabel->setText(error ? asSentence(*error) : "");
        dialog.confirm->setEnabled(!error);
    });
    policy->setFocus();
    if (dialog.exec() != QDialog::Accepted) return std::nullopt;
    return ForkSettings{chosen(), lastStep->value()};
}

}  // namespace mantissa
