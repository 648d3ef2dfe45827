#include "app/window/lessons/question_box.h"

#include <QPlainTextEdit>
#include <QPushButton>
#include <QRadioButton>

namespace mantissa {
namespace {

/// A radio button whose words wrap.
class Choice final : public QRadioButton {
public:
    explicit Choice(const QString& words) {
        setAccessibleName(words);
        auto* layout = new QHBoxLayout(this);
        layout->setContentsMargins(24, 2, 0, 2);
        QLabel* label = makeParagraph(words, "");
        label->setAttribute(Qt::WA_TransparentForMouseEvents);
        layout->addWidget(label);
        setSizePolicy(QSizePolicy::Preferred, QSizePolicy::Preferred);
    }

    QSize sizeHint() const override { return layout()->sizeHint(); }
    QSize minimumSizeHint() const override { return layout()->minimumSize(); }

protected:
    bool hitButton(const QPoint& point) const override { return rect().contains(point); }
};

}  // namespace

QuestionBox::QuestionBox(const Question& question, const std::string& given) : question_(question), given_(given) {
    setProperty("role", "notice");
    layout_->setContentsMargins(12, 10, 12, 10);
    layout_->setSpacing(4);
    layout_->addWidget(makeParagraph(qs(question.words), "heading"));
    for (const std::string& choice : question.choices) addChoice(choice);
    if (question.choices.empty()) addRoomToWrite();
    answer_->setObjectName("lessonAnswer");
    answer_->hide();
    layout_->addWidget(answer_);
}

void QuestionBox::addChoice(const std::string& choice) {
    auto* button = new Choice(qs(choice));
    button->setObjectName("choice:" + qs(choice));
    button->setChecked(choice == given_);
    layout_->addWidget(button);
    connect(button, &QRadioButton::clicked, this, [this, choice] { Q_EMIT answered(given_ = choice); });
}

void QuestionBox::addRoomToWrite() {
    auto* room = new QPlainTextEdit(qs(given_));
    name(room, "writtenAnswer", qs(question_.words));
    room->setPlaceholderText(tr("Your answer"));
    room->setTabChangesFocus(true);
    room->setFixedHeight(fontMetrics().lineSpacing() * 6);
    layout_->addWidget(room);
    connect(room, &QPlainTextEdit::textChanged, this,
            [this, room] { Q_EMIT answered(room->toPlainText().toStdString()); });
    if (question_.answer.empty()) return;
    auto* link = makeLink(tr("Show an Answer"), "showAnswer");
    layout_->addWidget(link, 0, Qt::AlignLeft);
    connect(link, &QPushButton::clicked, this, &QuestionBox::reveal);
}

void QuestionBox::reveal() {
    for (QPushButton* link : findChildren<QPushButton*>()) link->hide();
    for (QRadioButton* button : findChildren<QRadioButton*>()) button->setEnabled(button->isChecked());
    if (question_.answer.empty()) return;
    answer_->setText(question_.choices.empty()    ? tr("One answer: %1").arg(qs(question_.answer))
                     : given_ == question_.answer ? tr("✓ As you predicted.")
                                                  : tr("The answer: %1").arg(qs(question_.answer)));
    answer_->setProperty("role", question_.choices.empty() ? "faint" : "heading");
    answer_->show();
}

}  // namespace mantissa
