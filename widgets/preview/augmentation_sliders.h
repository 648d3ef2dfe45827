#pragma once

#include <QGridLayout>
#include <QLabel>
#include <QSlider>

#include "engine/diagnostics/preview/image_pipeline.h"
#include "widgets/editor_state.h"

namespace mantissa {

/// A slider for the strength of each random augmentation layer, such as RandomRotation's "factor". The project is
/// edited when a slider is released, and not while it is dragged.
class AugmentationSliders : public QWidget {
    Q_OBJECT

public:
    explicit AugmentationSliders(EditorState& editor);

    void setStrengths(const std::vector<AugmentationStrength>& strengths);
    /// Returns the current setting of the slider that is being dragged, if there is one.
    const std::optional<AugmentationStrength>& dragged() const { return dragged_; }

Q_SIGNALS:
    void moved();

private:
    struct Row {
        AugmentationStrength strength;
        QWidget* box;
        QSlider* slider;
        QLabel* value;
        double maxAmount = 1;  // The amount at the slider's right end.
        int64_t mergeId = newMergeId();
    };

    void addRow(const AugmentationStrength& strength);
    void onValueChanged(Row& row);
    void commit(const AugmentationStrength& strength, int64_t mergeId);

    EditorState& editor_;
    QGridLayout* grid_ = new QGridLayout(this);
    std::vector<Row> rows_;
    std::optional<AugmentationStrength> dragged_;
};

}  // namespace mantissa
