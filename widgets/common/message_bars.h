#pragma once

// Bars that show a message inside a page, where a dialog would interrupt the user.

#include <QFrame>

#include "widgets/common/labels.h"

namespace mantissa {

/// A question with a button to accept it and one to decline it. The bar is hidden while its text is empty.
class OfferBar : public QFrame {
    Q_OBJECT

public:
    struct Button {
        const char* objectName;
        QString text;
    };

    OfferBar(const Button& yes, const Button& no);

    void setOffer(const QString& offer);

Q_SIGNALS:
    void accepted();
    void declined();

private:
    QLabel* label_ = makeParagraph({}, "");
};

/// An error message. The bar is hidden while its message is empty.
class ProblemBar : public QFrame {
    Q_OBJECT

public:
    explicit ProblemBar(bool dismissible);

    void setMessage(const QString& message);
    QString message() const { return label_->text(); }

private:
    QLabel* label_ = makeParagraph({}, "");
};

}  // namespace mantissa
