#include "engine/runs/store/store.h"

#include <unistd.h>

#include <QDateTime>
#include <QFile>
#include <QStandardPaths>
#include <QSysInfo>

#include "engine/runs/store/packing.h"
#include "engine/support/overloaded.h"

namespace mantissa {

void Store::refuseAsDamaged() const {
    refuse("{}: the store is damaged. Name another file with --store.", database_.path().string());
}

Path Store::defaultPath() {
    if (const QByteArray named = qgetenv("MANTISSA_STORE"); !named.isEmpty()) return named.toStdString();
    const QString folder = QStandardPaths::writableLocation(QStandardPaths::GenericDataLocation);
    return Path(QFile::encodeName(folder).toStdString()) / "mantissa" / "runs.sqlite";
}

void Store::begin(RunInfo& info, const std::string& project, const std::string& machine,
                  const std::optional<Resumable>& resumable) {
    prepareToWrite();
    if (resumable) resumable->claim.reserveSpace();
    info.started = QDateTime::currentDateTimeUtc().toString(Qt::ISODate).toStdString();
    sqlite::Statement insert = database_.prepare(
        "INSERT INTO runs (started, title, variant, policy, backend, arithmetic, scaling, has_twin, planned_steps,"
        " steps_per_epoch, batch_size, host, process, machine, project, memory, twin_memory, fingerprint, parent,"
        " launch) VALUES (?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?)");
    database_.transaction([&] {
        insert
            .with(info.started, info.title, info.variant, info.policy, info.backend, info.arithmetic,
                  kLossScaleModes.of(info.scaling), info.hasTwin, info.plannedSteps, info.stepsPerEpoch, info.batchSize,
                  QSysInfo::machineHostName().toStdString(), int64_t{getpid()}, machine, project, info.memory,
                  info.twinMemory, info.fingerprint, info.parent, resumable ? jsonOf(resumable->launch) : "")
            .next();
        info.id = database_.lastRowId();
        if (info.experiment == 0) info.experiment = info.id;
        database_.prepare("UPDATE runs SET experiment = ? WHERE id = ?").with(info.experiment, info.id).next();
        if (!resumable) return;
        if (!resumable->claim.take(info.id))
            refuse("{}: cannot lock a new run. Name a store on a local disk with --store.", path().string());
        if (resumable->forkedAt) copyHistory(info.parent, info.id, *resumable->forkedAt);
    });
}

void Store::add(int64_t id, const EventRecord& event) {
    const Finding finding = event.finding.value_or(Finding{});
    database_.prepare("INSERT INTO events VALUES (?,?,?,?,?,?,?,?,?,?,?)")
        .with(id, event.step, event.layer, event.pass, event.message,
              event.finding ? kFindingKinds.of(finding.kind) : "", finding.tensor, finding.value,
              finding.format ? finding.format->name() : "", finding.row, event.change ? jsonOf(*event.change) : "")
        .next();
    if (!event.arithmetic.empty())
        database_.prepare("UPDATE runs SET arithmetic = ? WHERE id = ?").with(event.arithmetic, id).next();
}

void Store::add(int64_t id, const EndRecord& end) {
    database_
        .prepare(
            "UPDATE runs SET status = ?, step_ms = ?, reason = ?, own_ms = ?, twin_ms = ?, probe_share = ? WHERE id = "
            "?")
        .with(kRunStatuses.of(end.status), end.stepMilliseconds, end.reason, end.ownMilliseconds, end.twinMilliseconds,
              end.probeShare, id)
        .next();
}

void Store::append(const std::vector<int64_t>& ids, const std::vector<Record>& records) {
    prepareToWrite();
    sqlite::Statement addStep = database_.prepare("INSERT INTO steps VALUES (?,?,?,?,?,?,?,?,?,?)");
    sqlite::Statement addMetric = database_.prepare("INSERT INTO validations VALUES (?,?,?,?,?)");
    sqlite::Statement count =
        database_.prepare("UPDATE runs SET steps = steps + ?, skipped_steps = skipped_steps + ? WHERE id = ?");
    database_.transaction([&] {
        std::map<int64_t, EndRecord> added;
        for (const Record& record : records) {
            const int64_t id = ids.at(record.variant);
            std::visit(Overloaded{
                           [&](const StepRecord& r) {
                               addStep
                                   .with(id, r.step, r.loss, r.lossScale, r.learningRate, r.skipped, r.twinLoss,
                                         r.divergence, r.milliseconds, r.lostUpdates)
                                   .next();
                               ++added[id].steps;
                               added[id].skippedSteps += r.skipped ? 1 : 0;
                           },
                           [&](const ValidationRecord& r) {
                               for (const Metric& m : r.metrics)
                                   addMetric.with(id, r.step, m.name, m.value, m.twin).next();
                           },
                           [&](const std::shared_ptr<const OverflowSnapshot>& r) { add(id, *r); },
                           [&](const Checkpoints& r) {
                               for (const auto& [variant, checkpoint] : r) add(ids.at(variant), *checkpoint);
                           },
                           [&](const auto& r) { add(id, r); },
                       },
                       record.body);
        }
        for (const auto& [id, tally] : added) count.with(tally.steps, tally.skippedSteps, id).next();
    });
}

}  // namespace mantissa
