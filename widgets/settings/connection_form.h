#pragma once

#include <QComboBox>
#include <QFormLayout>

#include "widgets/editor_state.h"

namespace mantissa {

/// A combo box for each input of the selected node, to choose its source. It reaches the extra ports and outputs that
/// dragging a wire cannot.
class ConnectionForm : public QWidget {
    Q_OBJECT

public:
    explicit ConnectionForm(EditorState& editor);

    /// Updates the rows, and returns whether the form has any choice to offer.
    bool refresh();

private:
    void choose(size_t row, int item);

    EditorState& editor_;
    QFormLayout* form_;
    /// Spare boxes are hidden and reused, never deleted, since one may be emitting a signal when its row goes.
    std::vector<QComboBox*> boxes_;
    std::vector<Wire> wires_;      // The wire that each row edits.
    std::vector<Source> sources_;  // The source that each item stands for, after the first item, "None".
};

}  // namespace mantissa
