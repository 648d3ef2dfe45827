// The sentences and names in this file are those that the earlier formats were written with. They must not follow
// today's wording.

#include "engine/runs/store/migrations.h"

#include <QRegularExpression>

#include "engine/io/json.h"
#include "engine/runs/store/checkpoint_store.h"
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

/// Returns the name that a policy of format 7 has today.
std::string renamedFormat7Policy(const std::string& name) {
    if (name.starts_with("mxfp8")) return Policy::parse(name + "+scale-rounding:ocp").name();
    if (name.starts_with("nvfp4"))
        return Policy::parse(name + "+block:16+element-rounding:nearest+hadamard:off").name();
    return name;
}

/// Policies are the values of "policy", and of every member of "layer_policies" and of "used".
Value withFormat7PoliciesRenamed(const Value& json, bool isPolicy = false) {
    if (json.is<std::string>()) return isPolicy ? renamedFormat7Policy(json.as<std::string>()) : json;
    if (json.is<Value::List>()) {
        Value::List items = json.as<Value::List>();
        for (Value& item : items) item = withFormat7PoliciesRenamed(item, isPolicy);
        return items;
    }
    if (!json.is<Config>()) return json;
    Config members = json.as<Config>();
    for (auto& [key, member] : members)
        member =
            withFormat7PoliciesRenamed(member, isPolicy || key == "policy" || key == "layer_policies" || key == "used");
    return members;
}

/// Calls visit(before, after) for each distinct text in the column that names one of the two recipes. A text that is
/// damaged is passed over, so that the store's other runs still open.
template <class Visit>
void forEachFormat7Recipe(sqlite::Database& database, const char* table, const char* column, const Visit& visit) {
    std::vector<std::string> texts;
    const std::string query =
        fmt::format("SELECT DISTINCT {0} FROM {1} WHERE instr({0}, 'mxfp8') OR instr({0}, 'nvfp4')", column, table);
    for (sqlite::Statement row = database.prepare(query.c_str()); row.next();) texts.push_back(row.string(0));
    for (const std::string& text : texts) {
        std::string renamed;
        const auto rename = [&] {
            const size_t space = std::min(text.find(' '), text.size());
            renamed = text.starts_with('{') ? writeJson(withFormat7PoliciesRenamed(parseJson(text)))
                                            : renamedFormat7Policy(text.substr(0, space)) + text.substr(space);
        };
        if (!whyRefused(rename)) visit(text, renamed);
    }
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

void migrateFromFormat7(sqlite::Database& database) {
    database.execute("ALTER TABLE probes ADD COLUMN recipes TEXT NOT NULL DEFAULT ''");
    for (const auto& place : {std::pair{"runs", "policy"},
                              {"runs", "policy_json"},
                              {"runs", "project"},
                              {"runs", "launch"},
                              {"events", "change"},
                              {"probes", "policy"},
                              {"checkpoints", "policies"}}) {
        const std::string update = fmt::format("UPDATE {0} SET {1} = ? WHERE {1} = ?", place.first, place.second);
        forEachFormat7Recipe(database, place.first, place.second,
                             [&](const std::string& before, const std::string& after) {
                                 database.prepare(update.c_str()).with(after, before).next();
                             });
    }
    forEachFormat7Recipe(database, "backups", "facts", [&](const std::string& before, const std::string& after) {
        replaceCheckpointMetadata(database, before, after);
    });
}

}  // namespace mantissa
