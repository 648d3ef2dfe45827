#include "engine/runs/store/record_tables.h"

#include <sstream>

#include "engine/diagnostics/verdict/verdict.h"
#include "engine/io/json.h"
#include "engine/ops/probe_operations.h"
#include "engine/runs/store/schema.h"
#include "engine/runs/store/serialization.h"

namespace mantissa {
namespace {

/// Returns numbers with spaces between them: five special counts, the lowest exponent, then a count for each exponent.
std::string encodeHistogram(const ExponentCounts& e) {
    if (e.empty()) return "";
    return joined(std::array<int64_t, 6>{e.zeros, e.notFinite, e.overflowed, e.subnormal, e.flushed, e.lowest}, " ") +
           ' ' + joined(e.counts, " ");
}

ExponentCounts decodeHistogram(const std::string& encoded, double largest) {
    ExponentCounts e{.largest = largest};
    std::istringstream stream(encoded);
    stream >> e.zeros >> e.notFinite >> e.overflowed >> e.subnormal >> e.flushed >> e.lowest;
    e.lowest = std::clamp(e.lowest, ExponentHistogram::kLowestExponent, ExponentHistogram::kHighestExponent);
    for (int64_t count = 0; e.counts.size() < ExponentHistogram::kExponents && stream >> count;)
        e.counts.push_back(count);
    // The counts of a damaged store must not overflow when they are summed.
    const auto limit = [](int64_t& count) { count = std::clamp<int64_t>(count, 0, int64_t{1} << 50); };
    std::ranges::for_each(e.counts, limit);
    for (int64_t* count : {&e.zeros, &e.notFinite, &e.overflowed, &e.subnormal, &e.flushed}) limit(*count);
    return e;
}

Value recipeToJson(const RecipeStatistics& statistics) {
    Config json{{"recipe", statistics.recipe},
                {"loss_noise", statistics.lossNoise},
                {"multiplications", statistics.multiplications}};
    for (const OperandRole role : kOperandRoles) {
        if (const std::optional<OperandStatistics>& operand = statistics[role])
            json[kOperandNames.of(role)] =
                Value::List{operand->flushed, operand->saturated, operand->outlierRatio, operand->signalToNoise};
    }
    return json;
}

RecipeStatistics recipeFromJson(const JsonCursor& json) {
    RecipeStatistics statistics{.recipe = json["recipe"].string(),
                                .lossNoise = json["loss_noise"].number(),
                                .multiplications = json["multiplications"].number()};
    for (const OperandRole role : kOperandRoles) {
        if (!json[kOperandNames.of(role)]) continue;
        std::vector<float> figures;
        for (const JsonCursor& figure : json[kOperandNames.of(role)].items())
            figures.push_back(static_cast<float>(std::clamp(figure.number(), -kFloat32.largest(), kFloat32.largest())));
        figures.resize(4);
        statistics.operands.at(static_cast<size_t>(role)) = {figures[0], figures[1], figures[2], figures[3]};
    }
    return statistics;
}

std::string encodeRecipes(const LayerStatistics& layer) {
    if (!layer.ownRecipe && layer.otherRecipes.empty()) return "";
    Value::List others;
    std::ranges::transform(layer.otherRecipes, std::back_inserter(others), recipeToJson);
    return jsonLine({{"own", layer.ownRecipe ? recipeToJson(*layer.ownRecipe) : Value()}, {"others", others}});
}

void decodeRecipes(const std::string& encoded, LayerStatistics& layer) {
    if (encoded.empty()) return;
    const Value document = parseJson(encoded);
    const JsonCursor json(document);
    if (json["own"]) layer.ownRecipe = recipeFromJson(json["own"]);
    for (const JsonCursor& other : json["others"].items()) layer.otherRecipes.push_back(recipeFromJson(other));
}

std::string namesToJson(const std::vector<std::string>& names) {
    return jsonLine({{"names", Value::List(names.begin(), names.end())}});
}

std::vector<std::string> namesFromJson(const std::string& json) {
    const Value document = parseJson(json);
    std::vector<std::string> names;
    for (const JsonCursor& name : JsonCursor(document)["names"].items()) names.push_back(name.string());
    return names;
}

}  // namespace

void RecordTables::add(const StepRecord& step) {
    if (!addStep_) addStep_ = database_.prepare("INSERT INTO steps VALUES (?,?,?,?,?,?,?,?,?,?,?,?,?)");
    addStep_
        ->with(run_, step.step, step.loss, step.lossScale, step.learningRate, step.skipped, step.twinLoss,
               step.divergence, step.milliseconds, step.lostUpdates, step.drift, step.agreement, step.answerError)
        .next();
}

void RecordTables::add(const ValidationRecord& validation) {
    if (!addMetric_) addMetric_ = database_.prepare("INSERT INTO validations VALUES (?,?,?,?,?)");
    for (const Metric& metric : validation.metrics)
        addMetric_->with(run_, validation.step, metric.name(), metric.value, metric.twin).next();
}

void RecordTables::add(const EventRecord& event) {
    const Finding finding = event.finding.value_or(Finding{});
    database_.prepare("INSERT INTO events VALUES (?,?,?,?,?,?,?,?,?,?,?,?,?)")
        .with(run_, event.step, event.layer, event.passName(), event.message,
              event.finding ? kFindingKinds.of(finding.kind) : "", finding.tensor, finding.value,
              finding.format ? finding.format->name() : "", finding.row, event.change ? toJson(*event.change) : "",
              kEventTypes.of(event.type), finding.rank)
        .next();
    if (!event.arithmetic) return;
    database_.prepare("UPDATE runs SET arithmetic = ?, arithmetic_json = ? WHERE id = ?")
        .with(event.arithmetic->describe(), toJson(*event.arithmetic), run_)
        .next();
}

void RecordTables::add(const ProbeRecord& probe) {
    sqlite::Statement insert = database_.prepare("INSERT INTO probes VALUES (?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?)");
    for (int64_t index = 0; const LayerStatistics& f : probe.layers) {
        insert
            .with(run_, probe.step, index++, f.layer, f.policy.name(), probe.lossScale, f.divergence, f.outputError,
                  f.gradientError, f.gradientCosine, f.gradientNorm, f.lostUpdates, f.outputs.largest,
                  f.gradients.largest, f.updates.largest, encodeHistogram(f.outputs), encodeHistogram(f.gradients),
                  encodeHistogram(f.updates), f.addedError, encodeRecipes(f))
            .next();
    }
}

void RecordTables::add(const PredictionsRecord& predictions) {
    database_.prepare("INSERT OR REPLACE INTO answers VALUES (?,?,?,?,?,?,?)")
        .with(run_, predictions.areClasses, namesToJson(predictions.examples), namesToJson(predictions.classes),
              sqlite::blob(predictions.targets), sqlite::blob(predictions.own), sqlite::blob(predictions.twin))
        .next();
}

void RecordTables::add(const EndRecord& end) {
    database_
        .prepare(
            "UPDATE runs SET status = ?, step_ms = ?, reason = ?, own_ms = ?, twin_ms = ?, probe_share = ?"
            " WHERE id = ?")
        .with(kRunStatuses.of(end.status), end.stepMilliseconds, end.reason, end.ownMilliseconds, end.twinMilliseconds,
              end.probeTimeFraction, run_)
        .next();
    if (!end.evidence) return;
    // Mantissa reads only the evidence, and judges it again. The verdict is there for other readers of the file.
    const Verdict verdict = judge(*end.evidence);
    database_.prepare("UPDATE runs SET evidence = ?, safety = ?, verdict = ? WHERE id = ?")
        .with(toJson(*end.evidence), kSafeties.of(verdict.safety), verdict.message, run_)
        .next();
}

std::vector<StepRecord> RecordTables::steps(int64_t first, int64_t last, size_t expectedCount) {
    sqlite::Statement row = database_.prepare(
        "SELECT step, loss, loss_scale, learning_rate, skipped, twin_loss, divergence, ms, lost_updates, drift,"
        " agreement, answer_error FROM steps WHERE run = ? AND step BETWEEN ? AND ? ORDER BY step");
    std::vector<StepRecord> all;
    all.reserve(expectedCount);
    for (row.with(run_, first, last); row.next();) {
        all.push_back({row.integer(0), row.real(1), row.real(2), row.real(3), row.integer(4) != 0, row.optionalReal(5),
                       row.optionalReal(6), row.real(7), row.optionalReal(8), row.optionalReal(9), row.optionalReal(10),
                       row.optionalReal(11)});
    }
    return all;
}

std::vector<ValidationRecord> RecordTables::validations(int64_t first, int64_t last) {
    sqlite::Statement row = database_.prepare(
        "SELECT step, metric, value, twin_value FROM validations WHERE run = ? AND step BETWEEN ? AND ?"
        " ORDER BY step, rowid");
    std::vector<ValidationRecord> all;
    for (row.with(run_, first, last); row.next();) {
        if (all.empty() || all.back().step != row.integer(0)) all.push_back({row.integer(0)});
        Metric& metric = all.back().metrics.emplace_back();
        if (whyRefused([&] { metric = Metric::named(row.string(1)); })) refuseDamagedStore(database_);
        metric.value = row.real(2);
        metric.twin = row.optionalReal(3);
    }
    return all;
}

std::vector<ValidationRecord> RecordTables::lastValidation() {
    const int64_t step = database_.queryInteger(fmt::format("SELECT max(step) FROM validations WHERE run = {}", run_));
    return validations(step, step);
}

std::vector<EventRecord> RecordTables::readEvents(int64_t first, int64_t last, bool onlyChanges) {
    sqlite::Statement row = database_.prepare(
        "SELECT step, layer, pass, message, kind, tensor, value, format, data_row, change, type, rank FROM events"
        " WHERE run = ? AND step BETWEEN ? AND ? AND (NOT ? OR type IN (?, ?)) ORDER BY step, rowid");
    std::vector<EventRecord> all;
    const auto parseRow = [&] {
        EventRecord& event =
            all.emplace_back(EventRecord{kEventTypes.parse(row.string(10)), row.integer(0), row.string(3),
                                         row.string(1), kStepPasses.find(row.string(2))});
        if (!row.string(9).empty()) event.change = changeFromJson(row.string(9));
        const std::optional<FindingKind> kind = kFindingKinds.find(row.string(4));
        if (!kind) return;
        event.finding = {*kind,
                         row.string(5),
                         row.optionalReal(6),
                         row.string(7).empty() ? std::nullopt : std::optional(Format::parseElement(row.string(7))),
                         row.optionalInteger(8),
                         row.optionalInteger(11)};
    };
    row.with(run_, first, last, onlyChanges, kEventTypes.of(EventType::Change), kEventTypes.of(EventType::Fix));
    while (row.next()) {
        if (whyRefused(parseRow)) refuseDamagedStore(database_);
    }
    return all;
}

std::vector<ProbeRecord> RecordTables::probes(int64_t first, int64_t last) {
    sqlite::Statement row = database_.prepare(
        "SELECT step, loss_scale, layer, policy, divergence, output_error, gradient_error, gradient_cosine,"
        " gradient_norm, lost_updates, outputs, largest_output, gradients, largest_gradient, updates, largest_update,"
        " added_error, recipes FROM probes WHERE run = ? AND step BETWEEN ? AND ? ORDER BY step, place");
    std::vector<ProbeRecord> all;
    for (row.with(run_, first, last); row.next();) {
        if (all.empty() || all.back().step != row.integer(0)) all.push_back({row.integer(0), row.real(1)});
        Policy policy;
        if (whyRefused([&] { policy = Policy::parse(row.string(3)); })) refuseDamagedStore(database_);
        all.back().layers.push_back({row.string(2), policy, row.optionalReal(4), row.optionalReal(5),
                                     row.optionalReal(6), row.optionalReal(7), row.optionalReal(8), row.optionalReal(9),
                                     decodeHistogram(row.string(10), row.real(11)),
                                     decodeHistogram(row.string(12), row.real(13)),
                                     decodeHistogram(row.string(14), row.real(15)), row.optionalReal(16)});
        if (whyRefused([&] { decodeRecipes(row.string(17), all.back().layers.back()); })) refuseDamagedStore(database_);
    }
    return all;
}

PredictionsRecord RecordTables::predictions() {
    sqlite::Statement row =
        database_.prepare("SELECT are_classes, examples, targets, own, twin, classes FROM answers WHERE run = ?");
    PredictionsRecord record;
    if (!row.with(run_).next()) return record;
    const auto parse = [&] {
        record = {row.integer(0) != 0,   namesFromJson(row.string(1)), row.numbers<float>(2),
                  row.numbers<float>(3), row.numbers<float>(4),        namesFromJson(row.string(5))};
    };
    if (whyRefused(parse)) refuseDamagedStore(database_);
    return record;
}

std::vector<std::string> RecordTables::metricNames() {
    sqlite::Statement row = database_.prepare(
        "SELECT metric, count(twin_value) FROM validations WHERE run = ?1"
        " AND step = (SELECT min(step) FROM validations WHERE run = ?1) GROUP BY metric ORDER BY min(rowid)");
    std::vector<std::string> names;
    for (row.with(run_); row.next();) {
        names.push_back(row.string(0));
        if (row.integer(1) > 0) names.push_back("twin_" + row.string(0));
    }
    return names;
}

std::vector<std::string> RecordTables::optionalStepFields() {
    sqlite::Statement row = database_.prepare(
        "SELECT count(lost_updates), count(agreement), count(agreement),"
        " count(answer_error) - count(agreement) FROM steps WHERE run = ?");
    row.with(run_).next();
    std::vector<std::string> names;
    for (int column = 0; const char* name : {"lost_updates", "agreement", "kl", "relative_error"}) {
        if (row.integer(column++) > 0) names.emplace_back(name);
    }
    return names;
}

}  // namespace mantissa
