#include "widgets/model/recipe_editor.h"

#include <QGridLayout>
#include <QLineEdit>
#include <QScopedValueRollback>

#include "widgets/common/controls.h"
#include "widgets/common/labels.h"
#include "widgets/common/qt_strings.h"

namespace mantissa {
namespace {

QComboBox* makeSettingBox(const OperandSetting& setting, const std::string& operand) {
    auto* box = new QComboBox;
    for (const std::string& choice : setting.choices) box->addItem(qs(choice));
    box->setEditable(setting.takesOtherValues);
    box->setInsertPolicy(QComboBox::NoInsert);
    if (box->isEditable()) box->setCompleter(nullptr);
    box->setObjectName(qs(fmt::format("{}.{}", operand, setting.key)));
    box->setAccessibleName(qs(fmt::format("{}, {}", setting.title, operand)));
    box->setToolTip(qs(std::string(setting.help)));
    box->setSizeAdjustPolicy(QComboBox::AdjustToMinimumContentsLengthWithIcon);
    box->setMinimumContentsLength(9);
    return box;
}

void showValue(QComboBox* box, const QString& value) {
    box->setCurrentIndex(box->findText(value));
    box->setEditText(value);
}

bool hasEffect(const OperandSetting& setting, const Quantization& operand) {
    if (setting.key == "element") return true;
    if (setting.key == "block") return operand.isOn();
    return operand.isScaled() &&
           (setting.key != "scale-rounding" || operand.scaleFormat != Quantization::ScaleFormat::Float32);
}

}  // namespace

RecipeEditor::RecipeEditor(const std::optional<Recipe>& start) : grid_(makeGrid()) {
    setWidgetNames(base_, "recipe", tr("The recipe to start from"));
    setWidgetNames(linearOnly_, "linearOnly", {});
    setWidgetNames(attention_, "attention", {});
    setWidgetNames(history_, "history", tr("The steps over which a delayed scale looks back"));
    base_->addItem(tr("None: products take what the layer computes in"));
    for (const NamedRecipe& named : namedRecipes())
        base_->addItem(qs(fmt::format("{}: {}", named.name, named.summary)));
    base_->setMaxVisibleItems(base_->count());
    history_->setRange(1, Recipe::kMaxHistoryLength);
    history_->setSuffix(tr(" steps"));

    auto* top = new QHBoxLayout;
    top->addWidget(makeLabel(tr("Start from"), ""));
    top->addWidget(base_, 1);
    auto* bottom = new QHBoxLayout;
    bottom->setSpacing(16);
    bottom->addWidget(linearOnly_);
    bottom->addWidget(attention_);
    bottom->addStretch();
    bottom->addWidget(makeLabel(tr("Delayed scales look back"), ""));
    bottom->addWidget(history_);
    auto* layout = new QVBoxLayout(this);
    layout->addLayout(top);
    layout->addWidget(grid_);
    layout->addLayout(bottom);
    layout->addStretch();

    base_->setCurrentIndex(start ? 1 + static_cast<int>(start->base) : 0);
    showRecipe(start);
    connect(base_, &QComboBox::currentIndexChanged, this, [this](int index) {
        if (index == 0) return showRecipe(std::nullopt);
        const Recipe& named = Recipe::named(static_cast<RecipeName>(index - 1));
        Q_EMIT baseChosen(named);
        showRecipe(named);
    });
    for (const QCheckBox* box : {linearOnly_, attention_})
        connect(box, &QCheckBox::toggled, this, &RecipeEditor::onEdited);
    connect(history_, &QSpinBox::valueChanged, this, &RecipeEditor::onEdited);
}

QWidget* RecipeEditor::makeGrid() {
    auto* widget = new QWidget;
    auto* grid = new QGridLayout(widget);
    grid->setContentsMargins(0, 8, 0, 8);
    grid->setSpacing(6);
    for (int column = 2;
         const QString& product : {tr("Forward"), tr("Gradient of the input"), tr("Gradient of the weight")}) {
        grid->addWidget(makeLabel(product, "heading"), 0, column, 1, 2);
        column += 2;
    }
    grid->addWidget(makeLabel(tr("All six"), "faint"), 1, 1);
    const std::array tensors{tr("Input"), tr("Weight"), tr("Output's gradient")};
    for (const OperandRole role : kOperandRoles)
        grid->addWidget(makeLabel(tensors.at(static_cast<size_t>(tensorOf(role))), "faint"), 1,
                        2 + static_cast<int>(role));
    for (int line = 2; const OperandSetting& setting : operandSettings()) {
        const Row& row = rows_.emplace_back(makeRow(setting));
        grid->addWidget(makeLabel(qs(std::string(setting.title)), ""), line, 0);
        grid->addWidget(row.all, line, 1);
        for (int column = 2; QComboBox * box : row.operands) grid->addWidget(box, line, column++);
        ++line;
    }
    for (int column = 1; column < grid->columnCount(); ++column) grid->setColumnStretch(column, 1);
    return widget;
}

RecipeEditor::Row RecipeEditor::makeRow(const OperandSetting& setting) {
    Row row{makeSettingBox(setting, "all"), {}};
    row.all->setPlaceholderText(tr("varies"));
    if (row.all->isEditable()) row.all->lineEdit()->setPlaceholderText(tr("varies"));
    for (const OperandRole role : kOperandRoles) {
        QComboBox* const box = row.operands.at(static_cast<size_t>(role)) =
            makeSettingBox(setting, kOperandNames.of(role));
        connect(box, &QComboBox::currentTextChanged, this, &RecipeEditor::onEdited);
    }
    connect(row.all, &QComboBox::currentTextChanged, this, [this, row](const QString& value) {
        if (std::exchange(isFilling_, true)) return;
        for (QComboBox* box : row.operands) showValue(box, value);
        isFilling_ = false;
        onEdited();
    });
    return row;
}

void RecipeEditor::showRecipe(const std::optional<Recipe>& recipe) {
    const Recipe shown = recipe.value_or(Recipe{});
    isFilling_ = true;
    for (size_t i = 0; i < rows_.size(); ++i) {
        for (const OperandRole role : kOperandRoles)
            showValue(rows_[i].operands.at(static_cast<size_t>(role)), qs(operandSettings()[i].get(shown[role])));
    }
    linearOnly_->setChecked(shown.linearOnly);
    attention_->setChecked(shown.attention);
    history_->setValue(shown.historyLength);
    for (QWidget* part : std::initializer_list<QWidget*>{grid_, linearOnly_, attention_})
        part->setEnabled(recipe.has_value());
    isFilling_ = false;
    onEdited();
}

std::optional<Recipe> RecipeEditor::recipe() const {
    if (base_->currentIndex() == 0) return std::nullopt;
    Recipe edited = Recipe::named(static_cast<RecipeName>(base_->currentIndex() - 1));
    for (size_t i = 0; i < rows_.size(); ++i) {
        for (const OperandRole role : kOperandRoles)
            operandSettings()[i].set(
                edited[role], rows_[i].operands.at(static_cast<size_t>(role))->currentText().trimmed().toStdString());
    }
    std::tie(edited.linearOnly, edited.attention, edited.historyLength) =
        std::tuple(linearOnly_->isChecked(), attention_->isChecked(), history_->value());
    return edited;
}

void RecipeEditor::onEdited() {
    if (isFilling_) return;
    const QScopedValueRollback filling(isFilling_, true);
    Recipe edited;
    const bool isValid = !whyRefused([&] { edited = recipe().value_or(Recipe{}); });
    const bool isConsistent =
        !whyRefused([&] { requireConsistent(edited); });  // If not, any box may be the one to mend.
    for (size_t i = 0; i < rows_.size(); ++i) {
        const auto& [all, operands] = rows_[i];
        const QString first = operands.front()->currentText();
        const QString common =
            std::ranges::count(operands, first, &QComboBox::currentText) == std::ssize(operands) ? first : QString();
        if (all->currentText() != common) showValue(all, common);
        for (const OperandRole role :
             isValid ? std::span<const OperandRole>(kOperandRoles) : std::span<const OperandRole>())
            operands.at(static_cast<size_t>(role))
                ->setEnabled(!isConsistent || hasEffect(operandSettings()[i], edited[role]));
    }
    history_->setEnabled(std::ranges::any_of(edited.operands, &Quantization::isDelayed));
    Q_EMIT changed();
}

}  // namespace mantissa
