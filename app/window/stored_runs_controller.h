#pragma once

#include <QTimer>

#include "app/window/run_exporter.h"
#include "app/window/stored_runs.h"

namespace mantissa {

class CompareController;
class OfferBar;
class Pages;
class ProjectFiles;
class TrainingController;

/// What the user can do with stored runs: list, show, resume, fork, rename, export and delete them, and open another
/// store. It also offers to resume the latest interrupted run.
class StoredRunsController : public QObject {
    Q_OBJECT

public:
    /// `window` is the parent of the dialogs.
    StoredRunsController(StoredRuns& store, ProjectFiles& files, TrainingController& training,
                         CompareController& compare, Pages& pages, OfferBar& resumeOffer, QWidget* window);

    /// Follows a watched job's log, or switches to another store unless a run or a sweep is writing to the current one.
    void open(const Path& path);
    void browseForStore();
    /// The ticked runs while the Compare page is visible, and otherwise the Train page's runs.
    std::vector<int64_t> runsToExport() const;
    void exportShownRuns();

Q_SIGNALS:
    void exported(const QString& path);
    void failed(const QString& message);
    /// Any error message on show is out of date.
    void errorCleared();

private:
    void connectStore();
    void connectRunList();
    void connectResumeOffer();
    void connectExports();
    void onStoreOpened();
    void updateResumeOffer(const std::vector<RunLog>& runs);
    void fork(const RunLog& run);
    void confirmAndDelete(const std::vector<int64_t>& ids, bool onlyCheckpoints);

    StoredRuns& store_;
    ProjectFiles& files_;
    TrainingController& training_;
    CompareController& compare_;
    Pages& pages_;
    OfferBar& resumeOffer_;
    QWidget* window_;

    int64_t offeredRun_ = 0;
    QString offeredInterruption_;  // Saved in the settings if the offer is declined, so that it is not made again.
    QTimer pollTimer_;
    RunExporter exporter_{window_};
};

}  // namespace mantissa
