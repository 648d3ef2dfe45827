#pragma once

#include <QCheckBox>
#include <QComboBox>
#include <QPushButton>
#include <QTimer>

#include "widgets/common/card.h"
#include "widgets/common/labels.h"
#include "widgets/common/message_bars.h"
#include "widgets/preview/augmentation_sliders.h"
#include "widgets/preview/preview_canvas.h"

namespace mantissa {

/// The augmentation preview and its controls. It computes nothing: after changed(), its controller reads request() and
/// calls setPreview() with the result.
class PreviewPanel : public Card {
    Q_OBJECT

public:
    explicit PreviewPanel(EditorState& editor);

    PreviewSampleSource sampleChoice() const;
    /// Returns what to compute, without the samples. The pipeline has no nodes if the model takes no images.
    PreviewRequest request() const;
    bool isDragging() const { return sliders_->dragged().has_value(); }
    const PreviewGrid& grid() const { return canvas_->grid(); }

    void showImageFiles(std::vector<Path> imageFiles);
    const std::vector<Path>& imageFiles() const { return imageFiles_; }
    /// Shows the test chart at its full size, with the project's seed.
    void showTestChart(bool narrowCoordinates);
    void setPreview(std::shared_ptr<const Preview> preview);
    /// Shows a message in place of the preview.
    void setMessage(const QString& message, bool isProblem);

Q_SIGNALS:
    void changed();
    void saveRequested();

protected:
    void showEvent(QShowEvent* event) override;

private:
    enum Source { kData, kChart, kImageFiles, kBrowse };

    void makeControls();
    void connectControls();
    QMenu* makeLayerMenu();
    void refresh();
    void chooseSource(int index);
    void nextSeed();
    void showHint();

    EditorState& editor_;
    Graph pipeline_;
    std::vector<Path> imageFiles_;
    Source chosen_ = kData;
    std::optional<int64_t> seed_;  // If it is unset, the project's seed is used.
    QTimer reseedTimer_;

    QComboBox* source_ = new QComboBox;
    QComboBox* variants_ = new QComboBox;
    QCheckBox* fullSize_ = new QCheckBox(tr("Full size"));
    QPushButton* nextSeed_ = new QPushButton(tr("Re-roll"));
    QCheckBox* pin_ = new QCheckBox;
    QCheckBox* narrow_ = new QCheckBox(tr("Narrow coordinates"));
    QPushButton* add_ = new QPushButton(tr("Add Layer  "));
    QPushButton* save_ = new QPushButton(tr("Save PNG…"));
    AugmentationSliders* sliders_ = new AugmentationSliders(editor_);
    PreviewCanvas* canvas_ = new PreviewCanvas;
    QLabel* message_ = makeParagraph({});
    ProblemBar* problem_ = new ProblemBar(false);
    QLabel* readout_ = makeLabel({}, "faint");
};

}  // namespace mantissa
