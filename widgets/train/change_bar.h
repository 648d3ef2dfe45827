#pragma once

#include <QComboBox>
#include <QLineEdit>
#include <QPushButton>

#include "engine/project/training_config.h"
#include "engine/training/run_control.h"

namespace mantissa {

/// Changes the policies or the learning rate of a paused run. The project stays as it is.
class ChangeBar : public QFrame {
    Q_OBJECT

public:
    ChangeBar();

    /// As the run starts.
    void setRun(const Graph& graph, const std::vector<Variant>& variants);
    /// It can no longer be changed.
    void noteEnded(size_t index);
    /// For a change that was not made here.
    void setPolicies(size_t index, const Policies& policies);
    void setLearningRate(double rate);
    /// Asks for the rate that has been typed, if one has.
    void requestRate();

Q_SIGNALS:
    void changeRequested(const mantissa::RunChange& change);
    void failed(const QString& message);

private:
    size_t variant() const { return std::max(0, variants_->currentIndex()); }
    /// Empty for the whole model.
    std::string layer() const { return layers_->currentData().toString().toStdString(); }
    void choosePolicy();
    void request(const Policies& policies);
    void refresh();

    Graph graph_;
    std::vector<Policies> policies_{Policies{}};  // By variant.
    QComboBox* variants_ = new QComboBox;
    QComboBox* layers_ = new QComboBox;
    QPushButton* policy_ = new QPushButton;
    QComboBox* update_ = new QComboBox;
    QLineEdit* rate_ = new QLineEdit;
};

}  // namespace mantissa
