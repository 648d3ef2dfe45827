#pragma once

#include "widgets/settings/settings_panel.h"

namespace mantissa {

/// The Project tab: the project's title and description, and the weights that it starts from.
class ProjectPanel : public SettingsPanel {
    Q_OBJECT

public:
    explicit ProjectPanel(EditorState& editor);

Q_SIGNALS:
    void weightsRequested();

private:
    void addAbout();
    void addWeights();
};

}  // namespace mantissa
