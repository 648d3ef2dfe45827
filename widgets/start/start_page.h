#pragma once

#include <QPushButton>

#include "engine/files/project.h"
#include "widgets/parts.h"
#include "widgets/start/run_list.h"

namespace mantissa {

/// Examples, recent files and the runs in the store.
class StartPage : public QWidget {
    Q_OBJECT

public:
    explicit StartPage(const std::vector<Project>& examples);

    void setRecentFiles(const QStringList& paths);
    RunList& runs() { return *runs_; }

Q_SIGNALS:
    void exampleChosen(size_t index);
    void fileChosen(const QString& path);
    void browseRequested();
    void newRequested();
    void dataChosen(const mantissa::DataSpec& source);

private:
    QLayout* makeHero();
    QWidget* makeExample(const Project& project, size_t index);

    QHBoxLayout* recent_ = new QHBoxLayout;
    RunList* runs_ = new RunList;
};

}  // namespace mantissa
