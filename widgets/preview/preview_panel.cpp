#include "widgets/preview/preview_panel.h"

#include <QFileDialog>
#include <QMenu>

#include "engine/io/file_formats.h"
#include "engine/model/catalogue.h"
#include "widgets/common/controls.h"
#include "widgets/common/qt_strings.h"
#include "widgets/model/graph_edits.h"

namespace mantissa {

PreviewPanel::PreviewPanel(EditorState& editor) : editor_(editor) {
    makeControls();
    message_->setAlignment(Qt::AlignCenter);
    message_->setObjectName("previewMessage");
    problem_->setObjectName("previewProblem");
    readout_->setObjectName("previewReadout");
    readout_->setMinimumWidth(1);
    body()->setContentsMargins(12, 10, 12, 8);
    body()->setSpacing(8);
    body()->addWidget(sliders_);
    body()->addWidget(problem_);
    body()->addWidget(message_, 1);
    body()->addWidget(canvas_, 1);
    auto* large = new QCheckBox(tr("Large pictures"));
    large->setObjectName("previewLarge");
    connect(large, &QCheckBox::toggled, canvas_, &PreviewCanvas::setLarge);
    auto* bottom = new QHBoxLayout;
    bottom->addWidget(readout_, 1);
    bottom->addWidget(large);
    body()->addLayout(bottom);
    connectControls();
    setMessage({}, false);
}

void PreviewPanel::makeControls() {
    const auto describe = [this](QWidget* control, const char* name, const QString& help) {
        control->setObjectName(name);
        control->setToolTip(plainToolTip(help));
        control->setAccessibleDescription(help);
        header()->addWidget(control);
    };
    header()->setSpacing(8);
    describe(source_, "previewSource", tr("What is shown. You can also drop pictures on this page."));
    describe(fullSize_, "previewFullSize", tr("Keep the pictures' own size, whatever the model's input declares."));
    describe(variants_, "previewVariant", tr("The variant that is set beside float32."));
    describe(nextSeed_, "previewRoll", tr("Draw again, with the next seed."));
    describe(pin_, "previewPin", tr("Keep these draws. Without it, they change every second."));
    describe(
        narrow_, "previewNarrow",
        tr("Work out where to sample in the compute format, as some frameworks do. bfloat16 cannot count pixels past "
           "256. This is only a demonstration: training always uses float32 coordinates."));
    header()->addStretch();
    describe(add_, "previewAdd", tr("Add a layer to the pipeline, before any rescaling."));
    describe(save_, "previewSave", tr("Save every sample and stage, as they are zoomed now."));
    source_->setAccessibleName(tr("What is shown"));
    variants_->setAccessibleName(tr("The variant that is shown"));
    for (QComboBox* box : {source_, variants_}) {
        box->setMinimumContentsLength(8);
        box->setSizeAdjustPolicy(QComboBox::AdjustToMinimumContentsLengthWithIcon);
    }
    pin_->setChecked(true);
    add_->setMenu(makeLayerMenu());
}

QMenu* PreviewPanel::makeLayerMenu() {
    auto* menu = new QMenu(this);
    menu->setToolTipsVisible(true);
    for (const LayerSpec& spec : layerCatalogue()) {
        if (!spec.has(LayerTrait::Preprocesses) || spec.has(LayerTrait::RescalesValues)) continue;
        const auto add = [this, &spec] {
            GraphEdits(editor_).add(spec.className, {.after = lastNodeInDataUnits(pipeline_)});
        };
        menu->addAction(qs(spec.className), this, add)->setToolTip(qs(spec.summary));
    }
    return menu;
}

void PreviewPanel::connectControls() {
    constexpr int kReseedMilliseconds = 1000;
    connect(&editor_, &EditorState::analysisChanged, this, &PreviewPanel::refresh);
    connect(&editor_, &EditorState::projectReplaced, this, [this] {
        chosen_ = kData;
        seed_.reset();
    });
    connect(source_, &QComboBox::activated, this, &PreviewPanel::chooseSource);
    connect(variants_, &QComboBox::activated, this, [this](int index) { editor_.showVariant(index); });
    for (const QCheckBox* box : {fullSize_, narrow_}) connect(box, &QCheckBox::toggled, this, &PreviewPanel::changed);
    connect(sliders_, &AugmentationSliders::moved, this, &PreviewPanel::changed);
    connect(nextSeed_, &QPushButton::clicked, this, &PreviewPanel::nextSeed);
    connect(pin_, &QCheckBox::toggled, this,
            [this](bool pinned) { pinned ? reseedTimer_.stop() : reseedTimer_.start(kReseedMilliseconds); });
    connect(&reseedTimer_, &QTimer::timeout, this, [this] {
        if (isVisible() && !isDragging()) nextSeed();
    });
    connect(save_, &QPushButton::clicked, this, &PreviewPanel::saveRequested);
    connect(canvas_, &PreviewCanvas::stageClicked, this, [this](const std::string& node) { editor_.select({node}); });
    connect(canvas_, &PreviewCanvas::pixelHovered, this,
            [this](const QString& values) { values.isEmpty() ? showHint() : readout_->setText(values); });
}

PreviewSampleSource PreviewPanel::sampleChoice() const {
    const int source = source_->currentData().toInt();
    if (source == kData) return {editor_.project().data};
    return {{},
            source == kImageFiles ? imageFiles_ : std::vector<Path>{},
            fullSize_->isChecked(),
            imageValueRangeOf(editor_.lastDataSummary().get())};
}

PreviewRequest PreviewPanel::request() const {
    const Project& project = editor_.project();
    PreviewRequest wanted{pipeline_,
                          project.weights,
                          editor_.variant().policies,
                          nullptr,
                          static_cast<uint64_t>(seed_.value_or(project.training.seed)),
                          narrow_->isChecked()};
    if (const std::optional<AugmentationStrength>& dragged = sliders_->dragged())
        wanted.pipeline.findLayer(dragged->layer)->config[dragged->key] = dragged->setting;
    return wanted;
}

void PreviewPanel::showEvent(QShowEvent*) {
    refresh();
}

void PreviewPanel::refresh() {
    if (!isVisible()) return;
    const Project& project = editor_.project();
    pipeline_ = extractImagePipeline(project.graph);
    sliders_->setStrengths(augmentationStrengths(pipeline_));
    add_->setEnabled(!pipeline_.nodes.empty());
    pin_->setText(tr("Pin seed %1").arg(seed_.value_or(project.training.seed)));
    QStringList names;
    for (const Variant& variant : project.variants) names << qs(variant.name);
    setItems(variants_, names);
    variants_->setCurrentIndex(static_cast<int>(editor_.variantIndex()));

    std::vector<std::pair<Source, QString>> sources{{kChart, tr("Test chart")}, {kBrowse, tr("Pictures…")}};
    if (!imageFiles_.empty())
        sources.insert(sources.end() - 1,
                       {kImageFiles, imageFiles_.size() == 1 ? qs(imageFiles_[0].filename().string())
                                                             : tr("%L1 pictures").arg(imageFiles_.size())});
    if (!project.data.empty()) sources.insert(sources.begin(), {kData, tr("The data")});
    names.clear();
    for (const auto& source : sources) names << source.second;
    setItems(source_, names);
    for (int i = 0; i < std::ssize(sources); ++i) source_->setItemData(i, sources[i].first);
    source_->setCurrentIndex(std::max(0, source_->findData(chosen_)));
    fullSize_->setEnabled(source_->currentData() != kData);
    Q_EMIT changed();
}

void PreviewPanel::chooseSource(int index) {
    const auto source = static_cast<Source>(source_->itemData(index).toInt());
    std::vector<Path> imageFiles;
    if (source == kBrowse) {
        for (const QString& name :
             QFileDialog::getOpenFileNames(window(), tr("Choose Pictures"), {},
                                           tr("%1;;All files (*)").arg(qs(nameFiltersOf({FileKind::PreviewImage})))))
            imageFiles.emplace_back(name.toStdString());
    } else {
        chosen_ = source;
    }
    imageFiles.empty() ? refresh() : showImageFiles(std::move(imageFiles));
}

void PreviewPanel::showImageFiles(std::vector<Path> imageFiles) {
    imageFiles_ = std::move(imageFiles);
    chosen_ = kImageFiles;
    refresh();
}

void PreviewPanel::showTestChart(bool narrowCoordinates) {
    chosen_ = kChart;
    seed_.reset();
    for (QCheckBox* box : {pin_, fullSize_}) box->setChecked(true);
    narrow_->setChecked(narrowCoordinates);
    refresh();
}

void PreviewPanel::nextSeed() {
    seed_ = (seed_.value_or(editor_.project().training.seed) + 1) % (kMaxSeed + 1);
    refresh();
}

void PreviewPanel::setPreview(std::shared_ptr<const Preview> preview) {
    QStringList notices;
    for (const std::string& notice : preview->request.samples->notices) notices << qs(notice);
    problem_->setMessage(notices.mid(0, 2).join('\n'));
    message_->hide();
    canvas_->show();
    save_->setEnabled(true);
    canvas_->setPreview(std::move(preview));
}

void PreviewPanel::setMessage(const QString& message, bool isProblem) {
    problem_->setMessage(isProblem ? message : "");
    message_->setText(isProblem ? "" : message);
    canvas_->hide();
    message_->show();
    save_->setEnabled(false);
    canvas_->setPreview(nullptr);
}

void PreviewPanel::showHint() {
    const std::shared_ptr<const Preview>& preview = grid().preview();
    readout_->setText(!preview ? QString()
                      : preview->stages.size() == 1
                          ? tr("The model takes its pictures as they are. Add a layer to see what it makes of them.")
                          : tr("Point for values. Double-click or Ctrl+wheel zooms, and dragging pans.   ·   %1")
                                .arg(qs(preview->arithmetic)));
}

}  // namespace mantissa
