#include "widgets/common/result_text.h"

#include <QObject>

#include "widgets/common/qt_strings.h"
#include "widgets/theme.h"

namespace mantissa {

QString describeMetric(const Metric& metric) {
    if (metric.kind != MetricKind::MeanAbsoluteError) return asSentence(metric.label());
    return metric.output.empty() ? QObject::tr("Mean error") : QObject::tr("Mean error of %1").arg(qs(metric.output));
}

QString describeSafety(Safety safety) {
    return (safety == Safety::Safe     ? "✓ "
            : safety == Safety::Unsafe ? "✗ "
                                       : "? ") +
           qs(kSafeties.of(safety)).toUpper();
}

QColor colorOf(Safety safety) {
    return safety == Safety::Safe ? theme().success : safety == Safety::Unsafe ? theme().danger : theme().warning;
}

QString describeFinding(const EventRecord& event) {
    const QString title = qs(titleOf(event.finding.value_or(Finding{}).kind));
    return event.layer.empty() ? title : QObject::tr("%1 in %2").arg(title, qs(event.layer));
}

QString describeWorstLayer(const Verdict& verdict, bool namesFinding) {
    const EventRecord* const worst = verdict.worstLayerFinding();
    if (worst == nullptr) return verdict.safety == Safety::Safe ? QObject::tr("No layer is at fault") : QString();
    if (!namesFinding) return QObject::tr("Worst layer: %1").arg(qs(worst->layer));
    const QString title = qs(titleOf(worst->finding.value_or(Finding{}).kind));
    return QObject::tr("Worst layer: %1 (%2)").arg(qs(worst->layer), title.left(1).toLower() + title.mid(1));
}

QString describeFramework(Framework framework) {
    if (framework == Framework::Ideal) return QObject::tr("under ideal");
    return framework == Framework::Keras ? QObject::tr("in Keras") : QObject::tr("in PyTorch");
}

}  // namespace mantissa
