#pragma once

#include <QComboBox>
#include <QDialog>

#include "engine/runs/run_log.h"
#include "widgets/common/labels.h"
#include "widgets/compare/text_table_view.h"

namespace mantissa {

/// Ranks a run's layers by the harm that a recipe does in each, or would do.
class RecipeRankingDialog : public QDialog {
    Q_OBJECT

public:
    /// It copies what it needs of the run's probes up to that step.
    RecipeRankingDialog(const RunLog& run, int64_t step, QWidget* parent);

Q_SIGNALS:
    void layerChosen(const std::string& layer);

private:
    void refresh();

    RunLog run_;
    int64_t step_;
    QComboBox* recipe_ = new QComboBox;
    QLabel* summary_ = makeParagraph({}, "help");
    TextTableView* table_ = new TextTableView("recipeRanking", tr("Layers, the most harmful first"));
};

}  // namespace mantissa
