#pragma once

#include <QFrame>
#include <QLineEdit>
#include <QListView>
#include <QPointer>
#include <QPushButton>
#include <QStringListModel>

#include "widgets/common/labels.h"
#include "widgets/editor_state.h"

namespace mantissa {

/// A search box that drops over any page. It finds the model's layers by name, pattern or class, and either goes to one
/// or sets the policy of them all.
class LayerFinder : public QFrame {
    Q_OBJECT

public:
    LayerFinder(EditorState& editor, QWidget* window);

    void open();

Q_SIGNALS:
    /// The layer has been selected in the editor.
    void layerFound(const std::string& layer);

protected:
    bool eventFilter(QObject* watched, QEvent* event) override;

private:
    void search();
    void goTo(const QModelIndex& match);
    void choosePolicy();
    void dismiss();

    EditorState& editor_;
    std::vector<std::string> matches_;
    std::vector<std::string> policyTakers_;  // The matches but for inputs.
    QPointer<QWidget> previousFocus_;

    QLineEdit* text_ = new QLineEdit;
    QStringListModel* rows_ = new QStringListModel(this);
    QListView* list_ = new QListView;
    QLabel* count_ = makeLabel({}, "faint");
    QPushButton* setPolicy_ = new QPushButton;
};

}  // namespace mantissa
