#pragma once

#include "widgets/settings/settings_panel.h"

namespace mantissa {

/// The variants: the policy, updates and loss scaling of the one that is shown, and the memory of all.
class PrecisionPanel : public SettingsPanel {
    Q_OBJECT

public:
    explicit PrecisionPanel(EditorState& editor);

private:
    void addVariant();
    void addVariantButtons(QFormLayout* form);
    void addUpdates(QFormLayout* form);
    void addScaling();
    void addMemory();

    size_t variantIndex() const { return editor().variantIndex(); }
    const Variant& variant() const { return editor().variant(); }
    const LayerPolicies& policies() const { return editor().shown().model.policies; }
};

/// In the order of UpdateMode.
QStringList updateModeTitles();

}  // namespace mantissa
