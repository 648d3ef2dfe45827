#include "widgets/compare/job_bar.h"

#include <QHBoxLayout>

#include "widgets/common/event_filters.h"

namespace mantissa {

JobBar::JobBar(const char* buttonName, const QString& startWords) : startWords_(startWords) {
    button_->setObjectName(buttonName);
    button_->setProperty("role", "main");
    ignoreSecondClick(button_);
    words_->setObjectName(button_->objectName() + "Status");
    fault_->setObjectName(button_->objectName() + "Fault");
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
    layout->addWidget(words_);
    layout->addWidget(fault_);
    connect(button_, &QPushButton::clicked, this,
            [this] { busy_ ? Q_EMIT cancelRequested() : Q_EMIT startRequested(); });
    showIdle();
}

void JobBar::setWords(const QString& words, bool isFault) {
    button_->setText(busy_ ? tr("Cancel") : startWords_);
    bar_->setVisible(busy_);
    words_->setText(isFault ? "" : words);
    fault_->setText(isFault ? words : "");
    for (QLabel* label : {words_, fault_}) label->setHidden(label->text().isEmpty());
}

void JobBar::showProgress(const QString& words, std::optional<double> share) {
    constexpr int kSteps = 1000;
    busy_ = true;
    bar_->setMaximum(share ? kSteps : 0);
    bar_->setValue(static_cast<int>(kSteps * std::clamp(share.value_or(0), 0.0, 1.0)));
    setWords(words, false);
}

void JobBar::showIdle(const QString& words, bool isFault) {
    busy_ = false;
    setWords(words, isFault);
}

}  // namespace mantissa
