#include "widgets/compare/run_picker.h"

#include <QFormLayout>

#include "engine/runs/comparison/sweep.h"
#include "widgets/common/card.h"
#include "widgets/common/controls.h"
#include "widgets/common/qt_strings.h"

namespace mantissa {
namespace {

QString exampleValuesFor(const QString& key) {
    static const QMap<QString, QString> examples{{"policy", "mixed_bfloat16, mixed_float16"},
                                                 {"mantissa_bits", "2, 4, 7"},
                                                 {"exponent_bits", "4, 5, 8"},
                                                 {"loss_scale", "off, 1024, dynamic"},
                                                 {"update", "nearest, stochastic, kahan"},
                                                 {"framework", "keras, ideal"},
                                                 {"learning_rate", "0.001, 0.01"},
                                                 {"batch_size", "32, 128"}};
    return examples.value(key);
}

}  // namespace

RunPicker::RunPicker() {
    auto* runs = new Card(tr("Runs"));
    auto* untickAll = makeLink(tr("Untick All"), "untickRuns");
    runs->header()->addWidget(filter_, 1);
    runs->header()->addWidget(untickAll);
    runs->outlineWhileFocused(tree_);
    placeholder_->setAlignment(Qt::AlignCenter);
    runs->body()->addWidget(tree_, 1);
    runs->body()->addWidget(placeholder_, 1);
    auto* layout = new QVBoxLayout(this);
    layout->setContentsMargins(0, 0, 0, 0);
    layout->setSpacing(10);
    layout->addWidget(runs, 1);
    layout->addWidget(makeSweepCard());
    connect(untickAll, &QPushButton::clicked, this, [this] { choose({}); });
    connect(tree_, &RunTree::tickedChanged, this, &RunPicker::chosenChanged);
    connect(filter_, &QLineEdit::textChanged, tree_, &RunTree::setFilterText);
    setRuns({});
}

QWidget* RunPicker::makeSweepCard() {
    auto* card = new Card(tr("Repeat and sweep"));
    card->body()->addWidget(
        makeParagraph(tr("Trains the variants that are ticked in the toolbar, for each seed and value."), "help"));
    setWidgetNames(seeds_, "sweepSeeds", {});
    setWidgetNames(key_, "sweepKey", {});
    setWidgetNames(values_, "sweepValues", {});
    seeds_->setRange(1, 100);
    seeds_->setValue(3);
    key_->setEditable(true);
    key_->addItem("");
    for (const std::string& key : sweepShorthands()) key_->addItem(qs(key));
    key_->lineEdit()->setPlaceholderText(tr("Nothing"));
    key_->setToolTip(tr("One of these, or any setting's path in the project file, such as training.warmup_steps"));
    values_->setEnabled(false);
    auto* form = new QFormLayout;
    form->setVerticalSpacing(6);
    form->setHorizontalSpacing(10);
    form->addRow(tr("Seeds"), seeds_);
    form->addRow(tr("Vary"), key_);
    form->addRow(tr("Values"), values_);
    card->body()->addSpacing(4);
    card->body()->addLayout(form);
    card->body()->addWidget(sweep_);
    connect(key_, &QComboBox::currentTextChanged, this, [this](const QString& key) {
        values_->setEnabled(!key.trimmed().isEmpty());
        if (key.isEmpty() || !exampleValuesFor(key).isEmpty()) values_->setText(exampleValuesFor(key));
    });
    return card;
}

std::string RunPicker::variation() const {
    const QString key = key_->currentText().trimmed();
    return key.isEmpty() ? "" : (key + '=' + values_->text()).toStdString();
}

void RunPicker::setSweep(int64_t seeds, const std::string& variation) {
    seeds_->setValue(static_cast<int>(seeds));
    key_->setCurrentText(qs(variation).section('=', 0, 0));
    values_->setText(qs(variation).section('=', 1));
}

void RunPicker::setRuns(const std::vector<RunLog>& oldestFirst) {
    tree_->setRuns(oldestFirst);
    tree_->setHidden(oldestFirst.empty());
    placeholder_->setVisible(oldestFirst.empty());
}

}  // namespace mantissa
