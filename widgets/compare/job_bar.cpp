#include "widgets/compare/job_bar.h"

#include <QHBoxLayout>

#include "widgets/common/event_filters.h"

namespace mantissa {

JobBar::JobBar(const char* buttonName, const QString& startText) : startText_(startText) {
    button_->setObjectName(buttonName);
    button_->setProperty("role", "main");
    ignoreSecondClick(button_);
    statusLabel_->setObjectName(button_->objectName() + "Status");
    errorLabel_->setObjectName(button_->objectName() + "Fault");
    bar_->setTextVisible(false);
    bar_->setAccessibleName(tr("Progress"));
    auto* row = new QHBoxLayout;
    row->setSpacing(10);
    row->addWidget(button_);
    row->addWidget(bar_, 1);
    row->addStretch();
    auto* layout = new QVBoxLayout(this);
    layout->setContentsMargins(0, 4, 0, 0);
    layout->addLayout(row);
    layout->addWidget(statusLabel_);
    layout->addWidget(errorLabel_);
    connect(button_, &QPushButton::clicked, this,
            [this] { busy_ ? Q_EMIT cancelRequested() : Q_EMIT startRequested(); });
    showIdle();
}

void JobBar::setMessage(const QString& message, bool isError) {
    button_->setText(busy_ ? tr("Cancel") : startText_);
    bar_->setVisible(busy_);
    statusLabel_->setText(isError ? "" : message);
    errorLabel_->setText(isError ? message : "");
    for (QLabel* label : {statusLabel_, errorLabel_}) label->setHidden(label->text().isEmpty());
}

void JobBar::showProgress(const QString& message, std::optional<double> fraction) {
    constexpr int kSteps = 1000;
    busy_ = true;
    bar_->setMaximum(fraction ? kSteps : 0);
    bar_->setValue(static_cast<int>(kSteps * std::clamp(fraction.value_or(0), 0.0, 1.0)));
    setMessage(message, false);
}

void JobBar::showIdle(const QString& message, bool isError) {
    busy_ = false;
    setMessage(message, isError);
}

}  // namespace mantissa
