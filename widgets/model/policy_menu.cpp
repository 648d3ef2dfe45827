#include "widgets/model/policy_menu.h"

#include "widgets/common/qt_strings.h"
#include "widgets/model/policy_dialog.h"

namespace mantissa {

void showPolicyMenu(QWidget* parent, const QPoint& where, const PolicyMenuOptions& options) {
    auto* menu = new QMenu(parent);
    menu->setAttribute(Qt::WA_DeleteOnClose);
    menu->setToolTipsVisible(true);
    const auto add = [&](const QString& text, bool chosen, const std::function<void()>& onTriggered) {
        QAction* action = menu->addAction(text, parent, onTriggered);
        action->setCheckable(true);
        action->setChecked(chosen);
        return action;
    };
    if (options.mayInherit) {
        add(PolicyDialog::tr("As the whole model"), !options.own, [options] { options.choose(std::nullopt); });
        menu->addSeparator();
    }
    bool custom = options.own;
    for (const std::vector<Policy>& group : commonPolicies()) {
        for (const Policy& policy : group) {
            custom &= policy != options.current;
            add(qs(policy.name()), options.own && policy == options.current, [options, policy] {
                options.choose(policy);
            })->setToolTip(describePolicy(policy));
        }
        menu->addSeparator();
    }
    add(PolicyDialog::tr("Custom…"), custom, [parent, options] {
        auto* dialog = new PolicyDialog(options.current, parent);
        dialog->setAttribute(Qt::WA_DeleteOnClose);
        QObject::connect(dialog, &QDialog::accepted, parent, [dialog, options] { options.choose(dialog->policy()); });
        dialog->open();
    });
    menu->popup(where);
}

}  // namespace mantissa
