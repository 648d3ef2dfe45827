#include "app/window/lessons/lesson_panel.h"

#include <QEvent>
#include <QScrollBar>
#include <QStyle>
#include <QTimer>

#include "app/window/lessons/question_box.h"

namespace mantissa {
namespace {

constexpr int kWidthInLines = 19;

QWidget* makeNote(const QString& words, const char* role, const char* objectName) {
    auto* frame = new QFrame;
    frame->setProperty("role", role);
    QLabel* label = makeParagraph(words, "");
    label->setObjectName(objectName);
    label->setTextInteractionFlags(Qt::TextSelectableByMouse);
    (new QVBoxLayout(frame))->addWidget(label);
    frame->layout()->setContentsMargins(12, 10, 12, 10);
    return frame;
}

void setMain(QPushButton* button, bool isMain) {
    button->setProperty("role", isMain ? "main" : "");
    button->style()->polish(button);
}

}  // namespace

LessonPanel::LessonPanel() {
    name(this, "lesson", tr("Lesson"));
    followType(this, [this] { setFixedWidth(fontMetrics().height() * kWidthInLines); });
    progress_->setTextVisible(false);
    scroller_->setWidgetResizable(true);
    scroller_->setHorizontalScrollBarPolicy(Qt::ScrollBarAlwaysOff);
    auto* layout = new QVBoxLayout(this);
    layout->setContentsMargins(14, 8, 10, 12);
    layout->setSpacing(8);
    layout->addLayout(makeHeader());
    layout->addWidget(progress_);
    layout->addWidget(scroller_, 1);
    layout->addWidget(action_);
    layout->addLayout(makeFooter());
    action_->setObjectName("lessonAction");
    action_->setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Fixed);
    connect(action_, &QPushButton::clicked, this, [this] { Q_EMIT actionRequested(step_); });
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
    back_->setObjectName("lessonBack");
    next_->setObjectName("lessonNext");
    place_->setObjectName("lessonPlace");
    back_->setShortcut(Qt::ALT | Qt::Key_Left);
    next_->setShortcut(Qt::ALT | Qt::Key_Right);
    connect(back_, &QPushButton::clicked, this, [this] { turnTo(step_ - 1); });
    connect(next_, &QPushButton::clicked, this, [this] { turnTo(step_ + 1); });
    auto* row = new QHBoxLayout;
    row->addWidget(back_);
    row->addWidget(place_, 1, Qt::AlignCenter);
    row->addWidget(next_);
    return row;
}

void LessonPanel::begin(Lesson lesson) {
    lesson_ = std::move(lesson);
    work_.steps.assign(lesson_.steps.size(), {});
    busyStep_.reset();
    hasUnsavedWriting_ = false;
    title_->setText(qs(lesson_.title));
    progress_->setRange(0, static_cast<int>(lesson_.steps.size()));
    show();
    turnTo(0);
}

void LessonPanel::turnTo(size_t step) {
    step_ = step;
    failure_.clear();
    showStep();
    Q_EMIT watchRequested(lesson_.steps[step_].watched);
}

void LessonPanel::setBusy(size_t step) {
    // Otherwise the focus would fall on Back, as the button is disabled.
    if (action_->hasFocus()) next_->setFocus();
    busyStep_ = step;
    failure_.clear();
    work_.steps.at(step).outcome.reset();
    showStep();
}

void LessonPanel::finish(Outcome outcome) {
    const std::optional<size_t> step = std::exchange(busyStep_, std::nullopt);
    if (!step) return;
    work_.steps.at(*step).outcome = std::move(outcome);
    step == step_ ? showStep() : refreshButtons();
}

void LessonPanel::fail(const QString& why) {
    busyStep_.reset();
    failure_ = why;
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
    addAction(layout);
    if (step_ + 1 == lesson_.steps.size()) addEnding(layout);
    layout->addStretch();
    // What was clicked to get here may be part of it.
    if (QWidget* old = scroller_->takeWidget()) old->deleteLater();
    scroller_->setWidget(content);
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
            [this, box, isWritten, acts = step.action.has_value()](const std::string& answer) {
                work_.steps[step_].answer = answer;
                hasUnsavedWriting_ |= isWritten;
                if (!acts && !isWritten) box->reveal();
                refreshButtons();
            });
    if (!step.action && !isWritten && !work_.steps[step_].answer.empty()) box->reveal();
}

void LessonPanel::addAction(QVBoxLayout* layout) {
    QWidget* note = nullptr;
    if (!failure_.isEmpty()) {
        note = makeNote(failure_, "problem", "lessonProblem");
    } else if (const std::optional<Outcome>& outcome = work_.steps[step_].outcome) {
        const StepFinding result = resultOf(lesson_.steps[step_], outcome->figures);
        if (!result.words.empty()) note = makeNote(qs(result.words), "result", "lessonResult");
        if (!result.surprises.empty())
            note = makeNote(tr("This time it came out differently, as it may once the project is changed. ") +
                                qs(joined(result.surprises, " ")),
                            "problem", "lessonSurprise");
    }
    if (note == nullptr) return;
    layout->addWidget(note);
    constexpr int kOnceLaidOut = 50;
    QTimer::singleShot(kOnceLaidOut, note, [this, note] { scroller_->ensureWidgetVisible(note, 0, 0); });
}

void LessonPanel::addEnding(QVBoxLayout* layout) {
    layout->addSpacing(6);
    layout->addWidget(makeParagraph(
        tr("The project is yours to change. The lesson can leave as one web page, with your answers and its plots.")));
    auto* learner = new QLineEdit(qs(work_.learner));
    name(learner, "learner", tr("Your name"));
    learner->setPlaceholderText(tr("Your name, if you hand it in"));
    connect(learner, &QLineEdit::textChanged, this,
            [this](const QString& words) { work_.learner = words.toStdString(); });
    auto* exporting = new QPushButton(tr("Export…"));
    exporting->setObjectName("exportLesson");
    QPushButton* restart = makeLink(tr("Start Over"), "restartLesson");
    connect(exporting, &QPushButton::clicked, this, &LessonPanel::exportRequested);
    connect(restart, &QPushButton::clicked, this, &LessonPanel::restartRequested);
    auto* row = new QHBoxLayout;
    row->addWidget(exporting);
    row->addStretch();
    row->addWidget(restart);
    layout->addWidget(learner);
    layout->addLayout(row);
}

void LessonPanel::refreshButtons() {
    const LessonStep& step = lesson_.steps[step_];
    const auto& [answer, outcome] = work_.steps[step_];
    const bool awaitsPrediction = step.question && !step.question->choices.empty() && answer.empty();
    action_->setVisible(step.action.has_value());
    action_->setEnabled(!busyStep_ && !awaitsPrediction);
    action_->setText(busyStep_          ? tr("Working…")
                     : awaitsPrediction ? tr("Predict First")
                                        : qs(step.button).replace('&', "&&"));
    setMain(action_, !outcome);
    setMain(next_, outcome || !step.action);
    back_->setEnabled(step_ > 0);
    next_->setEnabled(step_ + 1 < lesson_.steps.size());
    place_->setText(tr("Step %1 of %2").arg(step_ + 1).arg(lesson_.steps.size()));
    progress_->setValue(static_cast<int>(step_) + 1);
}

}  // namespace mantissa
