#pragma once

#include <QCheckBox>
#include <QComboBox>
#include <QSpinBox>

#include "engine/numerics/recipe_options.h"

namespace mantissa {

/// Chooses a named recipe, and edits each setting of each of its six operands in a grid.
class RecipeEditor : public QWidget {
    Q_OBJECT

public:
    explicit RecipeEditor(const std::optional<Recipe>& start);

    /// Throws InputError if a box holds no valid value.
    std::optional<Recipe> recipe() const;

Q_SIGNALS:
    void changed();
    /// The user has picked a named recipe. changed() follows.
    void baseChosen(const mantissa::Recipe& recipe);

private:
    /// The boxes of one setting: one that sets all the operands, and one for each.
    struct Row {
        QComboBox* all;
        std::array<QComboBox*, kOperandRoles.size()> operands;
    };

    QWidget* makeGrid();
    Row makeRow(const OperandSetting& setting);
    void showRecipe(const std::optional<Recipe>& recipe);
    /// Greys out the settings that have no effect, and shows what the operands agree on.
    void onEdited();

    QComboBox* base_ = new QComboBox;
    QCheckBox* linearOnly_ = new QCheckBox(tr("Only in the linear layers that the libraries convert"));
    QCheckBox* attention_ = new QCheckBox(tr("Also inside attention"));
    QSpinBox* history_ = new QSpinBox;
    std::vector<Row> rows_;  // In the order of operandSettings().
    QWidget* grid_;
    bool isFilling_ = false;
};

}  // namespace mantissa
