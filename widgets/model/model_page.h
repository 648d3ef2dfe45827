#pragma once

#include "widgets/model/layer_table_model.h"
#include "widgets/model/settings_panel.h"

namespace mantissa {

/// The layers with their policies under each variant, beside the settings.
class ModelPage : public QWidget {
    Q_OBJECT

public:
    ModelPage();

    void setProject(const Project& project);

Q_SIGNALS:
    void editRequested(const mantissa::ProjectEdit& edit);
    void dataRequested();

private:
    void offerPolicies(const QModelIndex& index);
    /// No policy makes the layers inherit the whole model's.
    void requestPolicy(const QModelIndexList& cells, std::optional<Policy> policy);

    QLabel* title_ = makeLabel({}, "title");
    QLabel* description_ = makeParagraph({});
    LayerTableModel* layers_ = new LayerTableModel(this);
    QTableView* table_ = makeTable(layers_, "layers", tr("Layers and their policies"));
    ProblemBar* problem_ = new ProblemBar(false);
    SettingsPanel* settings_ = new SettingsPanel;
};

}  // namespace mantissa
