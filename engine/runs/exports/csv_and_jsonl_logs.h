#pragma once

#include "engine/runs/exports/export_source.h"

namespace mantissa {

enum class LogTable {
    /// A row for each step, with validation metrics and events on the steps where they fell.
    Steps,
    /// A row for each layer at each probe.
    Probes,
    /// A row for each event.
    Events,
};

inline constexpr Names<LogTable, 3> kLogTables{
    "table", {{{LogTable::Steps, "steps"}, {LogTable::Probes, "probes"}, {LogTable::Events, "events"}}}};

void writeCsv(const ExportSource& source, LogTable table, const WriteBytes& write, char separator = ',');
void writeJsonLines(const ExportSource& source, LogTable table, const WriteBytes& write);

}  // namespace mantissa
