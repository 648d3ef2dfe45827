#include "widgets/compare/variant_difference.h"

#include <QPushButton>

#include "engine/model/catalogue.h"
#include "widgets/common/controls.h"
#include "widgets/common/qt_strings.h"

namespace mantissa {

VariantDifference::VariantDifference() {
    setWidgetNames(first_, "firstVariant", tr("The variant that is drawn"));
    setWidgetNames(second_, "secondVariant", tr("The variant to compare it with"));
    count_->setObjectName("differingLayers");
    count_->setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Preferred);
    graph_->setObjectName("differenceGraph");
    QPushButton* const next = makeLink(tr("Next Difference"), "nextDifference");
    header()->addWidget(count_, 1);
    for (QWidget* widget : std::initializer_list<QWidget*>{next, first_, makeLabel(tr("against"), "faint"), second_})
        header()->addWidget(widget);
    body()->addWidget(graph_, 1);
    for (QComboBox* box : {first_, second_}) {
        box->setMinimumContentsLength(12);
        box->setSizeAdjustPolicy(QComboBox::AdjustToMinimumContentsLengthWithIcon);
        connect(box, &QComboBox::activated, this, &VariantDifference::refresh);
    }
    connect(next, &QPushButton::clicked, this, &VariantDifference::showNextDifference);
    connect(&state_, &EditorState::marksChanged, next, [this, next] { next->setEnabled(!state_.marks().empty()); });
    next->setEnabled(false);
}

// The view refers to state_, which would otherwise go first.
VariantDifference::~VariantDifference() {
    delete graph_;
}

void VariantDifference::setProject(Project project) {
    project_ = std::move(project);
    QStringList names;
    for (const Variant& variant : project_.variants) names << qs(variant.name);
    for (QComboBox* box : {first_, second_}) setItems(box, names);
    if (first_->currentIndex() == second_->currentIndex()) second_->setCurrentIndex(1);
    refresh();
}

void VariantDifference::showEvent(QShowEvent*) {
    if (isStale_) refresh();
}

void VariantDifference::refresh() {
    isStale_ = !isVisible();  // Lowering a large model takes time.
    if (isStale_ || second_->currentIndex() < 0) return;
    Project drawn = project_;
    drawn.variants = {project_.variants.at(first_->currentIndex())};
    const Policies &own = drawn.variants.front().policies,
                   &other = project_.variants.at(second_->currentIndex()).policies;
    LayerMarks marks;
    size_t layers = 0;
    for (const Layer& layer : drawn.graph.layers) {
        if (layer.className == kInputClass) continue;
        ++layers;
        if (own.of(layer.name) != other.of(layer.name))
            marks[layer.name] = {tr("%1 in “%2”").arg(qs(other.of(layer.name).name()), second_->currentText()), false};
    }
    count_->setText(tr("The policy differs in %L1 of %L2 layers").arg(marks.size()).arg(layers));
    auto analysis = std::make_shared<ProjectAnalysis>(analyzeProject(std::move(drawn), {}, {}));
    analysis->problems.clear();
    state_.resetForNewProject();
    state_.setAnalysis(std::move(analysis), false);
    state_.setMarks(std::move(marks));
    timesStepped_ = 0;
    showNextDifference();
}

void VariantDifference::showNextDifference() {
    std::vector<const Layer*> differing = state_.layersInOrder();
    std::erase_if(differing, [this](const Layer* layer) { return !state_.marks().contains(layer->name); });
    if (!differing.empty()) state_.selectLayers({differing[timesStepped_++ % differing.size()]->name});
}

}  // namespace mantissa
