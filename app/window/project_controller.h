#pragma once

#include <QMimeData>

#include "app/window/document.h"
#include "engine/runs/run_log.h"
#include "widgets/common/message_bars.h"

namespace mantissa {

class AnalysisController;
class EditorState;
class Pages;
class ProjectFiles;

/// The paths in a drag that the window accepts: one local file or folder, or any number of images. Otherwise empty.
std::vector<Path> droppablePaths(const QMimeData& dragged);

/// Commands on the open project that span pages: starting a new one, taking dropped files, and keeping a variant that a
/// fix or the advisor found. It also shows why an edit was refused.
class ProjectController : public QObject {
    Q_OBJECT

public:
    ProjectController(Document& document, EditorState& editor, ProjectFiles& files, AnalysisController& analysis,
                      Pages& pages, ProblemBar& problemBar);

    /// Starts an empty project or, given a data source, a project with a model proposed for that data.
    void newProject(const DataSpec& source = {});
    /// `paths` come from droppablePaths().
    void openDropped(const std::vector<Path>& paths);
    /// Shows `reason` until the project next changes, or withdrawRefusal() is called.
    void showRefusal(const QString& reason);
    void withdrawRefusal();
    void keepFixedVariant(const RunLog& run);
    /// Adds the variant to the project, and ticks it alone. Returns false if that was refused.
    bool keepVariant(Variant variant);

Q_SIGNALS:
    void runsDropped(const mantissa::Path& path);
    void variantKept(const std::string& name);

private:
    Document& document_;
    EditorState& editor_;
    ProjectFiles& files_;
    AnalysisController& analysis_;
    Pages& pages_;
    ProblemBar& problemBar_;
    QString lastRefusal_;
};

}  // namespace mantissa
