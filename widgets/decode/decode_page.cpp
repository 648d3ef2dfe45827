#include "widgets/decode/decode_page.h"

#include <QEvent>
#include <algorithm>

#include "engine/generation/decode_comparison.h"
#include "widgets/common/controls.h"
#include "widgets/common/page_layout.h"
#include "widgets/common/qt_strings.h"

namespace mantissa {
namespace {

constexpr int kPlaybackFrames = 20, kFrameMilliseconds = 40;

/// Returns the step at which playback stops: the earliest mismatch with the twin, or else the last that writes
/// anything.
int playbackEndStep(const DecodeResult& decodeResult, int last) {
    size_t step = decodeResult.isTranslation && last > 0 ? last - 1 : last;
    size_t firstMismatch = ~size_t{0};
    for (const VariantOutput& answer : decodeResult.variants) {
        if (answer.firstMismatch) step = firstMismatch = std::min(firstMismatch, answer.firstMismatch->position);
    }
    return static_cast<int>(step);
}

}  // namespace

DecodePage::DecodePage(const VariantPalette& palette) : palette_(palette) {
    QVBoxLayout* layout = makePageLayout(this);
    auto* top = new QGridLayout;
    top->setVerticalSpacing(2);
    top->addWidget(makeLabel(tr("Decode"), "title"), 0, 0);
    top->addWidget(weightsOrigin_, 1, 0);
    top->addWidget(keep_, 0, 1, 2, 1);
    top->setColumnStretch(0, 1);
    weightsOrigin_->setObjectName("weightsOrigin");
    keep_->setObjectName("keepWeights");
    keep_->setToolTip(tr("Makes one variant's trained weights the project's, with their vocabulary."));
    keep_->setMenu(new QMenu(keep_));

    prompt_->setObjectName("prompt");
    prompt_->setProperty("role", "prompt");
    prompt_->setMaxLength(kMaxContinuationLength);
    length_->setObjectName("continuation");
    length_->setRange(1, kMaxContinuationLength);
    setUnit(TextUnit::Character);
    auto* entry = new QHBoxLayout;
    entry->addWidget(prompt_, 1);
    entry->addWidget(length_);
    problem_->setObjectName("decodeProblem");
    connect(prompt_, &QLineEdit::textEdited, this, [this](const QString& typed) {
        userHasTyped_ = !typed.isEmpty();
        Q_EMIT textChanged();
    });
    connect(length_, &QSpinBox::valueChanged, this, &DecodePage::textChanged);

    candidates_->setObjectName("candidates");
    candidatesCard_->body()->addWidget(candidates_, 1);
    auto* below = new QHBoxLayout;
    below->addWidget(candidatesCard_, 2);
    below->addWidget(errors_, 3);
    connectPlot();

    layout->addLayout(top);
    layout->addLayout(entry);
    layout->addWidget(problem_);
    layout->addWidget(makeAnswerCard(), 1);
    layout->addLayout(below, 1);
    for (QWidget* card : {candidatesCard_, static_cast<Card*>(errors_)})
        card->setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Ignored);
    setFocusProxy(prompt_);
}

void DecodePage::setUnit(TextUnit unit) {
    unit_ = unit;
    const bool isToken = unit == TextUnit::Token;
    const QSignalBlocker blocker(length_);
    length_->setValue(static_cast<int>(defaultContinuationLength(unit)));
    length_->setSuffix(isToken ? tr(" tokens") : tr(" characters"));
    length_->setAccessibleName(isToken ? tr("The most tokens to write") : tr("How many characters to write"));
    candidatesCard_->heading()->setText(isToken ? tr("The likeliest tokens") : tr("The likeliest characters"));
    candidates_->setAccessibleName(isToken ? tr("The likeliest tokens at the chosen step")
                                           : tr("The likeliest characters at the chosen step"));
}

