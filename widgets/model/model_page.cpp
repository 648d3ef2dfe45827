#include "widgets/model/model_page.h"

#include <QGuiApplication>
#include <QHeaderView>
#include <QMenu>
#include <QStyledItemDelegate>

#include "widgets/model/policy_pill.h"

namespace mantissa {
namespace {

class PolicyDelegate final : public QStyledItemDelegate {
public:
    explicit PolicyDelegate(LayerTableModel* layers) : QStyledItemDelegate(layers), layers_(layers) {}

    void paint(QPainter* painter, const QStyleOptionViewItem& option, const QModelIndex& index) const override {
        QStyledItemDelegate::paint(painter, option, index);
        if (const auto cell = layers_->policyAt(index)) {
            paintPolicyPill(*painter, option.rect.adjusted(8, 0, 0, -1), option.font, cell->policy, cell->own);
        }
    }

    QSize sizeHint(const QStyleOptionViewItem& option, const QModelIndex& index) const override {
        QSize size = QStyledItemDelegate::sizeHint(option, index);
        size.rwidth() += index.column() < LayerTableModel::FirstVariant
                             ? 16
                             : option.fontMetrics.horizontalAdvance("mixed_bfloat16") + 28;
        return size;
    }

protected:
    void initStyleOption(QStyleOptionViewItem* option, const QModelIndex& index) const override {
        QStyledItemDelegate::initStyleOption(option, index);
        if (index.column() >= LayerTableModel::FirstVariant) option->text.clear();
    }

private:
    const LayerTableModel* layers_;
};

QString problemOf(const Project& project) {
    try {
        checkTrainable(project);
        return {};
    } catch (const InputError& error) {
        return asSentence(error.what());
    }
}

}  // namespace

ModelPage::ModelPage() {
    QVBoxLayout* layout = makePageLayout(this);
    auto* top = new QVBoxLayout;
    top->setSpacing(2);
    top->addWidget(title_);
    top->addWidget(description_);
    title_->setMinimumWidth(1);
    layout->addLayout(top);
    layout->addWidget(problem_);
    problem_->setObjectName("modelProblem");

    auto* card = new Card(tr("Layers"));
    QLabel* hint = makeLabel(tr("Click a policy to change it. A pale one is inherited from the whole model."), "faint");
    hint->setAlignment(Qt::AlignRight | Qt::AlignVCenter);
    hint->setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Preferred);
    card->header()->addWidget(hint, 1);
    card->body()->addWidget(table_, 1);
    auto* columns = new QHBoxLayout;
    columns->addWidget(card, 1);
    columns->addWidget(settings_);
    layout->addLayout(columns, 1);

    table_->setItemDelegate(new PolicyDelegate(layers_));
    table_->setContextMenuPolicy(Qt::CustomContextMenu);
    connect(table_, &QTableView::clicked, this, [this](const QModelIndex& index) {
        if (QGuiApplication::keyboardModifiers() == Qt::NoModifier) offerPolicies(index);
    });
    connect(table_, &QTableView::activated, this, &ModelPage::offerPolicies);
    connect(table_, &QTableView::customContextMenuRequested, this, [this] { offerPolicies(table_->currentIndex()); });
    connect(table_->selectionModel(), &QItemSelectionModel::currentChanged, this, [this](const QModelIndex& index) {
        if (index.column() >= LayerTableModel::FirstVariant)
            settings_->showVariant(index.column() - LayerTableModel::FirstVariant);
    });
    connect(layers_, &LayerTableModel::modelReset, table_, [this] { fitColumns(table_); });
    connect(settings_, &SettingsPanel::editRequested, this, &ModelPage::editRequested);
    connect(settings_, &SettingsPanel::dataRequested, this, &ModelPage::dataRequested);
}

void ModelPage::setProject(const Project& project) {
    title_->setText(qs(project.title));
    description_->setText(qs(project.description));
    description_->setHidden(project.description.empty());
    problem_->setMessage(problemOf(project));
    layers_->setProject(project);
    settings_->setProject(project);
}

void ModelPage::offerPolicies(const QModelIndex& index) {
    const auto current = layers_->policyAt(index);
    if (!current) return;
    const QItemSelectionModel* selection = table_->selectionModel();
    const QModelIndexList cells = selection->isSelected(index) ? selection->selectedIndexes() : QModelIndexList{index};

    auto* menu = new QMenu(this);
    menu->setAttribute(Qt::WA_DeleteOnClose);
    const auto offer = [&](const QString& words, std::optional<Policy> policy, bool chosen) {
        QAction* action = menu->addAction(words, this, [this, cells, policy] { requestPolicy(cells, policy); });
        action->setCheckable(true);
        action->setChecked(chosen);
    };
    if (index.row() != LayerTableModel::kWholeModelRow) {
        offer(tr("As the whole model"), std::nullopt, !current->own);
        menu->addSeparator();
    }
    for (const Policy& policy : knownPolicies())
        offer(qs(policy.name()), policy, current->own && policy == current->policy);
    menu->popup(table_->viewport()->mapToGlobal(table_->visualRect(index).bottomLeft()));
}

void ModelPage::requestPolicy(const QModelIndexList& cells, std::optional<Policy> policy) {
    const auto apply = [this, cells, policy](Project& project) {
        for (const QModelIndex& cell : cells) {
            if (!layers_->policyAt(cell)) continue;
            Policies& policies = project.variants.at(cell.column() - LayerTableModel::FirstVariant).policies;
            if (cell.row() == LayerTableModel::kWholeModelRow) {
                policies.global = policy.value_or(policies.global);
            } else if (policy) {
                policies.overrides[layers_->layerAt(cell.row())] = *policy;
            } else {
                policies.overrides.erase(layers_->layerAt(cell.row()));
            }
        }
    };
    Q_EMIT editRequested({tr("Policy"), apply});
}

}  // namespace mantissa
