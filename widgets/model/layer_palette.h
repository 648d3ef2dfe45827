#pragma once

#include <QLineEdit>
#include <QListWidget>

#include "widgets/common/card.h"
#include "widgets/common/labels.h"

namespace mantissa {

/// A searchable list of layer classes. The user adds a layer by dragging it or pressing Enter.
class LayerPalette : public Card {
    Q_OBJECT

public:
    LayerPalette();

    void startSearch();

Q_SIGNALS:
    /// `branches` is true if Shift was held, which adds the layer as a new branch.
    void chosen(const QString& className, bool branches);
    void dragged(const QString& className, QPoint onScreen);
    void dropped(QPoint onScreen);
    void dismissed();

protected:
    bool eventFilter(QObject* watched, QEvent* event) override;

private:
    void fillList();
    bool handleKeyPress(QKeyEvent* event);
    bool handleMouseEvent(const QMouseEvent* event);

    QLineEdit* search_ = new QLineEdit;
    QListWidget* list_ = new QListWidget;
    QLabel* help_ = makeParagraph({}, "help");
    QString pressed_;  // The class name on which the mouse button was pressed.
    QPoint pressedAt_;
    bool dragging_ = false;
};

}  // namespace mantissa
