#pragma once

#include <QComboBox>
#include <QLineEdit>
#include <QPushButton>

#include "engine/project/training_config.h"
#include "engine/training/run_control.h"

namespace mantissa {

/// Changes the policies or the learning rate of a paused run. The project stays as it is.
class RunChangeBar : public QFrame {
    Q_OBJECT

public:
    RunChangeBar();

    /// Call this when a run starts.
    void setRun(const Graph& graph, const std::vector<Variant>& variants);
    /// Stops offering a variant whose run has ended.
    void disableVariant(size_t index);
    /// Shows policies that were changed elsewhere, such as by a fix. It does not emit changeRequested().
    void setPolicies(size_t index, const Policies& policies);
    void setLearningRate(double rate);
    /// Emits changeRequested() if a new learning rate has been typed.
    void requestLearningRate();

Q_SIGNALS:
    void changeRequested(const mantissa::RunChange& change);
    void failed(const QString& message);

private:
    size_t variant() const { return std::max(0, variants_->currentIndex()); }
    /// The selected layer's name, or an empty string for the whole model.
    std::string layer() const { return layers_->currentData().toString().toStdString(); }
    void choosePolicy();
    void requestPolicies(const Policies& policies);
    void refresh();

    Graph graph_;
    std::vector<Policies> policies_{Policies{}};  // One for each variant.
    QComboBox* variants_ = new QComboBox;
    QComboBox* layers_ = new QComboBox;
    QPushButton* policy_ = new QPushButton;
    QComboBox* update_ = new QComboBox;
    QLineEdit* rate_ = new QLineEdit;
};

}  // namespace mantissa
