// The sentences in this file are those that format 4 was written with. They must not follow today's wording.

#include "engine/runs/store/migrations.h"

#include <QRegularExpression>

#include "engine/runs/store/schema.h"
#include "engine/runs/store/serialization.h"

namespace mantissa {
namespace {

/// Format 4 also listed the policies in a change of nothing but the learning rate. Its message has a semicolon between
/// the things that changed.
constexpr const char* kAddColumnsAndTypeEvents = R"(
ALTER TABLE runs ADD COLUMN policy_json TEXT NOT NULL DEFAULT '';
ALTER TABLE runs ADD COLUMN arithmetic_json TEXT NOT NULL DEFAULT '';
ALTER TABLE events ADD COLUMN type TEXT NOT NULL DEFAULT '';
UPDATE events SET type = CASE
    WHEN pass = '' THEN 'notice'
    WHEN pass = 'change' THEN iif(layer = '', 'change', 'fix')
    WHEN message GLOB 'Step *' THEN 'skip'
    WHEN message GLOB 'The float32 twin stopped *' THEN 'twin-failure'
    ELSE 'finding' END;
UPDATE events SET change = json_set(change, '$.policies', NULL, '$.loss_scale', NULL)
    WHERE type = 'change' AND json_valid(change)
    AND message GLOB 'After step *, the learning rate became *' AND message NOT GLOB '*;*';
)";

/// Reads a phrase such as "bfloat16 with 2 overrides and kahan updates".
PolicySummary parseFormat4Policy(const std::string& phrase) {
    static const QRegularExpression pattern(R"(^(\S+)(?: with(?: (\d+) overrides?)?(?: and)?(?: (\w+) updates)?)?$)");
    const QRegularExpressionMatch match = pattern.match(QString::fromStdString(phrase));
    return {Policy::parse(match.captured(1).toStdString()), match.captured(2).toLongLong(),
            match.captured(3).isEmpty() ? UpdateMode::Nearest : kUpdateModes.parse(match.captured(3).toStdString())};
}

/// Reads a phrase such as "bfloat16: emulated, float32: native".
Arithmetic parseFormat4Arithmetic(const std::string& phrase) {
    Arithmetic arithmetic;
    for (const QString& part : QString::fromStdString(phrase).split(", ", Qt::SkipEmptyParts))
        arithmetic.entries.push_back({part.section(':', 0, 0).toStdString(), part.endsWith(": native")});
    return arithmetic;
}

}  // namespace

void migrateFromFormat4(sqlite::Database& database) {
    database.execute(kAddColumnsAndTypeEvents);
    std::map<int64_t, std::pair<std::string, std::string>> phrases;
    for (sqlite::Statement row = database.prepare("SELECT id, policy, arithmetic FROM runs"); row.next();)
        phrases[row.integer(0)] = {row.string(1), row.string(2)};
    sqlite::Statement update = database.prepare("UPDATE runs SET policy_json = ?, arithmetic_json = ? WHERE id = ?");
    for (const auto& run : phrases) {
        PolicySummary policy;
        if (whyRefused([&] { policy = parseFormat4Policy(run.second.first); })) refuseDamagedStore(database);
        update.with(toJson(policy), toJson(parseFormat4Arithmetic(run.second.second)), run.first).next();
    }
}

void migrateFromFormat5(sqlite::Database& database) {
    database.execute(R"(
ALTER TABLE runs ADD COLUMN evidence TEXT NOT NULL DEFAULT '';
ALTER TABLE runs ADD COLUMN safety TEXT NOT NULL DEFAULT '';
ALTER TABLE runs ADD COLUMN verdict TEXT NOT NULL DEFAULT '';
ALTER TABLE steps ADD COLUMN drift REAL;
ALTER TABLE steps ADD COLUMN agreement REAL;
ALTER TABLE steps ADD COLUMN answer_error REAL;
ALTER TABLE probes ADD COLUMN added_error REAL;
)");
}

void migrateFromFormat6(sqlite::Database& database) {
    database.execute("ALTER TABLE events ADD COLUMN rank INTEGER");
}

}  // namespace mantissa