QWidget* DecodePage::makeAnswerCard() {
    auto* card = new Card(tr("Answers"));
    card->setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Ignored);
    card->header()->addWidget(busy_);
    card->header()->addStretch();
    card->header()->addWidget(method_);
    busy_->hide();
    step_->setObjectName("decodeStep");
    step_->setAccessibleName(tr("Step"));
    stepLabel_->setMinimumWidth(fontMetrics().horizontalAdvance(tr("Character %1 of %2").arg(8888).arg(8888)));
    auto* steps = new QHBoxLayout;
    steps->addWidget(stepLabel_);
    steps->addWidget(step_, 1);
    card->body()->addWidget(answers_, 1);
    card->body()->addLayout(steps);
    connect(step_, &QSlider::valueChanged, this, &DecodePage::showStep);
    connect(step_, &QSlider::actionTriggered, &playbackTimer_, &QTimer::stop);
    connect(answers_, &AnswerView::stepChosen, this, [this](int step) {
        playbackTimer_.stop();
        step_->setValue(step);
    });
    playbackTimer_.setInterval(kFrameMilliseconds);
    connect(&playbackTimer_, &QTimer::timeout, this, [this] {
        const int end = result_ ? playbackEndStep(*result_, step_->maximum()) : 0;
        step_->setValue(std::min(end, step_->value() + 1 + end / kPlaybackFrames));
        if (step_->value() >= end) playbackTimer_.stop();
    });
    return card;
}

void DecodePage::connectPlot() {
    errors_->setObjectName("stateErrors");
    errors_->setStepTitle(tr("Time step"));
    errors_->header()->addWidget(layer_);
    layer_->setObjectName("tracedLayer");
    layer_->setAccessibleName(tr("Layer"));
    layer_->setSizeAdjustPolicy(QComboBox::AdjustToContents);
    connect(layer_, &QComboBox::activated, this, &DecodePage::plotErrors);
    connect(errors_, &StepPlot::stepRangeChanged, errors_, &StepPlot::redraw, Qt::QueuedConnection);
    connect(errors_, &StepPlot::redrawNeeded, errors_, &StepPlot::redraw, Qt::QueuedConnection);
    connect(errors_, &StepPlot::fitRequested, this, &DecodePage::fitPlot);
    connect(errors_, &StepPlot::failed, problem_, &ProblemBar::setMessage);
    connect(errors_, &StepPlot::cursorMoved, this, [this](std::optional<double> step) {
        errors_->setCursorStep(step);
        errors_->redraw();
    });
}

bool DecodePage::event(QEvent* event) {
    if (event->type() == QEvent::Show) Q_EMIT textChanged();
    if (event->type() == QEvent::Hide && !event->spontaneous()) Q_EMIT hidden();
    if (event->type() == QEvent::PaletteChange || event->type() == QEvent::StyleChange)
        QTimer::singleShot(0, this, &DecodePage::writeAnswers);
    return QWidget::event(event);
}

void DecodePage::suggest(const QString& text) {
    if (!userHasTyped_ && !(prompt_->isModified() && prompt_->hasFocus())) prompt_->setText(text);
}

void DecodePage::resetForNewProject() {
    userHasTyped_ = false;
    prompt_->setText({});
}

void DecodePage::showModel(bool translates, TextUnit unit, const QString& origin, const QStringList& keepable) {
    if (unit != unit_) setUnit(unit);
    weightsOrigin_->setText(origin);
    prompt_->setPlaceholderText(translates ? tr("Type a sentence to translate") : tr("Type the beginning of a text"));
    prompt_->setAccessibleName(prompt_->placeholderText());
    length_->setHidden(translates && unit == TextUnit::Character);
    keep_->setHidden(keepable.isEmpty());
    if (keep_->menu()->isVisible()) return;
    for (QAction* old : keep_->menu()->actions()) {  // Deletion waits, as an action may be emitting its signal.
        keep_->menu()->removeAction(old);
        old->deleteLater();
    }
    for (size_t i = 0; QString name : keepable)
        keep_->menu()->addAction(name.replace('&', "&&"), this,
                                 [this, variant = i++] { Q_EMIT keepRequested(variant); });
}

