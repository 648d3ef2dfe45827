#include "widgets/start/hub_dialog.h"

#include <QDialogButtonBox>
#include <QFileDialog>
#include <QFormLayout>

#include "engine/project/data_spec.h"
#include "widgets/common/controls.h"
#include "widgets/save_dialog.h"

namespace mantissa {
namespace {

/// Expands a leading ~, as a shell would.
QString typedPath(const QLineEdit* field) {
    const QString text = field->text().trimmed();
    return text.startsWith("~/") ? QDir::homePath() + text.mid(1) : text;
}

}  // namespace

HubDialog::HubDialog(QWidget* window) : QDialog(window) {
    constexpr int kDefaultWindowLength = 64;
    setObjectName("hubDialog");
    setWindowTitle(tr("New from a Hugging Face Model"));
    setMinimumWidth(580);
    setWidgetNames(model_, "hubModel", tr("Model"));
    setWidgetNames(text_, "hubText", tr("Text"));
    setWidgetNames(project_, "hubProject", tr("Project"));
    setWidgetNames(windowLength_, "hubWindow", tr("Tokens in a row"));
    setWidgetNames(progress_, "hubProgress", tr("Progress"));
    problem_->setObjectName("hubProblem");
    stage_->setObjectName("hubStage");
    export_->setObjectName("hubCreate");
    model_->setPlaceholderText(tr("A name such as distilbert/distilgpt2, or a folder"));
    text_->setPlaceholderText(tr("Plain text, or a source, a tab and its target on each line"));
    windowLength_->setRange(2, kMaxWindow);
    windowLength_->setValue(kDefaultWindowLength);
    windowLength_->setSuffix(tr(" tokens"));
    progress_->setTextVisible(false);

    auto* form = new QFormLayout(fields_);
    form->setContentsMargins(0, 0, 0, 0);
    addPathRow(form, tr("&Model"), model_, tr("Choose the model's folder"),
               [this] { return QFileDialog::getExistingDirectory(this, tr("Choose the Model's Folder")); });
    addPathRow(form, tr("&Text"), text_, tr("Choose the text"), [this] {
        return QFileDialog::getOpenFileName(this, tr("Choose the Text"), {},
                                            tr("Text (*.txt *.tsv *.md);;All files (*)"));
    });
    addPathRow(form, tr("&Project"), project_, tr("Choose where to save the project"), [this] {
        QFileDialog dialog(this, tr("Save the Project"), projectFile(), tr("Projects (*.mantissa)"));
        dialog.setDefaultSuffix("mantissa");
        return askForFileName(dialog);
    });
    form->addRow(tr("&Row length"), windowLength_);

    auto* buttons = new QDialogButtonBox(QDialogButtonBox::Cancel);
    buttons->addButton(export_, QDialogButtonBox::AcceptRole);
    auto* layout = new QVBoxLayout(this);
    layout->addWidget(
        makeParagraph(tr("Downloads a language model, and saves it as a project with its tokenizer and "
                         "your text. This needs Python with torch and transformers.")));
    for (QWidget* const part : std::initializer_list<QWidget*>{fields_, problem_, stage_, progress_})
        layout->addWidget(part);
    layout->addStretch();
    layout->addWidget(buttons);
    buttons->button(QDialogButtonBox::Cancel)->setAutoDefault(false);
    export_->setDefault(true);
    connect(buttons, &QDialogButtonBox::accepted, this, &HubDialog::exportRequested);
    connect(buttons, &QDialogButtonBox::rejected, this, &QDialog::reject);
    for (QLineEdit* const field : {model_, text_})
        connect(field, &QLineEdit::textChanged, this, &HubDialog::suggestProjectFile);
    showIdle();
    model_->setFocus();
}

void HubDialog::addPathRow(QFormLayout* form, const QString& label, QLineEdit* field, const QString& browseName,
                           const std::function<QString()>& browse) {
    auto* button = new QPushButton(tr("Choose…"));
    button->setAccessibleName(browseName);
    button->setAutoDefault(false);
    connect(button, &QPushButton::clicked, field, [field, browse] {
        if (const QString path = browse(); !path.isEmpty()) field->setText(path);
    });
    connect(field, &QLineEdit::textChanged, this, &HubDialog::enableExport);
    auto* row = new QHBoxLayout;
    row->addWidget(field, 1);
    row->addWidget(button);
    QLabel* name = makeLabel(label);
    name->setBuddy(field);
    form->addRow(name, row);
}

QString HubDialog::model() const {
    return typedPath(model_);
}

QString HubDialog::textFile() const {
    return typedPath(text_);
}

QString HubDialog::projectFile() const {
    const QString path = typedPath(project_);
    return path.isEmpty() || path.endsWith(".mantissa") ? path : path + ".mantissa";
}

/// Proposes an unused name beside the text, until the user gives one.
void HubDialog::suggestProjectFile() {
    if (project_->text() != suggestedProject_ || model().isEmpty() || textFile().isEmpty()) return;
    const QString stem = QFileInfo(textFile()).absoluteDir().filePath(QDir(model()).dirName());
    suggestedProject_ = stem + ".mantissa";
    for (int number = 2; QFileInfo::exists(suggestedProject_); ++number)
        suggestedProject_ = stem + '-' + QString::number(number) + ".mantissa";
    project_->setText(suggestedProject_);
}

void HubDialog::enableExport() {
    export_->setEnabled(fields_->isEnabled() && !model().isEmpty() && !textFile().isEmpty() &&
                        !projectFile().isEmpty());
}

void HubDialog::showProgress(double fraction, const QString& stage) {
    fields_->setEnabled(false);
    enableExport();
    problem_->setMessage({});
    stage_->setText(stage);
    progress_->setValue(static_cast<int>(fraction * progress_->maximum()));
    stage_->show();
    progress_->show();
}

void HubDialog::showIdle(const QString& problem) {
    fields_->setEnabled(true);
    suggestProjectFile();
    enableExport();
    problem_->setMessage(problem);
    stage_->hide();
    progress_->hide();
    model_->setFocus();
    resize(width(), layout()->totalHeightForWidth(width()));
}

}  // namespace mantissa
