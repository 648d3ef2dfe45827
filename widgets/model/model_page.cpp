#include "widgets/model/model_page.h"

#include <QMenu>
#include <QSettings>
#include <QTabBar>
#include <QToolButton>

#include "widgets/common/font_scaling.h"
#include "widgets/common/page_layout.h"
#include "widgets/common/qt_strings.h"
#include "widgets/common/table_views.h"
#include "widgets/model/problem_list.h"
#include "widgets/settings/precision_panel.h"
#include "widgets/settings/project_panel.h"
#include "widgets/settings/training_panel.h"

namespace mantissa {
namespace {

constexpr const char* kSplitterKey = "modelSplitter";

QToolButton* makeToolButton(const char* name, const QString& text, const QString& help) {
    auto* button = new QToolButton;
    button->setObjectName(name);
    button->setText(text);
    button->setToolTip(help);
    return button;
}

}  // namespace

ModelPage::ModelPage(EditorState& editor) : editor_(editor) {
    auto* top = new QGridLayout;
    top->setVerticalSpacing(2);
    top->addWidget(title_, 0, 0);
    top->addWidget(totals_, 0, 1, Qt::AlignRight);
    top->addWidget(paletteToggle_, 0, 2);
    top->addWidget(description_, 1, 0, 1, 3);
    top->setColumnStretch(0, 1);
    paletteToggle_->setCheckable(true);
    connect(paletteToggle_, &QPushButton::toggled, this, &ModelPage::updatePaletteVisibility);
    for (QLabel* label : {title_, totals_}) label->setMinimumWidth(1);
    totals_->setObjectName("totals");
    followFontSize(this, [this] { description_->setMaximumHeight(fontMetrics().lineSpacing() * 2 + 2); });
    description_->setAlignment(Qt::AlignTop);

    fixWidthInLines(palette_, 12);
    auto* upper = new QWidget;
    auto* sideBySide = new QHBoxLayout(upper);
    sideBySide->setContentsMargins(0, 0, 0, 0);
    sideBySide->setSpacing(10);
    sideBySide->addWidget(palette_);
    sideBySide->addWidget(makeModelCard(), 1);
    splitter_->addWidget(upper);
    splitter_->addWidget(new ProblemList(editor));
    splitter_->setChildrenCollapsible(false);
    splitter_->setStretchFactor(0, 1);
    splitter_->setSizes({400, fontMetrics().height() * 8});
    splitter_->restoreState(QSettings().value(kSplitterKey).toByteArray());
    connect(splitter_, &QSplitter::splitterMoved, this,
            [this] { QSettings().setValue(kSplitterKey, splitter_->saveState()); });
    addSettings();

    auto* columns = new QHBoxLayout;
    columns->addWidget(splitter_, 1);
    columns->addWidget(tabs_);
    QVBoxLayout* layout = makePageLayout(this);
    layout->addLayout(top);
    layout->addLayout(columns, 1);
    setFocusProxy(canvas_);
    connectEditing();
    connect(&editor, &EditorState::analysisChanged, this, &ModelPage::refresh);
}

// The table needs the palette's room for its variants. So does the graph in a narrow page, as beside a lesson.
void ModelPage::updatePaletteVisibility() {
    constexpr int kMinLinesWithPalette = 62;
    const bool showsGraph = views_->currentWidget() == canvas_,
               isNarrow = width() < kMinLinesWithPalette * fontMetrics().height();
    paletteToggle_->setVisible(showsGraph && isNarrow);
    palette_->setVisible(showsGraph && (!isNarrow || paletteToggle_->isChecked()));
}

void ModelPage::resizeEvent(QResizeEvent*) {
    updatePaletteVisibility();
}

QWidget* ModelPage::makeModelCard() {
    auto* switcher = new QTabBar;
    switcher->setObjectName("views");
    switcher->setDrawBase(false);
    switcher->setUsesScrollButtons(false);
    switcher->addTab(tr("Graph"));
    switcher->addTab(tr("Table"));
    views_->addWidget(canvas_);
    views_->addWidget(table_);
    canvas_->setObjectName("graph");
    variants_->setObjectName("shownVariant");
    variants_->setAccessibleName(tr("The variant that is shown"));
    variants_->setToolTip(variants_->accessibleName());
    variants_->setMinimumContentsLength(15);
    variants_->setMinimumWidth(60);
    variants_->setSizeAdjustPolicy(QComboBox::AdjustToMinimumContentsLengthWithIcon);
    QToolButton *tidy = makeToolButton("tidyGraph", tr("Tidy"), tr("Put every layer in its automatic place (L)")),
                *fit = makeToolButton("fitGraph", tr("Fit"), tr("Show as much of the graph as can be made out (0)")),
                *dryRunButton = makeToolButton(
                    "try", tr("Try"), tr("Run one batch after each edit, and show each layer's output range (Ctrl+T)"));
    dryRunButton->setCheckable(true);
    dryRunButton->setShortcut(Qt::CTRL | Qt::Key_T);

    auto* card = new Card;
    card->body()->setContentsMargins(8, 4, 6, 8);
    card->header()->addWidget(switcher);
    card->header()->addStretch();
    QLineEdit* const filter = makeFilterBox("tableFilter", tr("Show only the layers with this name, pattern or class"));
    filter->hide();
    connect(filter, &QLineEdit::textChanged, table_, &LayerTable::setFilterText);
    for (QWidget* widget : std::initializer_list<QWidget*>{filter, tidy, fit, dryRunButton, variants_})
        card->header()->addWidget(widget);
    card->body()->addWidget(views_, 1);
    QLabel* caption = makeParagraph({}, "help");
    caption->setAlignment(Qt::AlignCenter);
    caption->hide();
    card->body()->addWidget(caption);
    card->body()->addWidget(makeColorMeasureRow());
    connect(&editor_, &EditorState::dryRunChanged, caption, [this, caption] {
        caption->setText(editor_.dryRun().caption);
        caption->setVisible(editor_.isDryRunEnabled());
    });

    connect(switcher, &QTabBar::currentChanged, this, [=, this](int index) {
        views_->setCurrentIndex(index);
        setFocusProxy(views_->currentWidget());
        for (QWidget* widget : {tidy, fit}) widget->setVisible(views_->currentWidget() == canvas_);
        filter->setVisible(views_->currentWidget() == table_);
        updatePaletteVisibility();
    });
    connect(actions_, &GraphActions::paletteRequested, switcher, [this, switcher] {
        switcher->setCurrentIndex(0);
        if (palette_->isHidden()) paletteToggle_->setChecked(true);
    });
    connect(tidy, &QToolButton::clicked, this, [this] { GraphEdits(editor_).tidy(); });
    connect(fit, &QToolButton::clicked, canvas_, &GraphCanvas::zoomToFit);
    connect(dryRunButton, &QToolButton::toggled, &editor_, &EditorState::setDryRunEnabled);
    connect(variants_, &QComboBox::activated, &editor_, &EditorState::showVariant);
    return card;
}

QWidget* ModelPage::makeColorMeasureRow() {
    auto* choice = new QComboBox;
    setWidgetNames(choice, "colouring", tr("What the graph is coloured by"));
    choice->addItem(tr("Colour by format"));
    for (const Measure& measure : measures()) choice->addItem(measure.title);
    choice->setMaxVisibleItems(choice->count());
    QLabel* caption = makeLabel({}, "help");
    caption->setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Preferred);
    auto* row = new QWidget;
    auto* layout = new QHBoxLayout(row);
    layout->setContentsMargins(0, 0, 0, 0);
    layout->addWidget(choice);
    layout->addWidget(caption, 1);
    row->hide();
    connect(choice, &QComboBox::activated, this,
            [this](int index) { editor_.setColorMeasure(index == 0 ? nullptr : &measures()[index - 1]); });
    const auto refreshRow = [=, this] {
        row->setVisible(editor_.probe() && views_->currentWidget() == canvas_);
        caption->setText(editor_.colorMeasure() != nullptr ? editor_.probeCaption()
                                                           : tr("or by what the probes found"));
    };
    connect(&editor_, &EditorState::probeChanged, row, refreshRow);
    connect(views_, &QStackedWidget::currentChanged, row, refreshRow);
    return row;
}

