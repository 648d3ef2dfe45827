#pragma once

#include <QCheckBox>
#include <QComboBox>
#include <QDialog>
#include <QFormLayout>
#include <QPushButton>

#include "engine/numerics/policy.h"
#include "widgets/common/labels.h"
#include "widgets/common/message_bars.h"
#include "widgets/model/recipe_editor.h"

namespace mantissa {

/// Builds a custom policy from its formats and its recipe.
class PolicyDialog : public QDialog {
    Q_OBJECT

public:
    PolicyDialog(const Policy& start, QWidget* parent);

    /// Returns the last valid policy that was entered.
    const Policy& policy() const { return policy_; }

private:
    QComboBox* addFormat(const char* name, const QString& label, std::optional<Format> format,
                         const QString& placeholder = {});
    void updatePolicy();

    Policy policy_;
    QFormLayout* form_ = new QFormLayout;
    QComboBox *compute_, *variables_, *gradients_, *slotFormat_;
    RecipeEditor* recipe_;
    QComboBox* rounding_ = new QComboBox;
    QCheckBox* saturate_ = new QCheckBox(tr("Saturate at the largest value"));
    QCheckBox* flush_ = new QCheckBox(tr("Flush subnormals to zero"));
    QLabel* name_ = makeParagraph({});
    ProblemBar* problem_ = new ProblemBar(false);
    QPushButton* accept_ = nullptr;
};

/// Describes what a policy does, in a sentence or two.
QString describePolicy(const Policy& policy);

}  // namespace mantissa
