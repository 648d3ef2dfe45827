#pragma once

#include <QComboBox>

#include "widgets/common/card.h"
#include "widgets/common/labels.h"
#include "widgets/model/graph/graph_view.h"

namespace mantissa {

/// The graph of the compared runs' model, with a mark on each layer whose policy differs between two variants.
class VariantDifference : public Card {
    Q_OBJECT

public:
    VariantDifference();
    ~VariantDifference() override;

    /// The project has a variant for each group of runs.
    void setProject(Project project);

protected:
    void showEvent(QShowEvent* event) override;

private:
    void refresh();
    void showNextDifference();

    Project project_;
    EditorState state_;  // It is not the open project's, and nothing edits it.
    bool isStale_ = false;
    size_t timesStepped_ = 0;

    QComboBox *first_ = new QComboBox, *second_ = new QComboBox;
    QLabel* count_ = makeElidedLabel({}, "heading");
    GraphView* graph_ = new GraphView(state_);
};

}  // namespace mantissa
