#pragma once

#include <QCheckBox>
#include <QComboBox>
#include <QHBoxLayout>
#include <QToolBar>

#include "engine/ops/backend.h"
#include "engine/project/training_config.h"

namespace mantissa {

enum class RunState { Idle, Running, Paused, Stopping };

/// Run, Pause, Step and Stop, and the choice of what to run and where.
class RunToolBar : public QToolBar {
    Q_OBJECT

public:
    explicit RunToolBar(const std::vector<BackendStatus>& backends);

    QAction* const run;
    QAction* const pause;
    QAction* const step;
    QAction* const stop;

    void setState(RunState state);
    /// Those that stay keep their ticks, and new ones get one. If none has one, or `afresh`, only the first is ticked.
    void setVariants(const std::vector<Variant>& variants, bool afresh);

    void tickOnly(const std::vector<std::string>& names);
    std::vector<size_t> tickedVariants() const;
    std::string backend() const { return backends_->currentData().toString().toStdString(); }

Q_SIGNALS:
    void backendChanged();

private:
    QAction* addCommand(const char* name, const QIcon& picture, const QString& words, const QKeySequence& keys);

    QWidget* variants_ = new QWidget;
    std::vector<std::string> names_;
    std::vector<QCheckBox*> boxes_;
    QComboBox* backends_ = new QComboBox;
};

}  // namespace mantissa
