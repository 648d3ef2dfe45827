#include "widgets/model/policy_menu.h"

#include "widgets/common/qt_strings.h"
#include "widgets/model/policy_dialog.h"

namespace mantissa {
namespace {

QString describeBriefly(const Policy& policy) {
    if (policy.infers) return PolicyDialog::tr("In the format of its input");
    const QString compute = qs(policy.compute.name());
    if (policy.recipe) return qs(std::string(namedRecipes()[static_cast<size_t>(policy.recipe->base)].summary));
    return policy.variable == policy.compute ? PolicyDialog::tr("Weights and arithmetic in %1").arg(compute)
                                             : PolicyDialog::tr("Arithmetic in %1, master weights").arg(compute);
}

}  // namespace

void showPolicyMenu(QWidget* parent, const QPoint& where, const PolicyMenuOptions& options) {
    auto* menu = new QMenu(parent);
    menu->setAttribute(Qt::WA_DeleteOnClose);
    menu->setToolTipsVisible(true);
    const auto add = [&](QMenu* into, const QString& text, bool chosen, const std::function<void()>& onTriggered) {
        QAction* action = into->addAction(text, parent, onTriggered);
        action->setCheckable(true);
        action->setChecked(chosen);
        return action;
    };
    if (options.mayInherit) {
        add(menu, PolicyDialog::tr("As the whole model"), !options.own, [options] { options.choose(std::nullopt); });
        menu->addSeparator();
    }
    bool custom = options.own;
    for (const std::vector<Policy>& group : commonPolicies()) {
        const std::optional<Recipe>& recipe = group.front().recipe;
        QMenu* const into =
            recipe && recipe->linearOnly ? menu->addMenu(PolicyDialog::tr("torchao and Transformer Engine")) : menu;
        into->setToolTipsVisible(true);
        for (const Policy& policy : group) {
            custom &= policy != options.current;
            add(into, qs(policy.name()) + '\t' + describeBriefly(policy), options.own && policy == options.current,
                [options, policy] { options.choose(policy); })
                ->setToolTip(describePolicy(policy));
        }
        menu->addSeparator();
    }
    add(menu, PolicyDialog::tr("Custom…"), custom, [parent, options] {
        auto* dialog = new PolicyDialog(options.current, parent);
        dialog->setAttribute(Qt::WA_DeleteOnClose);
        QObject::connect(dialog, &QDialog::accepted, parent, [dialog, options] { options.choose(dialog->policy()); });
        dialog->open();
    });
    menu->popup(where);
}

}  // namespace mantissa
