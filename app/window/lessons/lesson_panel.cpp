#include "app/window/lessons/lesson_panel.h"

#include <QEvent>
#include <QScrollBar>
#include <QStyle>
#include <QTimer>

#include "app/window/lessons/question_box.h"
#include "widgets/common/controls.h"
#include "widgets/common/font_scaling.h"
#include "widgets/common/qt_strings.h"

namespace mantissa {
namespace {

constexpr int kWidthInLines = 19;

QWidget* makeNote(const QString& text, const char* role, const char* objectName) {
    auto* frame = new QFrame;
    frame->setProperty("role", role);
    QLabel* label = makeParagraph(text, "");
    label->setObjectName(objectName);
    label->setTextInteractionFlags(Qt::TextSelectableByMouse);
    (new QVBoxLayout(frame))->addWidget(label);
    frame->layout()->setContentsMargins(12, 10, 12, 10);
    return frame;
}

void setPrimary(QPushButton* button, bool isPrimary) {
    button->setProperty("role", isPrimary ? "main" : "");
    button->style()->polish(button);
}

}  // namespace

LessonPanel::LessonPanel() {
    setWidgetNames(this, "lesson", tr("Lesson"));
    followFontSize(this, [this] { setFixedWidth(fontMetrics().height() * kWidthInLines); });
    progress_->setTextVisible(false);
    scrollArea_->setWidgetResizable(true);
    scrollArea_->setHorizontalScrollBarPolicy(Qt::ScrollBarAlwaysOff);
    auto* layout = new QVBoxLayout(this);
    layout->setContentsMargins(14, 8, 10, 12);
    layout->setSpacing(8);
    layout->addLayout(makeHeader());
    layout->addWidget(progress_);
    layout->addWidget(scrollArea_, 1);
    layout->addWidget(actionButton_);
    layout->addLayout(makeFooter());
    actionButton_->setObjectName("lessonAction");
    actionButton_->setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Fixed);
    connect(actionButton_, &QPushButton::clicked, this, [this] { Q_EMIT actionRequested(step_); });
    hide();
}

QLayout* LessonPanel::makeHeader() {
    QPushButton* close = makeLink(tr("Close"), "closeLesson");
    connect(close, &QPushButton::clicked, this, &LessonPanel::closeRequested);
    auto* row = new QHBoxLayout;
    row->addWidget(title_, 1);
    row->addWidget(close);
    return row;
}

QLayout* LessonPanel::makeFooter() {
    backButton_->setObjectName("lessonBack");
    nextButton_->setObjectName("lessonNext");
    stepLabel_->setObjectName("lessonPlace");
    backButton_->setShortcut(Qt::ALT | Qt::Key_Left);
    nextButton_->setShortcut(Qt::ALT | Qt::Key_Right);
    connect(backButton_, &QPushButton::clicked, this, [this] { turn(-1); });
    connect(nextButton_, &QPushButton::clicked, this, [this] { turn(1); });
    auto* row = new QHBoxLayout;
    row->addWidget(backButton_);
    row->addWidget(stepLabel_, 1, Qt::AlignCenter);
    row->addWidget(nextButton_);
    return row;
}

void LessonPanel::begin(Lesson lesson) {
    lesson_ = std::move(lesson);
    work_.steps.assign(lesson_.steps.size(), {});
    busyStep_.reset();
    hasUnsavedAnswers_ = false;
    title_->setText(qs(lesson_.title));
    progress_->setRange(0, static_cast<int>(lesson_.steps.size()));
    show();
    goToStep(0);
}

void LessonPanel::goToStep(size_t step) {
    step_ = step;
    error_.clear();
    showStep();
    Q_EMIT stepShown();
}

void LessonPanel::turn(int steps) {
    if (const size_t step = step_ + steps; step < lesson_.steps.size()) goToStep(step);
}

void LessonPanel::setBusy(size_t step) {
    // The action button is about to be disabled, and Qt would move its focus to Back.
    if (actionButton_->hasFocus()) nextButton_->setFocus();
    busyStep_ = step;
    error_.clear();
    work_.steps.at(step).outcome.reset();
    showStep();
}

void LessonPanel::finish(ActionOutcome outcome) {
    const std::optional<size_t> step = std::exchange(busyStep_, std::nullopt);
    if (!step) return;
    work_.steps.at(*step).outcome = std::move(outcome);
    step == step_ ? showStep() : refreshButtons();
}

void LessonPanel::fail(const QString& error) {
    busyStep_.reset();
    error_ = error;
    showStep();
}

