#pragma once

#include <QScrollArea>

#include "widgets/common/card.h"
#include "widgets/common/labels.h"
#include "widgets/editor_state.h"

namespace mantissa {

/// Lists the project's errors, hazards and notes, each with buttons to select its layers and to apply its fix.
class ProblemList : public Card {
    Q_OBJECT

public:
    explicit ProblemList(EditorState& editor);

private:
    class Row;

    void refresh();
    void selectLayersOf(size_t index);
    void applyFix(size_t index);

    EditorState& editor_;
    QLabel* counts_ = makeLabel({}, "faint");
    QVBoxLayout* list_ = nullptr;
    std::vector<Row*> rows_;
};

}  // namespace mantissa
