#pragma once

#include <QTableView>

#include "widgets/editor_state.h"
#include "widgets/model/layer_table_model.h"

namespace mantissa {

/// A table with a row for each layer and a column for each variant, for setting many policies at once. It shares the
/// editor's selection.
class LayerTable : public QTableView {
    Q_OBJECT

public:
    explicit LayerTable(EditorState& editor);

    void setFilterText(const QString& text) { layers_->setFilter(LayerFilter(text)); }

protected:
    void showEvent(QShowEvent* event) override;

private:
    void refresh();
    void syncSelection();
    void onSelectionChanged();
    std::set<std::string> layersOfSelectedCells() const;
    void choosePolicy(const QModelIndex& index);

    EditorState& editor_;
    LayerTableModel* layers_ = new LayerTableModel(this);
    bool syncingSelection_ = false;  // True while the table's selection is being set from the editor's.
};

}  // namespace mantissa
