#pragma once

#include <QProgressBar>
#include <QPushButton>

#include "widgets/common/labels.h"

namespace mantissa {

/// A button that starts slow work and then cancels it, with the work's progress in a bar and in words.
class JobBar : public QWidget {
    Q_OBJECT

public:
    JobBar(const char* buttonName, const QString& startWords);

    bool isBusy() const { return busy_; }
    /// Without a share, the bar only shows that something is going on.
    void showProgress(const QString& words, std::optional<double> share = {});
    void showIdle(const QString& words = {}, bool isFault = false);

Q_SIGNALS:
    void startRequested();
    void cancelRequested();

private:
    void setWords(const QString& words, bool isFault);

    QString startWords_;
    bool busy_ = false;
    QPushButton* button_ = new QPushButton;
    QProgressBar* bar_ = new QProgressBar;
    QLabel* words_ = makeParagraph({});
    QLabel* fault_ = makeParagraph({}, "wrong");
};

}  // namespace mantissa
