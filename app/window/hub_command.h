#pragma once

#include <QMenu>

#include "app/window/background_job.h"
#include "app/window/project_files.h"

namespace mantissa {

class HubDialog;

/// The File menu's command that makes a project from a Hugging Face model, as `mantissa export-model` does, and opens
/// it.
class HubCommand : public QObject {
    Q_OBJECT

public:
    /// Adds the command to `menu`, which takes ownership of this object.
    HubCommand(QMenu* menu, ProjectFiles& files, QWidget* window);

private:
    void showDialog();
    void start();

    ProjectFiles& files_;
    QWidget* window_;
    HubDialog* dialog_ = nullptr;  // Kept, with what was typed, once it has been shown.
    BackgroundJob job_;
};

}  // namespace mantissa
