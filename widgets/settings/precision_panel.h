#pragma once

#include "widgets/settings/settings_panel.h"

namespace mantissa {

/// The Precision tab. It edits the shown variant's policy, framework, update mode and loss scaling, and charts the
/// memory of all the variants.
class PrecisionPanel : public SettingsPanel {
    Q_OBJECT

public:
    explicit PrecisionPanel(EditorState& editor);

private:
    void addVariant();
    void addVariantButtons(QFormLayout* form);
    void addFramework(QFormLayout* form);
    void addUpdates(QFormLayout* form);
    void addLossScaling();
    void addMemory();

    size_t variantIndex() const { return editor().variantIndex(); }
    const Variant& variant() const { return editor().variant(); }
    const LayerPolicies& policies() const { return editor().shownAnalysis().model.policies; }
};

/// Returns the display name of each UpdateMode, in the enum's order.
QStringList updateModeTitles();

}  // namespace mantissa
