// The tables of probes, answers and checkpoints.

#include <sstream>

#include "engine/io/json.h"
#include "engine/ops/probe_operations.h"
#include "engine/runs/store/packing.h"
#include "engine/runs/store/store.h"

namespace mantissa {
namespace {

template <class Number>
std::span<const std::byte> blobOf(const std::vector<Number>& numbers) {
    return std::as_bytes(std::span(numbers));
}

std::string wordsOf(const Exponents& e) {
    if (e.empty()) return "";
    return joined(std::array<int64_t, 6>{e.zeros, e.notFinite, e.overflowed, e.subnormal, e.flushed, e.lowest}, " ") +
           ' ' + joined(e.counts, " ");
}

Exponents exponentsIn(const std::string& words, double largest) {
    Exponents e{.largest = largest};
    std::istringstream stream(words);
    stream >> e.zeros >> e.notFinite >> e.overflowed >> e.subnormal >> e.flushed >> e.lowest;
    e.lowest = std::clamp(e.lowest, ExponentHistogram::kLowestExponent, ExponentHistogram::kHighestExponent);
    for (int64_t count = 0; e.counts.size() < ExponentHistogram::kExponents && stream >> count;)
        e.counts.push_back(count);
    const auto limit = [](int64_t& count) {
        count = std::clamp<int64_t>(count, 0, int64_t{1} << 50);
    };  // They are summed.
    std::ranges::for_each(e.counts, limit);
    for (int64_t* count : {&e.zeros, &e.notFinite, &e.overflowed, &e.subnormal, &e.flushed}) limit(*count);
    return e;
}

std::string jsonOfNames(const std::vector<std::string>& names) {
    return jsonLine({{"names", Value::List(names.begin(), names.end())}});
}

std::vector<std::string> namesIn(const std::string& json) {
    const Value document = parseJson(json);
    std::vector<std::string> names;
    for (const JsonPlace& name : JsonPlace(document)["names"].items()) names.push_back(name.string());
    return names;
}

Array::Values valuesIn(const sqlite::Statement& row, int column, const std::string& dtype) {
    if (dtype == kArrayDtypes[0]) return row.numbers<float>(column);
    if (dtype == kArrayDtypes[1]) return row.numbers<double>(column);
    if (dtype == kArrayDtypes[2]) return row.numbers<int32_t>(column);
    return row.numbers<uint8_t>(column);
}

}  // namespace

void Store::add(int64_t id, const ProbeRecord& probe) {
    sqlite::Statement insert = database_.prepare("INSERT INTO probes VALUES (?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?)");
    for (int64_t place = 0; const LayerFigures& f : probe.layers) {
        insert
            .with(id, probe.step, place++, f.layer, f.policy.name(), probe.lossScale, f.divergence, f.outputError,
                  f.gradientError, f.gradientCosine, f.gradientNorm, f.lostUpdates, f.outputs.largest,
                  f.gradients.largest, f.updates.largest, wordsOf(f.outputs), wordsOf(f.gradients), wordsOf(f.updates))
            .next();
    }
}

void Store::add(int64_t id, const AnswersRecord& answers) {
    database_.prepare("INSERT OR REPLACE INTO answers VALUES (?,?,?,?,?,?,?)")
        .with(id, answers.areClasses, jsonOfNames(answers.examples), jsonOfNames(answers.classes),
              blobOf(answers.targets), blobOf(answers.own), blobOf(answers.twin))
        .next();
}

void Store::add(int64_t id, const OverflowSnapshot& overflowSnapshot) {
    sqlite::Statement addTensor = database_.prepare("INSERT INTO checkpoint_tensors VALUES (?,?,?,?,?,?,?)");
    const auto addSnapshot = [&](const TrainerSnapshot& snapshot, bool ofTwin) {
        database_.prepare("INSERT INTO checkpoints VALUES (?,?,?,?,?,?,?,?,?,?,?)")
            .with(id, overflowSnapshot.step, ofTwin, overflowSnapshot.layer, jsonOf(overflowSnapshot.policies),
                  overflowSnapshot.learningRate, overflowSnapshot.twinLoss, snapshot.scaler.scale,
                  snapshot.scaler.goodSteps, snapshot.scaler.consecutiveSkips, snapshot.goodSteps)
            .next();
        for (const auto& [name, array] : snapshot.state) {
            addTensor
                .with(id, overflowSnapshot.step, ofTwin, name, blobOf(array.shape),
                      std::string(kArrayDtypes.at(array.values.index())),
                      std::visit([](const auto& values) { return blobOf(values); }, array.values))
                .next();
        }
    };
    addSnapshot(overflowSnapshot.own, false);
    if (overflowSnapshot.twin) addSnapshot(*overflowSnapshot.twin, true);
}

std::vector<ProbeRecord> Store::readProbes(int64_t id, int64_t first, int64_t last) {
    sqlite::Statement row = database_.prepare(
        "SELECT step, loss_scale, layer, policy, divergence, output_error, gradient_error, gradient_cosine,"
        " gradient_norm, lost_updates, outputs, largest_output, gradients, largest_gradient, updates, largest_update"
        " FROM probes WHERE run = ? AND step BETWEEN ? AND ? ORDER BY step, place");
    std::vector<ProbeRecord> probes;
    for (row.with(id, first, last); row.next();) {
        if (probes.empty() || probes.back().step != row.integer(0)) probes.push_back({row.integer(0), row.real(1)});
        Policy policy;
        if (whyRefused([&] { policy = Policy::parse(row.string(3)); })) refuseAsDamaged();
        probes.back().layers.push_back(
            {row.string(2), policy, row.optionalReal(4), row.optionalReal(5), row.optionalReal(6), row.optionalReal(7),
             row.optionalReal(8), row.optionalReal(9), exponentsIn(row.string(10), row.real(11)),
             exponentsIn(row.string(12), row.real(13)), exponentsIn(row.string(14), row.real(15))});
    }
    return probes;
}

AnswersRecord Store::readAnswers(int64_t id) {
    sqlite::Statement row =
        database_.prepare("SELECT are_classes, examples, targets, own, twin, classes FROM answers WHERE run = ?");
    AnswersRecord answers;
    if (!row.with(id).next()) return answers;
    const auto parse = [&] {
        answers = {row.integer(0) != 0,   namesIn(row.string(1)), row.numbers<float>(2),
                   row.numbers<float>(3), row.numbers<float>(4),  namesIn(row.string(5))};
    };
    if (whyRefused(parse)) refuseAsDamaged();
    return answers;
}

std::multimap<std::string, int64_t> Store::readOverflowSnapshotSteps(int64_t id) {
    sqlite::Statement row = database_.prepare("SELECT layer, step FROM checkpoints WHERE run = ? AND NOT of_twin");
    std::multimap<std::string, int64_t> steps;
    for (row.with(id); row.next();) steps.emplace(row.string(0), row.integer(1));
    return steps;
}

Weights Store::readState(int64_t id, int64_t step, bool ofTwin) {
    sqlite::Statement row = database_.prepare(
        "SELECT name, shape, dtype, elements FROM checkpoint_tensors WHERE run = ? AND step = ? AND of_twin = ?");
    Weights state;
    for (row.with(id, step, ofTwin); row.next();) {
        const Array& array = state[row.string(0)] = {row.numbers<int64_t>(1), valuesIn(row, 3, row.string(2))};
        within(database_.path().string(), [&] { requireWithinLimits(array.shape); });
        if (array.size() != std::visit([](const auto& values) { return std::ssize(values); }, array.values))
            refuseAsDamaged();
    }
    return state;
}

OverflowSnapshot Store::overflowSnapshot(int64_t id, int64_t step) {
    sqlite::Statement row = database_.prepare(
        "SELECT layer, policies, learning_rate, twin_loss, loss_scale, scale_good_steps, skips_in_a_row, good_steps"
        " FROM checkpoints WHERE run = ? AND step = ? ORDER BY of_twin");
    const auto snapshot = [&](bool ofTwin) {
        return TrainerSnapshot{
            readState(id, step, ofTwin), {row.real(4), row.integer(5), row.integer(6)}, row.integer(7)};
    };
    if (!row.with(id, step).next())
        refuse("{}: run {} has no checkpoint at step {}.", database_.path().string(), id, step);
    OverflowSnapshot kept{step,         row.string(0), policiesIn(row.string(1)), row.optionalReal(2), snapshot(false),
                          std::nullopt, row.real(3)};
    if (row.next()) kept.twin = snapshot(true);
    return kept;
}

}  // namespace mantissa
