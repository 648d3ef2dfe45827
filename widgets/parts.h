#pragma once

// The small pieces that pages are made of. A role is a selector in style.qss.

#include <QComboBox>
#include <QFrame>
#include <QLabel>
#include <QPushButton>
#include <QTableView>
#include <QVBoxLayout>
#include <functional>

#include "engine/diagnostics/value_range.h"

namespace mantissa {

inline QString qs(const std::string& utf8) {
    return QString::fromStdString(utf8);
}

/// Never rich text, since it may show what a user wrote.
QLabel* makeLabel(const QString& words, const char* role = "");
/// One line, which ends in an ellipsis where it has too little room.
QLabel* makeElidedLabel(const QString& words, const char* role);
QLabel* makeParagraph(const QString& words, const char* role = "faint");
/// The same for a tool tip, which has no plain mode.
QString plainToolTip(const QString& words);
/// A button that looks like a link.
QPushButton* makeLink(const QString& words, const char* objectName = "");

/// For tests, and for screen readers.
void name(QWidget* widget, const char* objectName, const QString& accessibleName);

QTableView* makeTable(QAbstractItemModel* model, const char* name, const QString& accessibleName);
void setUpTable(QTableView* table, QAbstractItemModel* model, const char* name, const QString& accessibleName);
/// Fits each column to what it holds, and lets the last fill the rest.
void fitColumns(QTableView* table);
QVBoxLayout* makePageLayout(QWidget* page);

/// Leaves the box alone if it has these already, so that an open list stays open.
void setItems(QComboBox* box, const QStringList& items);

/// Calls `fit` now, and whenever the size of type changes, as it does for a presentation. Those of one
/// widget are called in the order given.
void followType(QWidget* widget, std::function<void()> fit);
void fixWidthInLines(QWidget* widget, double lines);

/// So that scrolling a column of editors changes none of them.
void ignoreWheelUnlessFocused(QWidget* editor);

/// For a button whose second click would undo the first, or act on what has taken its subject's place.
void takeDoubleClickAsOne(QAbstractButton* button);

/// The keys for Undo and Redo then go to the document, and not to the editor's own text.
void leaveUndoToDocument(QWidget* editor);

/// Qt adopts the user's locale. Beside English messages, its "2,700" and "5.058" could each mean either.
void writeNumbersInEnglish();
/// As parseNumber(), with a decimal comma too. Throws InputError.
double readNumber(const QString& typed);
/// Exact, and short: a power of two with many digits is written as one.
QString describeNumber(double value);
/// To three digits, or how many values are not finite.
QString describeRange(const ValueRange& range);
QString superscript(int64_t number);

/// 1, 2 or 5 times a power of ten, near `wanted` and at least 1.
double wholeTickStep(double wanted);
/// For axes and legends.
QFont smallFont();

/// An engine message, which starts in lower case, as a sentence.
QString asSentence(const std::string& message);

class Card : public QFrame {
public:
    explicit Card(const QString& heading = {});

    /// Holds the heading, if there is one.
    QHBoxLayout* header() const { return header_; }
    QVBoxLayout* body() const { return body_; }

private:
    QVBoxLayout* body_ = new QVBoxLayout(this);
    QHBoxLayout* header_ = new QHBoxLayout;
};

/// Something that the user may take up or turn down. It takes no room while there is nothing on offer.
class OfferBar : public QFrame {
    Q_OBJECT

public:
    struct Answer {
        const char* name;
        QString words;
    };

    OfferBar(const Answer& yes, const Answer& no);

    void setOffer(const QString& offer);

Q_SIGNALS:
    void accepted();
    void declined();

private:
    QLabel* label_ = makeParagraph({}, "");
};

/// A problem in words, shown in place. It takes no room while it has nothing to say.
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
