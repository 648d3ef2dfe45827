#pragma once

#include <QDialog>
#include <QLineEdit>
#include <QProgressBar>
#include <QPushButton>
#include <QSpinBox>

#include "widgets/common/message_bars.h"

class QFormLayout;

namespace mantissa {

/// Asks for a Hugging Face model, a text and a project file, and shows the export's progress or its error. Cancel
/// closes it with rejected().
class HubDialog : public QDialog {
    Q_OBJECT

public:
    explicit HubDialog(QWidget* window);

    QString model() const;
    QString textFile() const;
    QString projectFile() const;
    int64_t windowLength() const { return windowLength_->value(); }

    void showProgress(double fraction, const QString& stage);
    /// Lets the user edit the fields again.
    void showIdle(const QString& problem = {});

Q_SIGNALS:
    void exportRequested();

private:
    void addPathRow(QFormLayout* form, const QString& label, QLineEdit* field, const QString& browseName,
                    const std::function<QString()>& browse);
    void suggestProjectFile();
    void enableExport();

    QWidget* fields_ = new QWidget;
    QLineEdit *model_ = new QLineEdit, *text_ = new QLineEdit, *project_ = new QLineEdit;
    QString suggestedProject_;
    QSpinBox* windowLength_ = new QSpinBox;
    ProblemBar* problem_ = new ProblemBar(false);
    QLabel* stage_ = makeParagraph({});
    QProgressBar* progress_ = new QProgressBar;
    QPushButton* export_ = new QPushButton(tr("Create"));
};

}  // namespace mantissa
