#pragma once

#include <QProgressBar>
#include <QPushButton>

#include "widgets/common/labels.h"

namespace mantissa {

/// A button that starts a background job and then cancels it, with a progress bar and a status message.
class JobBar : public QWidget {
    Q_OBJECT

public:
    JobBar(const char* buttonName, const QString& startText);

    bool isBusy() const { return busy_; }
    /// `fraction` is from 0 to 1. Without it, the bar is only a busy indicator.
    void showProgress(const QString& message, std::optional<double> fraction = {});
    void showIdle(const QString& message = {}, bool isError = false);

Q_SIGNALS:
    void startRequested();
    void cancelRequested();

private:
    void setMessage(const QString& message, bool isError);

    QString startText_;
    bool busy_ = false;
    QPushButton* button_ = new QPushButton;
    QProgressBar* bar_ = new QProgressBar;
    QLabel* statusLabel_ = makeParagraph({});
    QLabel* errorLabel_ = makeParagraph({}, "wrong");
};

}  // namespace mantissa
