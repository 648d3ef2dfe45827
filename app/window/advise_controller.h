#pragma once

#include "app/jobs/backends.h"
#include "app/window/background_job.h"
#include "widgets/advise/advise_page.h"

namespace mantissa {

/// Runs the Advise page's search for a precision policy in the background.
class AdviseController : public QObject {
    Q_OBJECT

public:
    AdviseController(EditorState& editor, AdvisePage& page, std::function<BackendChoice()> backend);

    bool isBusy() const { return job_.isBusy(); }

private:
    void start();

    EditorState& editor_;
    AdvisePage& page_;
    std::function<BackendChoice()> backend_;
    BackgroundJob job_;
};

}  // namespace mantissa
