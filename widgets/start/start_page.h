#pragma once

#include <QPushButton>

#include "engine/project/project.h"
#include "widgets/start/run_list.h"

namespace mantissa {

/// What the Start page says of an example or a lesson.
struct Offering {
    QString title, summary;
    std::optional<Policy> policy{};
};

/// Examples, lessons, recent files and the runs in the store.
class StartPage : public QWidget {
    Q_OBJECT

public:
    StartPage(const std::vector<Offering>& examples, const std::vector<Offering>& lessons);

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
    QWidget* makeCards(const std::vector<Offering>& offerings, const QString& kind, void (StartPage::*chosen)(size_t));

    QHBoxLayout* recent_ = new QHBoxLayout;
    RunList* runs_ = new RunList;
};

}  // namespace mantissa
