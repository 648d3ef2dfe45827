#include "app/window/hub_command.h"

#include "app/jobs/hub_export.h"
#include "app/window/qt_paths.h"
#include "app/window/result_message.h"
#include "widgets/common/qt_strings.h"
#include "widgets/start/hub_dialog.h"

namespace mantissa {

HubCommand::HubCommand(QMenu* menu, ProjectFiles& files, QWidget* window)
    : QObject(menu), files_(files), window_(window) {
    menu->addAction(tr("New from a &Hugging Face Model…"), this, &HubCommand::showDialog)->setObjectName("newFromHub");
    connect(&job_, &BackgroundJob::failed, this,
            [this](const std::string& message) { dialog_->showIdle(asSentence(message)); });
}

void HubCommand::showDialog() {
    if (dialog_ == nullptr) {
        dialog_ = new HubDialog(window_);
        connect(dialog_, &HubDialog::exportRequested, this, &HubCommand::start);
        connect(dialog_, &QDialog::rejected, &job_, &BackgroundJob::cancel);
    }
    if (!job_.isBusy()) dialog_->showIdle();
    dialog_->show();  // Not modal: a download may take minutes.
    dialog_->activateWindow();
}

void HubCommand::start() {
    const HubExport request{dialog_->model().toStdString(), dialog_->textFile().toStdString(),
                            dialog_->projectFile().toStdString(), dialog_->windowLength()};
    dialog_->showProgress(0, tr("Starting Python…"));
    job_.start([this, request](const Cancelled& cancelled) {
        const auto showProgress = [&](double fraction, const std::string& stage) {
            job_.post(cancelled, [this, fraction, stage] { dialog_->showProgress(fraction, qs(stage) + "…"); });
        };
        QStringList notes;
        for (const std::string& note : exportHubModel(request, cancelled, showProgress)) notes << qs(note);
        return [this, path = Path(request.out), notes] {
            dialog_->accept();
            files_.open(path);
            if (!notes.isEmpty())
                showResultMessage(window_, dialog_->windowTitle(), tr("Wrote %1.").arg(toString(path.filename())),
                                  notes);
        };
    });
}

}  // namespace mantissa