void LessonPanel::showStep() {
    const LessonStep& step = lesson_.steps[step_];
    auto* content = new QWidget;
    auto* layout = new QVBoxLayout(content);
    layout->setContentsMargins(0, 4, 4, 0);
    layout->setSpacing(10);
    layout->addWidget(makeParagraph(qs(step.title), "title"));
    for (const std::string& paragraph : step.paragraphs) layout->addWidget(makeParagraph(qs(paragraph), ""));
    addQuestion(layout);
    addOutcome(layout);
    if (step_ + 1 == lesson_.steps.size()) addExportControls(layout);
    layout->addStretch();
    // Deleted later, because the button whose click is being handled may be inside the old widget.
    if (QWidget* old = scrollArea_->takeWidget()) old->deleteLater();
    scrollArea_->setWidget(content);
    content->setAutoFillBackground(false);
    refreshButtons();
}

void LessonPanel::addQuestion(QVBoxLayout* layout) {
    const LessonStep& step = lesson_.steps[step_];
    if (!step.question) return;
    auto* box = new QuestionBox(*step.question, work_.steps[step_].answer);
    layout->addWidget(box);
    if (work_.steps[step_].outcome) box->reveal();
    const bool isWritten = step.question->choices.empty();
    connect(box, &QuestionBox::answered, this,
            [this, box, isWritten, hasAction = step.action.has_value()](const std::string& answer) {
                work_.steps[step_].answer = answer;
                hasUnsavedAnswers_ |= isWritten;
                if (!hasAction && !isWritten) box->reveal();
                refreshButtons();
            });
    if (!step.action && !isWritten && !work_.steps[step_].answer.empty()) box->reveal();
}

void LessonPanel::addOutcome(QVBoxLayout* layout) {
    QWidget* note = nullptr;
    if (!error_.isEmpty()) {
        note = makeNote(error_, "problem", "lessonProblem");
    } else if (const std::optional<ActionOutcome>& outcome = work_.steps[step_].outcome) {
        const StepConclusion result = checkClaims(lesson_.steps[step_], outcome->measurements);
        if (!result.text.empty()) note = makeNote(qs(result.text), "result", "lessonResult");
        if (!result.failures.empty())
            note = makeNote(tr("This time it came out differently, as it may once the project is changed. ") +
                                qs(joined(result.failures, " ")),
                            "problem", "lessonSurprise");
    }
    if (note == nullptr) return;
    layout->addWidget(note);
    constexpr int kLayoutDelayMilliseconds = 50;
    QTimer::singleShot(kLayoutDelayMilliseconds, note, [this, note] { scrollArea_->ensureWidgetVisible(note, 0, 0); });
}

void LessonPanel::addExportControls(QVBoxLayout* layout) {
    layout->addSpacing(6);
    layout->addWidget(
        makeParagraph(tr("The project is yours to change. You can export the lesson as one web page, with your answers "
                         "and its plots.")));
    auto* learner = new QLineEdit(qs(work_.learner));
    setWidgetNames(learner, "learner", tr("Your name"));
    learner->setPlaceholderText(tr("Your name, if you hand it in"));
    connect(learner, &QLineEdit::textChanged, this,
            [this](const QString& text) { work_.learner = text.toStdString(); });
    auto* exportButton = new QPushButton(tr("Export…"));
    exportButton->setObjectName("exportLesson");
    QPushButton* restart = makeLink(tr("Start Over"), "restartLesson");
    connect(exportButton, &QPushButton::clicked, this, &LessonPanel::exportRequested);
    connect(restart, &QPushButton::clicked, this, &LessonPanel::restartRequested);
    auto* row = new QHBoxLayout;
    row->addWidget(exportButton);
    row->addStretch();
    row->addWidget(restart);
    layout->addWidget(learner);
    layout->addLayout(row);
}

void LessonPanel::refreshButtons() {
    const LessonStep& step = lesson_.steps[step_];
    const auto& [answer, outcome] = work_.steps[step_];
    const bool needsPrediction = step.question && !step.question->choices.empty() && answer.empty() && !outcome;
    actionButton_->setVisible(step.action.has_value());
    actionButton_->setEnabled(!busyStep_ && !needsPrediction);
    actionButton_->setText(busyStep_         ? tr("Working…")
                           : needsPrediction ? tr("Predict First")
                                             : qs(step.button).replace('&', "&&"));
    setPrimary(actionButton_, !outcome);
    setPrimary(nextButton_, outcome || !step.action);
    backButton_->setEnabled(step_ > 0);
    nextButton_->setEnabled(step_ + 1 < lesson_.steps.size());
    stepLabel_->setText(tr("Step %1 of %2").arg(step_ + 1).arg(lesson_.steps.size()));
    progress_->setValue(static_cast<int>(step_) + 1);
}

}  // namespace mantissa
