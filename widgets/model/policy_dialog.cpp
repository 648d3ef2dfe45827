#include "widgets/model/policy_dialog.h"

#include <QDialogButtonBox>
#include <QLineEdit>
#include <QPushButton>
#include <QTabWidget>

#include "widgets/common/page_layout.h"
#include "widgets/common/qt_strings.h"

namespace mantissa {

QString describePolicy(const Policy& policy) {
    if (policy.infers) return PolicyDialog::tr("Keeps its variables and computes in the format of its first input.");
    QString text = PolicyDialog::tr("Keeps its variables in %1 and computes in %2.")
                       .arg(qs(policy.variable.name()), qs(policy.compute.name()));
    if (!policy.recipe) return text;
    const NamedRecipe& named = namedRecipes()[static_cast<size_t>(policy.recipe->base)];
    text += policy.recipe->isEdited()
                ? PolicyDialog::tr(" Its recipe is an edited %1.").arg(qs(std::string(named.name)))
                : ' ' + qs(std::string(named.summary)) + '.';
    if (policy.recipe->linearOnly)
        text += PolicyDialog::tr(" That applies to linear layers whose sizes are multiples of %1.")
                    .arg(policy.recipe->featureMultiple());
    return text;
}

PolicyDialog::PolicyDialog(const Policy& start, QWidget* parent)
    : QDialog(parent),
      policy_(start),
      compute_(addFormat("compute", tr("Computes in"), start.compute)),
      variables_(addFormat("variables", tr("Variables"), start.variable)),
      gradients_(addFormat("gradients", tr("Gradients"), start.gradient, tr("As it computes"))),
      slotFormat_(addFormat("slots", tr("Optimizer slots"), start.slots, tr("As the variables"))),
      recipe_(new RecipeEditor(start.recipe)) {
    setWindowTitle(tr("Custom Policy"));
    rounding_->addItems({tr("To nearest"), tr("Stochastic"), tr("Towards zero")});  // In the order of RoundingMode.
    rounding_->setCurrentIndex(static_cast<int>(start.rounding.mode));
    saturate_->setObjectName("saturate");
    saturate_->setChecked(start.rounding.saturates);
    flush_->setChecked(start.rounding.flushes);

    form_->addRow(tr("Rounding"), rounding_);
    form_->addRow(QString(), saturate_);
    form_->addRow(QString(), flush_);

    auto* buttons = new QDialogButtonBox(QDialogButtonBox::Ok | QDialogButtonBox::Cancel);
    accept_ = buttons->button(QDialogButtonBox::Ok);
    name_->setTextInteractionFlags(Qt::TextSelectableByMouse);
    auto* formats = new QWidget;
    auto* column = new QVBoxLayout(formats);
    column->addWidget(makeParagraph(tr("Choose a format, or type any eXmY, such as e6m3.")));
    column->addLayout(form_);
    column->addStretch();
    form_->setFieldGrowthPolicy(QFormLayout::FieldsStayAtSizeHint);
    auto* tabs = new QTabWidget;
    tabs->addTab(formats, tr("Formats"));
    tabs->addTab(recipe_, tr("FP8 and FP4 Recipe"));
    if (start.recipe) tabs->setCurrentWidget(recipe_);
    QVBoxLayout* layout = makePageLayout(this);
    layout->addWidget(tabs, 1);
    layout->addWidget(name_);
    layout->addWidget(problem_);
    layout->addWidget(buttons);

    connect(buttons, &QDialogButtonBox::accepted, this, &QDialog::accept);
    connect(buttons, &QDialogButtonBox::rejected, this, &QDialog::reject);
    for (const QComboBox* box : formats->findChildren<QComboBox*>())
        connect(box, &QComboBox::currentTextChanged, this, &PolicyDialog::updatePolicy);
    connect(recipe_, &RecipeEditor::changed, this, &PolicyDialog::updatePolicy);
    connect(recipe_, &RecipeEditor::baseChosen, this, [this](const Recipe& recipe) {
        // A recipe brings its usual compute format, unless one has been chosen.
        if (policy_.withoutRecipe() == (policy_.recipe ? policyWith(*policy_.recipe).withoutRecipe() : Policy{}))
            compute_->setCurrentText(qs(policyWith(recipe).compute.name()));
    });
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
    box->setMinimumContentsLength(14);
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
        const Policy built{
            formatIn(variables_),
            formatIn(compute_),
            recipe_->recipe(),
            optionalIn(gradients_),
            optionalIn(slotFormat_),
            {static_cast<RoundingMode>(rounding_->currentIndex()), saturate_->isChecked(), flush_->isChecked()}};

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
