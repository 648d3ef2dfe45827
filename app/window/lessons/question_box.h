#pragma once

#include "app/lessons/lesson.h"
#include "widgets/parts.h"

namespace mantissa {

/// A step's question, with its choices or with room to write.
class QuestionBox : public QFrame {
    Q_OBJECT

public:
    QuestionBox(const Question& question, const std::string& given);

    /// Marks the answer. A prediction can then no longer be changed.
    void reveal();

Q_SIGNALS:
    void answered(const std::string& answer);

private:
    void addChoice(const std::string& choice);
    void addRoomToWrite();

    Question question_;
    std::string given_;
    QVBoxLayout* layout_ = new QVBoxLayout(this);
    QLabel* answer_ = makeParagraph({}, "heading");
};

}  // namespace mantissa
