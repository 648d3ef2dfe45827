#pragma once

#include <QGridLayout>
#include <QLabel>
#include <QSlider>

#include "engine/diagnostics/preview/pipeline.h"
#include "widgets/editor_state.h"

namespace mantissa {

/// A slider for each strength of a pipeline. The project changes when one is let go, and not while it is dragged.
class StrengthSliders : public QWidget {
    Q_OBJECT

public:
    explicit StrengthSliders(EditorState& editor);

    void setStrengths(const std::vector<Strength>& strengths);
    /// The setting as it stands under a slider that is being dragged.
    const std::optional<Strength>& dragged() const { return dragged_; }

Q_SIGNALS:
    void moved();

private:
    struct Row {
        Strength strength;
        QWidget* box;
        QSlider* slider;
        QLabel* value;
        double reach = 1;
        int64_t burst = newBurst();
    };

    void addRow(const Strength& strength);
    void slide(Row& row);
    void commit(const Strength& strength, int64_t burst);

    EditorState& editor_;
    QGridLayout* grid_ = new QGridLayout(this);
    std::vector<Row> rows_;
    std::optional<Strength> dragged_;
};

}  // namespace mantissa
