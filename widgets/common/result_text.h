#pragma once

#include <QColor>
#include <QString>

#include "engine/diagnostics/verdict/verdict.h"
#include "engine/numerics/framework.h"
#include "engine/training/metrics.h"

// How every page words and colours a run's results.

namespace mantissa {

/// Returns an axis's title, such as "Accuracy" or "Mean error".
QString describeMetric(const Metric& metric);

/// Returns a sign and a word, such as "✓ SAFE", so that colour is not the only cue.
QString describeSafety(Safety safety);
QColor colorOf(Safety safety);
/// Returns whom a verdict speaks for, such as "in Keras".
QString describeFramework(Framework framework);

/// Returns a phrase such as "Forward overflow in norm".
QString describeFinding(const EventRecord& event);

/// Returns a sentence such as "Worst layer: norm (forward overflow)", or one that says that none is at fault.
/// Where room is short, it can leave out the part in brackets.
QString describeWorstLayer(const Verdict& verdict, bool namesFinding = true);

}  // namespace mantissa
