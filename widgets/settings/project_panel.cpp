#include "widgets/settings/project_panel.h"

#include <algorithm>

#include "engine/project/reinitialize.h"
#include "widgets/common/labels.h"
#include "widgets/common/qt_strings.h"

namespace mantissa {

ProjectPanel::ProjectPanel(EditorState& editor) : SettingsPanel(editor) {
    addAbout();
    addWeights();
}

void ProjectPanel::addAbout() {
    FieldForm* fields =
        addFields(addSection(tr("About")), [](Project& edited, const std::string& key, const Value& value) {
            (key == "title" ? edited.title : edited.description) = value.isNull() ? "" : value.as<std::string>();
        });
    onRefresh([this, fields] {
        fields->showFields({{"title", FieldKind::Text, nullptr, "Runs are listed under it."},
                            {"description", FieldKind::Text, nullptr, "Shown above the model."}},
                           {{"title", project().title}, {"description", project().description}});
    });
}

void ProjectPanel::addWeights() {
    QFormLayout* form = addSection(tr("Starting weights"));
    QLabel* status = makeParagraph({});
    status->setObjectName("weightsStatus");
    QPushButton* forget =
        makeButton("forgetWeights", tr("Start Afresh"), [this] { edit({tr("Start Afresh"), reinitializeWeights}); });
    form->addRow(status);
    form->addRow(sideBySide({makeButton("loadWeights", tr("Load…"), [this] { Q_EMIT weightsRequested(); }), forget}));
    onRefresh([this, status, forget] {
        const std::vector<Variable>& variables = editor().shownAnalysis().model.variables;
        const auto given = std::ranges::count_if(
            variables, [this](const Variable& variable) { return project().weights->contains(variable.name); });
        forget->setEnabled(!project().weights->empty());
        status->setText(project().weights->empty() ? tr("All are drawn from the seed.")
                                                   : tr("%1 of %2 variables come from %3. They are saved with the "
                                                        "project, and stay for as long as they fit.")
                                                         .arg(given)
                                                         .arg(variables.size())
                                                         .arg(qs(project().weightsPath.filename().string())));
    });
}

}  // namespace mantissa
