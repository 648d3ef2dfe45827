#pragma once

#include <QPointer>
#include <QWidget>

namespace mantissa {

/// Covers a page, and shows one of its cards there alone. The card goes back to its place when the stage is deleted.
class Stage : public QWidget {
    Q_OBJECT

public:
    /// A stage that is `closable` has a button that deletes it, as Esc does.
    Stage(QWidget* card, bool closable);
    ~Stage() override;

    /// Puts the card on a closable stage, or takes it off.
    static void toggle(QWidget* card);

protected:
    bool eventFilter(QObject* watched, QEvent* event) override;
    void keyPressEvent(QKeyEvent* event) override;

private:
    QPointer<QWidget> card_;
    QPointer<QWidget> placeholder_ = new QWidget;
    bool isClosable_;
};

}  // namespace mantissa
