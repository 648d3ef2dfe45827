#pragma once

#include <QPushButton>

#include "engine/project/project.h"
#include "widgets/start/run_list.h"

namespace mantissa {

/// The contents of the Start page's card for an example or a lesson.
struct StartCard {
    QString title, summary;
    std::optional<Policy> policy{};
};

/// The Start page: examples, lessons, recent files and the stored runs.
class StartPage : public QWidget {
    Q_OBJECT

public:
    StartPage(const std::vector<StartCard>& examples, const std::vector<StartCard>& lessons);

    void setRecentFiles(const QStringList& paths);
    RunList& runs() { return *runs_; }

Q_SIGNALS:
    void exampleChosen(size_t index);
    void lessonChosen(size_t index);
    void fileChosen(const QString& path);
    void browseRequested();
    void newRequested();
    void dataChosen(const mantissa::DataSpec& source);

private:
    QLayout* makeHero();
    QWidget* makeCards(const std::vector<StartCard>& entries, const QString& namePrefix,
                       void (StartPage::*chosen)(size_t));

    QHBoxLayout* recent_ = new QHBoxLayout;
    RunList* runs_ = new RunList;
};

}  // namespace mantissa
