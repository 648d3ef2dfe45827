#pragma once

#include "widgets/settings/settings_panel.h"

namespace mantissa {

/// The data's settings: its source, the task and target, and the validation split.
class DataPanel : public SettingsPanel {
    Q_OBJECT

public:
    explicit DataPanel(EditorState& editor);

Q_SIGNALS:
    void sourceChosen(const mantissa::DataSpec& source);
    void readAgainRequested();
    /// Emitted after a proposed model has replaced the project's.
    void proposed();

private:
    void addSource();
    void addTask();
    void addSequences();
    void addSplit();
    void addProposal();

    const DataSpec& data() const { return project().data; }
    /// Returns the kind of the data that was last read.
    DataKind kind() const;
};

}  // namespace mantissa
