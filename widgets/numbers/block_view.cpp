#include "widgets/numbers/block_view.h"

#include <QStyle>

#include "engine/diagnostics/findings.h"
#include "widgets/common/card.h"
#include "widgets/common/controls.h"
#include "widgets/common/qt_strings.h"

namespace mantissa {
namespace {

constexpr const char* kOrdinaryBlock = "0.42 -1.3 0.07 2.1 -0.66 0.9 -0.21 1.55";

TextTable blockTable(const QuantizedBlock& block) {
    TextTable table{{"Number", "Over the scale", "Element", "Stored", "Error"}};
    const auto text = [](double number) { return fmt::format("{:.4g}", number); };
    for (size_t i = 0; i < block.given.size(); ++i) {
        const double given = block.given[i], stored = block.stored[i];
        table.push_back({text(given), text(given / block.scale), text(block.element(i)), text(stored),
                         describePercent(given == 0 ? 0 : std::abs(stored / given - 1))});
    }
    return table;
}

}  // namespace

BlockView::BlockView() {
    setWidgetNames(numbers_, "blockNumbers", tr("The numbers that share a scale"));
    setWidgetNames(recipe_, "blockRecipe", tr("Recipe"));
    setWidgetNames(summary_, "blockSummary", {});
    for (const Recipe& recipe : scaledRecipes()) {
        if (recipe.base != RecipeName::TeDelayed)
            recipe_->addItem(qs(recipe.name()));  // Its scale is from other numbers.
    }
    recipe_->insertItem(recipe_->findText("mxfp8") + 1, "mxfp8+scale-rounding:ocp");
    recipe_->setMaxVisibleItems(recipe_->count());

    auto* input = new Card(tr("Numbers"));
    input->header()->addWidget(numbers_, 1);
    input->header()->addWidget(makeLabel(tr("Recipe"), "faint"));
    input->header()->addWidget(recipe_);
    input->body()->addLayout(makeExamples());
    input->body()->addWidget(summary_);
    auto *levels = new Card(tr("What the block can hold")), *values = new Card(tr("Each number"));
    levels->body()->addWidget(chart_, 1);
    values->body()->addWidget(table_, 1);
    auto* lower = new QHBoxLayout;
    for (Card* card : {levels, values}) {
        card->setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Ignored);
        lower->addWidget(card, 1);
    }
    auto* layout = new QVBoxLayout(this);
    layout->setContentsMargins(0, 10, 0, 0);
    layout->setSpacing(10);
    layout->addWidget(input);
    layout->addLayout(lower, 1);

    connect(numbers_, &QLineEdit::textChanged, this, &BlockView::refresh);
    connect(recipe_, &QComboBox::currentIndexChanged, this, &BlockView::refresh);
    showBlock(kOrdinaryBlock, Recipe::named(RecipeName::Mxfp4));
}

QLayout* BlockView::makeExamples() {
    auto* row = new QHBoxLayout;
    row->addWidget(makeLabel(tr("Try"), "faint"));
    for (const auto& [title, numbers] : {std::pair{tr("Ordinary values"), kOrdinaryBlock},
                                         {tr("One outlier"), "0.42 -1.3 0.07 40 -0.66 0.9 -0.21 1.55"},
                                         {tr("Just under 1"), "0.99 0.9 0.5 0.1"}}) {
        QPushButton* const link = makeLink(title);
        connect(link, &QPushButton::clicked, this, [this, text = QString(numbers)] { numbers_->setText(text); });
        row->addWidget(link);
    }
    row->addStretch();
    return row;
}

void BlockView::showBlock(const QString& numbers, const Recipe& recipe) {
    const QString name = qs(recipe.name());
    if (recipe_->findText(name) < 0) recipe_->addItem(name);
    recipe_->setCurrentText(name);
    numbers_->setText(numbers);
}

void BlockView::refresh() {
    bool isValid = true;
    try {
        const QuantizedBlock block =
            QuantizedBlock::of(numbers_->text().toStdString(), parseRecipe(recipe_->currentText().toStdString()));
        const Format element = block.quantization.element;
        summary_->setText(tr("The scale is %1, so the largest element of %2, %3, stands for %4.  ·  %5 flushed to zero "
                             " ·  %6 saturated  ·  %7 error")
                              .arg(qs(block.describeScale()), qs(element.name()), QString::number(element.largest()),
                                   QString::number(element.largest() * block.scale, 'g', 4),
                                   QString::number(block.flushed), QString::number(block.saturated),
                                   qs(describePercent(block.relativeError()))));
        chart_->showBlock(block);
        table_->showTable(blockTable(block));
    } catch (const InputError& error) {
        summary_->setText(asSentence(error.what()));
        isValid = false;
    }
    table_->setEnabled(isValid);
    summary_->setProperty("role", isValid ? "" : "wrong");
    summary_->style()->polish(summary_);
}

}  // namespace mantissa
