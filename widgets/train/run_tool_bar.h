#pragma once

#include <QCheckBox>
#include <QComboBox>
#include <QHBoxLayout>
#include <QToolBar>

#include "engine/ops/backend.h"
#include "engine/project/training_config.h"
#include "widgets/train/series_style.h"

namespace mantissa {

enum class RunState { Idle, Running, Paused, Stopping };

/// The tool bar with Run, Pause, Step and Stop, a check box for each variant, and the choice of back end.
class RunToolBar : public QToolBar {
    Q_OBJECT

public:
    explicit RunToolBar(const std::vector<BackendStatus>& backends);

    QAction* const run;
    QAction* const pause;
    QAction* const step;
    QAction* const stop;
    /// These two are only in the Run menu, and hold for new runs. A large model may have no room for them.
    QAction* const twin;
    QAction* const backups;

    void setState(RunState state);
    /// Existing variants keep their ticks, and new ones are ticked. With `resetTicks`, or if that leaves none ticked,
    /// only the first is ticked.
    void setVariants(const std::vector<Variant>& variants, bool resetTicks);

    /// Shows each variant's marker beside its tick.
    void showMarkers(const VariantPalette& palette);
    void tickOnly(const std::vector<std::string>& names);
    std::vector<size_t> tickedVariants() const;
    std::string backend() const { return backends_->currentData().toString().toStdString(); }

Q_SIGNALS:
    void backendChanged();
    /// The user has ticked or unticked a variant, or tickOnly() has been called.
    void ticksChanged();

private:
    QAction* addCommand(const char* name, const QIcon& buttonIcon, const QString& text, const QKeySequence& shortcut);

    QWidget* variants_ = new QWidget;
    std::vector<std::string> names_;
    std::vector<QCheckBox*> boxes_;
    QComboBox* backends_ = new QComboBox;
};

}  // namespace mantissa
