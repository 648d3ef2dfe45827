#include "widgets/train/run_change_bar.h"

#include <QStandardItemModel>
#include <cmath>

#include "engine/model/catalogue.h"
#include "widgets/common/labels.h"
#include "widgets/common/number_text.h"
#include "widgets/common/qt_strings.h"
#include "widgets/model/policy_menu.h"
#include "widgets/settings/precision_panel.h"

namespace mantissa {

RunChangeBar::RunChangeBar() {
    setProperty("role", "notice");
    auto* row = new QHBoxLayout(this);
    row->setContentsMargins(12, 5, 8, 5);
    row->addWidget(makeLabel(tr("Change from here"), "heading"));
    const auto add = [&](QWidget* editor, const char* name, const QString& purpose, int stretch) {
        editor->setObjectName(name);
        editor->setAccessibleName(purpose);
        editor->setToolTip(purpose);
        editor->setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Fixed);
        editor->setMinimumWidth(60);
        row->addWidget(editor, stretch);
    };
    add(variants_, "changedVariant", tr("The variant to change"), 3);
    add(layers_, "changedLayer", tr("The layer to change"), 3);
    add(policy_, "changedPolicy", tr("Its policy from here on"), 5);
    add(update_, "changedUpdate", tr("How narrow variables take updates from here on"), 4);
    row->addSpacing(20);
    row->addWidget(makeLabel(tr("Every variant's learning rate"), "heading"));
    add(rate_, "changedRate", tr("A constant rate from here on, for every variant and the twin"), 2);
    update_->addItems(updateModeTitles());

    for (const QComboBox* box : {variants_, layers_}) connect(box, &QComboBox::activated, this, &RunChangeBar::refresh);
    connect(policy_, &QPushButton::clicked, this, &RunChangeBar::choosePolicy);
    connect(update_, &QComboBox::activated, this, [this](int mode) {
        Policies policies = policies_[variant()];
        policies.update = static_cast<UpdateMode>(mode);
        requestPolicies(policies);
    });
    connect(rate_, &QLineEdit::editingFinished, this, &RunChangeBar::requestLearningRate);
    hide();
}

void RunChangeBar::setRun(const Graph& graph, const std::vector<Variant>& variants) {
    graph_ = graph;
    policies_.clear();
    variants_->clear();
    for (const Variant& each : variants) {
        policies_.push_back(each.policies);
        variants_->addItem(qs(each.name));
    }
    variants_->setVisible(variants.size() > 1);
    layers_->clear();
    layers_->addItem(tr("Whole model"), "");
    for (const Layer& each : graph.layers) {
        if (each.className != kInputClass) layers_->addItem(qs(each.name), qs(each.name));
    }
    rate_->setText({});  // clear() would count as typing.
    refresh();
}

void RunChangeBar::disableVariant(size_t index) {
    const auto* items = qobject_cast<QStandardItemModel*>(variants_->model());
    if (QStandardItem* ended = items->item(static_cast<int>(index))) ended->setEnabled(false);
    for (int i = 0; i < variants_->count() && variant() == index; ++i) {
        if (items->item(i)->isEnabled()) variants_->setCurrentIndex(i);
    }
    refresh();
}

void RunChangeBar::setPolicies(size_t index, const Policies& policies) {
    if (index < policies_.size()) policies_[index] = policies;
    refresh();
}

void RunChangeBar::setLearningRate(double rate) {
    if (!rate_->isModified()) rate_->setText(QString::number(rate, 'g', 6));
}

void RunChangeBar::refresh() {
    policy_->setText(qs(policies_[variant()].of(layer()).name()) + "  ▾");
    update_->setCurrentIndex(static_cast<int>(policies_[variant()].update));
}

void RunChangeBar::choosePolicy() {
    const Policies current = policies_[variant()];
    const auto choose = [this, current, name = layer()](std::optional<Policy> policy) {
        Policies policies = current;
        policies.set(name, policy);
        requestPolicies(policies);
    };
    showPolicyMenu(
        this, policy_->mapToGlobal(policy_->rect().bottomLeft()),
        {current.of(layer()), layer().empty() || current.overrides.contains(layer()), !layer().empty(), choose});
}

void RunChangeBar::requestPolicies(const Policies& policies) {
    const LoweredModel model = mantissa::lower(graph_, policies);
    Q_EMIT failed(model.dtypeMismatches.empty() ? "" : asSentence(model.dtypeMismatches.front().describe()));
    if (model.dtypeMismatches.empty()) {
        policies_[variant()] = policies;
        Q_EMIT changeRequested({{{variant(), policies}}});
    }
    refresh();
}

void RunChangeBar::requestLearningRate() {
    if (!rate_->isModified()) return;
    rate_->setModified(false);
    try {
        const double rate = readNumber(rate_->text());
        if (!std::isfinite(rate) || rate < 0) refuse("it must be a number of at least 0.");
        Q_EMIT failed({});
        Q_EMIT changeRequested({.learningRate = rate});
    } catch (const InputError& error) {
        Q_EMIT failed(tr("The learning rate was not changed: %1").arg(error.what()));
    }
}

}  // namespace mantissa