void ModelPage::addSettings() {
    auto* precision = new PrecisionPanel(editor_);
    auto* project = new ProjectPanel(editor_);
    tabs_->setObjectName("settings");
    fixWidthInLines(tabs_, 21);
    tabs_->addTab(precision, tr("Precision"));
    tabs_->addTab(new TrainingPanel(editor_), tr("Training"));
    tabs_->addTab(inspector_, tr("Layer"));
    tabs_->addTab(project, tr("Project"));
    connect(project, &ProjectPanel::weightsRequested, this, &ModelPage::weightsRequested);
    connect(&editor_, &EditorState::projectReplaced, this, [this, precision] { tabs_->setCurrentWidget(precision); });
    connect(&editor_, &EditorState::selectionChanged, this, [this] {
        if (!editor_.selection().empty()) tabs_->setCurrentWidget(inspector_);
    });
}

void ModelPage::connectEditing() {
    canvas_->addActions(actions_->editing() + actions_->viewing());
    for (QAction* action : actions_->editing()) {
        if (!QStringList{"connect", "nextWire", "selectAll", "policy", "classPolicy"}.contains(action->objectName()))
            table_->addAction(action);
    }
    canvas_->setContextMenuPolicy(Qt::CustomContextMenu);
    connect(canvas_, &QWidget::customContextMenuRequested, this, [this](QPoint at) {
        auto* menu = new QMenu(this);
        menu->setAttribute(Qt::WA_DeleteOnClose);
        for (QAction* action : canvas_->actions()) {
            if (action->isEnabled() && (editor_.selection().empty() || !actions_->viewing().mid(1).contains(action)))
                menu->addAction(action);
        }
        menu->popup(canvas_->viewport()->mapToGlobal(at));
    });
    connect(canvas_, &GraphCanvas::inspectorRequested, this, [this] {
        tabs_->setCurrentWidget(inspector_);
        inspector_->focusFirstEditor();
    });
    connect(inspector_, &SettingsPanel::dismissed, this, qOverload<>(&QWidget::setFocus));
    connect(actions_, &GraphActions::paletteRequested, palette_, &LayerPalette::startSearch);
    connect(palette_, &LayerPalette::dismissed, this, qOverload<>(&QWidget::setFocus));
    connect(palette_, &LayerPalette::dragged, canvas_, &GraphCanvas::hoverLayer);
    connect(palette_, &LayerPalette::dropped, canvas_, &GraphCanvas::dropLayer);
    connect(palette_, &LayerPalette::chosen, this, [this](const QString& className, bool branches) {
        const NodeBox* const box = canvas_->currentBox();
        if (box != nullptr && box->isBlock && box->nodes.size() == editor_.selection().size())
            editor_.select({box->nodes.back()});
        GraphEdits(editor_).addAtSelection(className.toStdString(), branches);
        setFocus();
    });
}

void ModelPage::refresh() {
    const ProjectAnalysis& analysis = editor_.analysis();
    title_->setText(titleOf(analysis.project));
    description_->setText(qs(analysis.project.description));
    description_->setHidden(analysis.project.description.empty());
    totals_->setText(tr("%L1 layers · %L2 parameters · %3 to train")
                         .arg(analysis.project.graph.layers.size())
                         .arg(analysis.parameters)
                         .arg(qs(describeBytes(editor_.shownAnalysis().memory.total()))));
    totals_->setHidden(analysis.project.graph.layers.size() < 2);
    QStringList names;
    for (const Variant& variant : analysis.project.variants) names << qs(variant.name);
    setItems(variants_, names);
    variants_->setCurrentIndex(static_cast<int>(editor_.variantIndex()));
}

void ModelPage::showEvent(QShowEvent*) {
    actions_->setActive(true);
}

void ModelPage::hideEvent(QHideEvent*) {
    actions_->setActive(false);
}

}  // namespace mantissa
