#include "widgets/model/policy_dialog.h"

#include <QDialogButtonBox>
#include <QLineEdit>
#include <QPushButton>

#include "widgets/common/page_layout.h"
#include "widgets/common/qt_strings.h"

namespace mantissa {

QString describePolicy(const Policy& policy) {
    if (policy.infers) return PolicyDialog::tr("Keeps its variables and computes in the format of its first input.");
    QString text = PolicyDialog::tr("Keeps its variables in %1 and computes in %2.")
                       .arg(qs(policy.variable.name()), qs(policy.compute.name()));
    if (!policy.operands) return text;
    const Quantization operands = quantizationOf(*policy.operands);
    text += PolicyDialog::tr(" Products take %1 operands").arg(qs(operands.element.name()));
    if (operands.scaling == Quantization::Scaling::Tensor)
        text += PolicyDialog::tr(" (e5m2 for gradients), with a scale for each tensor");
    if (operands.block > 0) text += PolicyDialog::tr(", with a scale for every %1").arg(operands.block);
    return text + '.';
}

PolicyDialog::PolicyDialog(const Policy& start, QWidget* parent)
    : QDialog(parent),
      policy_(start),
      compute_(addFormat("compute", tr("Computes in"), start.compute)),
      variables_(addFormat("variables", tr("Variables"), start.variable)),
      gradients_(addFormat("gradients", tr("Gradients"), start.gradient, tr("As it computes"))),
      slotFormat_(addFormat("slots", tr("Optimizer slots"), start.slots, tr("As the variables"))) {
    setWindowTitle(tr("Custom Policy"));
    operands_->addItem(tr("As it computes"));
    for (const std::string& name : kOperandFormats.all()) operands_->addItem(qs(name));
    operands_->setCurrentIndex(start.operands ? 1 + static_cast<int>(*start.operands) : 0);
    rounding_->addItems({tr("To nearest"), tr("Stochastic"), tr("Towards zero")});  // In the order of RoundingMode.
    rounding_->setCurrentIndex(static_cast<int>(start.rounding.mode));
    saturate_->setObjectName("saturate");
    saturate_->setChecked(start.rounding.saturates);
    flush_->setChecked(start.rounding.flushes);
    form_->addRow(tr("Operands of products"), operands_);
    form_->addRow(tr("Rounding"), rounding_);
    form_->addRow(QString(), saturate_);
    form_->addRow(QString(), flush_);

    auto* buttons = new QDialogButtonBox(QDialogButtonBox::Ok | QDialogButtonBox::Cancel);
    accept_ = buttons->button(QDialogButtonBox::Ok);
    name_->setTextInteractionFlags(Qt::TextSelectableByMouse);
    QVBoxLayout* layout = makePageLayout(this);
    layout->addWidget(makeParagraph(tr("Choose a format, or type any eXmY, such as e6m3.")));
    layout->addLayout(form_);
    layout->addWidget(name_);
    layout->addWidget(problem_);
    layout->addStretch();
    layout->addWidget(buttons);
    resize(fontMetrics().height() * 28, fontMetrics().height() * 26);

    connect(buttons, &QDialogButtonBox::accepted, this, &QDialog::accept);
    connect(buttons, &QDialogButtonBox::rejected, this, &QDialog::reject);
    for (const QComboBox* box : findChildren<QComboBox*>())
        connect(box, &QComboBox::currentTextChanged, this, &PolicyDialog::updatePolicy);
    for (const QCheckBox* box : {saturate_, flush_})
        connect(box, &QCheckBox::toggled, this, &PolicyDialog::updatePolicy);
    updatePolicy();
}

QComboBox* PolicyDialog::addFormat(const char* name, const QString& label, std::optional<Format> format,
                                   const QString& placeholder) {
    auto* box = new QComboBox;
    box->setObjectName(name);
    box->setEditable(true);
    box->setInsertPolicy(QComboBox::NoInsert);
    box->setCompleter(nullptr);
    for (const Format named : kNamedFormats) box->addItem(qs(named.name()));
    box->setCurrentText(format ? qs(format->name()) : "");
    box->lineEdit()->setPlaceholderText(placeholder);
    form_->addRow(label, box);
    return box;
}

void PolicyDialog::updatePolicy() {
    const auto formatIn = [](const QComboBox* box) {
        return Format::parse(box->currentText().trimmed().toStdString());
    };
    const auto optionalIn = [&](const QComboBox* box) {
        return box->currentText().trimmed().isEmpty() ? std::nullopt : std::optional(formatIn(box));
    };
    try {
        Policy built{
            formatIn(variables_),
            formatIn(compute_),
            std::nullopt,
            optionalIn(gradients_),
            optionalIn(slotFormat_),
            {static_cast<RoundingMode>(rounding_->currentIndex()), saturate_->isChecked(), flush_->isChecked()}};
        if (operands_->currentIndex() > 0) built.operands = static_cast<OperandFormat>(operands_->currentIndex() - 1);
        policy_ = Policy::parse(built.name());
        name_->setText(tr("Its name is %1").arg(qs(policy_.name())));
        problem_->setMessage({});
    } catch (const InputError& error) {
        problem_->setMessage(asSentence(error.what()));
    }
    name_->setVisible(problem_->message().isEmpty());
    accept_->setEnabled(problem_->message().isEmpty());
}

}  // namespace mantissa