void DecodePage::showNothing(const QString& reason) {
    result_.reset();
    playbackTimer_.stop();
    showBusy(false);
    problem_->setMessage({});
    answers_->showNothing(reason);
    candidates_->clear();
    for (QLabel* label : {method_, stepLabel_}) label->clear();
    step_->hide();
    plotErrors();
}

void DecodePage::showProblem(const QString& problem) {
    showNothing({});
    problem_->setMessage(problem);
}

void DecodePage::showResult(DecodeResult decodeResult) {
    // Tokens have appeared one by one already, so only characters are played back.
    const bool playsBack =
        decodeResult.unit == TextUnit::Character && (!result_ || result_->prompt != decodeResult.prompt);
    // The slider follows new tokens, unless the user has moved it back to look at one.
    const bool keepsStep =
        result_ && !result_->isComplete && result_->prompt == decodeResult.prompt && step_->value() < step_->maximum();
    showBusy(!decodeResult.isComplete);
    problem_->setMessage({});
    method_->setText(qs(decodeResult.notice) + ' ' +
                     (decodeResult.reusedStates ? tr("Each character is one step on from the states before it.")
                      : decodeResult.unit == TextUnit::Token
                          ? tr("Each token is a pass over what came before it.")
                          : tr("Each character is a pass over what came before it.")));
    std::vector<std::string> names(decodeResult.variants.size());
    std::ranges::transform(decodeResult.variants, names.begin(), &VariantOutput::name);
    const size_t steps = decodeResult.candidates.size();
    styles_ = palette_.stylesFor(names);
    styles_.push_back(SeriesStyle::twin());
    result_ = std::move(decodeResult);
    step_->setVisible(steps > 0);
    step_->setRange(0, std::max(0, static_cast<int>(steps) - 1));
    const int endStep = result_->isComplete ? playbackEndStep(*result_, step_->maximum()) : step_->maximum();
    if (!keepsStep) step_->setValue(playsBack ? 0 : endStep);
    if (playsBack) playbackTimer_.start();
    writeAnswers();
    plotErrors();
}

void DecodePage::writeAnswers() {
    if (!result_) return;
    answers_->showAnswers(*result_, styles_);
    showStep();
}

void DecodePage::showStep() {
    if (!result_) return;
    stepLabel_->setText((result_->unit == TextUnit::Token ? tr("Token %1 of %2") : tr("Character %1 of %2"))
                            .arg(step_->value() + 1)
                            .arg(step_->maximum() + 1));
    answers_->setStep(step_->value());
    candidates_->showStep(*result_, styles_, step_->value());
}

void DecodePage::plotErrors() {
    const std::span<const VariantOutput> variants = result_ ? std::span(result_->variants) : std::span<VariantOutput>{};
    QStringList layers;
    for (size_t i = 0; !variants.empty() && i < variants[0].stateErrors.size(); ++i)
        layers << qs(variants[0].stateErrors[i].layer);
    const QString chosen = layer_->currentText();
    if (!layers.isEmpty()) {
        setItems(layer_, layers);
        layer_->setCurrentIndex(static_cast<int>(layers.contains(chosen) ? layers.indexOf(chosen) : layers.size() - 1));
    }
    layer_->setHidden(layers.isEmpty());
    errors_->setNote(!result_ || !result_->isComplete ? tr("It appears with the answers.")
                     : layers.isEmpty()               ? tr("The model has no recurrent or attention layer.")
                                                      : "");
    errors_->setSeries({styles_.begin(), styles_.begin() + std::ssize(variants)});
    plottedSteps_ = 0;
    for (size_t series = 0; !layers.isEmpty() && series < variants.size(); ++series) {
        int64_t step = 0;
        for (const double error : variants[series].stateErrors.at(layer_->currentIndex()).byStep)
            errors_->add(series, ++step, error);
        plottedSteps_ = std::max(plottedSteps_, step);
    }
    fitPlot();
}

void DecodePage::fitPlot() {
    errors_->setStepRange(0.5, static_cast<double>(std::max<int64_t>(plottedSteps_, 2)) + 0.5);
    errors_->redraw();
}

}  // namespace mantissa
