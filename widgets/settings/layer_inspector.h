#pragma once

#include "widgets/settings/settings_panel.h"

namespace mantissa {

/// The Layer tab. It shows the selected layers' settings, and their formats and variables under the shown variant.
class LayerInspector : public SettingsPanel {
    Q_OBJECT

public:
    explicit LayerInspector(EditorState& editor);

private:
    void addName();
    void addSettings();
    void addConnections();
    void addFormats();
    void addLearningSettings();
    void addCall();

    FieldForm* addLayerFields(QFormLayout* form);
    bool allHaveSameClass() const;
    /// Returns the first selected layer. There must be one.
    const Layer& first() const { return *project().graph.findLayer(layers_.front()); }
    std::string subject() const { return joined(layers_); }

    std::vector<std::string> layers_;
};

}  // namespace mantissa
