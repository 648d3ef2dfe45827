#include "widgets/probes/recipe_ranking_dialog.h"

#include "engine/runs/comparison/recipe_tables.h"
#include "widgets/common/controls.h"
#include "widgets/common/page_layout.h"
#include "widgets/common/qt_strings.h"
#include "widgets/theme.h"

namespace mantissa {

RecipeRankingDialog::RecipeRankingDialog(const RunLog& run, int64_t step, QWidget* parent)
    : QDialog(parent), step_(step) {
    setWindowTitle(tr("Layers Under a Recipe"));
    setWidgetNames(recipe_, "rankedRecipe", tr("Recipe"));
    std::vector<Recipe> recipes(scaledRecipes().begin(), scaledRecipes().end());
    const Recipe own = run.info.policy.global.recipe.value_or(Recipe::named(RecipeName::Mxfp8));
    if (own.isEdited()) recipes.push_back(own);
    std::set<const ProbeRecord*> needed;
    for (const Recipe& recipe : recipes) {
        recipe_->addItem(qs(recipe.name()));
        if (const ProbeRecord* const probe = run.probeOfRecipe(recipe.name(), step)) needed.insert(probe);
    }
    for (const ProbeRecord* probe : needed) run_.probes.push_back(*probe);
    recipe_->setMaxVisibleItems(recipe_->count());
    recipe_->setCurrentText(qs(own.name()));

    auto* top = new QHBoxLayout;
    top->addWidget(makeLabel(tr("Recipe"), "heading"));
    top->addWidget(recipe_);
    top->addStretch();
    QVBoxLayout* layout = makePageLayout(this);
    layout->addLayout(top);
    layout->addWidget(summary_);
    layout->addWidget(table_, 1);
    resize(fontMetrics().height() * 66, fontMetrics().height() * 30);

    connect(recipe_, &QComboBox::currentIndexChanged, this, &RecipeRankingDialog::refresh);
    connect(table_, &QTableView::clicked, this, [this](const QModelIndex& index) {
        Q_EMIT layerChosen(index.siblingAtColumn(0).data().toString().toStdString());
    });
    refresh();
}

void RecipeRankingDialog::refresh() {
    const Recipe recipe = parseRecipe(recipe_->currentText().toStdString());
    const ProbeRecord* const probe = run_.probeOfRecipe(recipe.name(), step_);
    summary_->setVisible(probe != nullptr);
    if (probe == nullptr) return table_->showNothing(asSentence(describeMissingRecipe(run_, recipe).c_str()));
    const std::vector<RankedLayer> ranked = rankUnderRecipe(*probe, recipe.name());
    TextTableView::Bars bars;
    for (int row = 0; const RankedLayer& layer : ranked)
        bars[{row++, 1}] = {layer.harmShare / std::max(ranked.front().harmShare, 1e-9),
                            theme().colorOf(recipe.narrowestElement())};
    summary_->setText(tr("Estimated from the probe of step %L1. A layer with much of the harm and little of the "
                         "arithmetic is the one to keep wider. The other figures are those of its worst operand.")
                          .arg(probe->step));
    table_->showTable(recipeRankingTable(ranked), std::move(bars));
}

}  // namespace mantissa
