#pragma once

#include "widgets/settings/settings_panel.h"

namespace mantissa {

/// The Training tab: the settings that every variant shares.
class TrainingPanel : public SettingsPanel {
    Q_OBJECT

public:
    explicit TrainingPanel(EditorState& editor);

private:
    void addRunSettings();
    void addReplicas();
    void addLearningRate();
    void addOptimizer();
    void addRateChanges(QFormLayout* form);
    void addLoss();
    void addEarlyStopping();

    /// Returns the name of the output whose loss is shown, or an empty string if there is none.
    std::string output() const { return outputs_->currentText().toStdString(); }

    QComboBox* outputs_ = new QComboBox;
};

}  // namespace mantissa
