#include <future>
#include <set>

#include "engine/runs/explain_run.h"
#include "engine/runs/exports/csv_and_jsonl_logs.h"
#include "engine/runs/exports/json_fields.h"
#include "engine/runs/store/schema.h"
#include "engine/runs/store/store_writer.h"
#include "tests/support/models.h"
#include "tests/support/suites.h"

using namespace mantissa;
using namespace mantissa::testing;

namespace {

const Path kReleasedStore = Path(MANTISSA_SOURCE_DIR) / "tests/fixtures/released/d791957/runs.sqlite";
constexpr double kInfinity = std::numeric_limits<double>::infinity();

const std::vector<Record> kRecords{
    {0, StepRecord{1, 0.1, 32768, 0.5, false, 0.25, 0.0, 2}},
    {0, StepRecord{2, NAN, 32768, 0.5, true, -kInfinity, std::nullopt, 3}},
    {0, EventRecord{EventType::Skip, 2, "It reached 81,920; \"too much\".", "dense", StepPass::Backward}},
    {0, ValidationRecord{2, {{MetricKind::Loss, kInfinity, 0.5}, {MetricKind::Accuracy, 0.75}}}},
    {0, EndRecord{RunStatus::Finished, 2, 1, 2.5}},
};

int64_t beginRun(const Path& path, const std::string& variant = "half") {
    RunInfo info{.title = "'); DROP TABLE runs; --", .variant = variant};
    Store(path, Store::Access::CreateIfMissing).begin(info, "{\"a\": 1}", "{}");
    return info.id;
}

std::string csvOf(Store& store, const std::vector<int64_t>& ids) {
    std::string table;
    writeCsv({store, ids}, LogTable::Steps, [&](std::string_view line) { table += line; });
    return table;
}

/// Lists every column of every table, in order.
std::string columnsOf(const Path& store) {
    sqlite::Database database(store, false);
    sqlite::Statement row = database.prepare(
        "SELECT t.name || '.' || c.name || ' ' || c.type || ' ' || c.\"notnull\" FROM sqlite_master t,"
        " pragma_table_info(t.name) c WHERE t.type = 'table' ORDER BY t.name, c.cid");
    std::vector<std::string> columns;
    while (row.next()) columns.push_back(row.string(0));
    return joined(columns);
}

}  // namespace

class StoreTest : public QObject {
    Q_OBJECT

private Q_SLOTS:
    void aRunComesBackWholeWithItsNansAndInfinities() {
        const TempDir folder;
        const Path path = folder / "new/runs.sqlite";
        StoreWriter writer(path, {beginRun(path, "=1+1")});
        for (const Record& record : kRecords) writer.post(record);
        writer.finish();

        Store store(path, Store::Access::Existing);
        const RunLog run = store.load(store.find("last"));
        QCOMPARE(run.info.title, "'); DROP TABLE runs; --");
        QCOMPARE(store.readProjectJson(1), "{\"a\": 1}");
        QCOMPARE(csvOf(store, {1}),
                 "run,variant,step,loss,loss_scale,skipped,twin_loss,divergence,learning_rate,step_ms,val_loss,twin_"
                 "val_loss,val_accuracy,event\n"
                 "1,'=1+1,1,0.1,32768,0,0.25,0,0.5,2,,,,\n"
                 "1,'=1+1,2,nan,32768,1,-inf,,0.5,3,inf,0.5,0.75,\"It reached 81,920; \"\"too much\"\".\"\n");
        QCOMPARE(jsonLine(stepFields(run.steps[1])),
                 R"({"step": 2, "loss": "nan", "loss_scale": 32768, "skipped": true, "twin_loss": "-inf"})");
        VERIFY_CONTAINS(
            QString::fromStdString(jsonLine(summaryFields(store.list().at(0)))),
            R"({"run": 1, "status": "finished", "steps": 2, "skipped_steps": 1, "step_ms": 2.5, "val_loss": "inf")");
    }

    void probesFindingsAnswersAndOverflowSnapshotsComeBackWhole() {
        const TempDir folder;
        const int64_t id = beginRun(folder / "a");
        const ProbeRecord probe{3,
                                1024,
                                {{"a",
                                  kMixedFloat16,
                                  0.5,
                                  0.25,
                                  kInfinity,
                                  1.0,
                                  2.0,
                                  std::nullopt,
                                  {-20, {1, 0, 7}, 4, 0, 0, 8, 0, 3e-6},
                                  {0, {}, 5}},
                                 {"b"}}};
        const Finding finding{FindingKind::BadData, "its data", -kInfinity, kFloat8E4m3, 0};
        const OverflowSnapshot kept{
            2,
            "a",
            {kMixedFloat16, {{"b", {}}}, UpdateMode::Kahan},
            0.5,
            {{{"a/kernel", {{2}, std::vector{1.5F, 2.5F}}}, {"a/count", {{}, std::vector<int32_t>{7}}}}, {64, 1, 2}, 3},
            TrainerSnapshot{{{"a/kernel", arrayOf({2}, {0.1, 0.2})}}, {}, 4},
            0.75};
        Store store(folder / "a", Store::Access::Existing);
        store.append({id}, {{0, probe},
                            {0, EventRecord{EventType::Finding, 2, "", "a", StepPass::Forward, finding}},
                            {0, std::make_shared<const OverflowSnapshot>(kept)},
                            {0, PredictionsRecord{true, {"line 2", "\"b\".png"}, {0, 1}, {1, 1}, {}, {"no", "yes"}}}});
        const RunLog run = store.load(id);
        QVERIFY(run.probes == std::vector{probe});
        const Finding found = run.events.at(0).finding.value_or(Finding{});
        QVERIFY(found.kind == finding.kind && found.value == finding.value && found.format == finding.format &&
                found.row == 0);
        QVERIFY(run.predictions.examples.at(1) == "\"b\".png" && run.predictions.own.size() == 2 &&
                run.predictions.twin.empty() && run.predictions.classes.at(1) == "yes");
        const OverflowSnapshot back =
            store.checkpoints().loadOverflowSnapshot(id, run.overflowSnapshots.find("a")->second);
        QVERIFY(back.policies == kept.policies && back.learningRate == 0.5 &&
                back.trainer.state == kept.trainer.state && back.trainer.scaler.scale == 64 &&
                back.trainer.goodSteps == 3);
        QVERIFY(back.twin && kept.twin && back.twin->state == kept.twin->state && back.twinLoss == 0.75);
    }

    void aChangedRunSaysSoInEveryList() {
        const TempDir folder;
        Store store(folder / "a", Store::Access::CreateIfMissing);
        const auto listedAfter = [&](const std::vector<EventRecord>& events) {
            RunLog live{{.variant = "half", .policy = {kMixedFloat16}}};
            store.begin(live.info, "{}", "{}");
            for (const EventRecord& event : events) {
                store.append({live.info.id}, {{0, event}});
                live.append({0, event});
            }
            std::set<std::string> names;
            for (const RunLog& run : {live, store.list().back(), store.load(live.info.id)})
                names.insert(run.info.label() + ": " + run.info.describePolicy());
            return joined(names, " or ");
        };
        // None has a message, so nothing here can depend on one.
        const auto change = [](int64_t step, Change made) {
            return EventRecord{.type = EventType::Change, .step = step, .change = std::move(made)};
        };
        const EventRecord policy = change(7, {Policies{}});
        const EventRecord fix{
            .type = EventType::Fix, .step = 3, .layer = "a", .change = Change{Policies{kMixedFloat16, {{"a", {}}}}}};
        QCOMPARE(listedAfter({{EventType::Skip, 2, "", "a", StepPass::Forward}}), "half: mixed_float16");
        QCOMPARE(listedAfter({fix}), "half (widened): mixed_float16, widened after step 3");
        VERIFY_CONTAINS(QString::fromStdString(jsonLine(summaryFields(store.list().back()))),
                        R"("changes": [{"after_step":3,"kind":"widened","policy":"mixed_float16 with 1 override"}])");
        QCOMPARE(store.list().back().info.policy, PolicySummary{kMixedFloat16});
        QCOMPARE(listedAfter({policy}), "half (changed): mixed_float16, changed to float32 after step 7");
        QCOMPARE(listedAfter({fix, policy}), "half (widened): mixed_float16, widened, 2 changes, now float32");
        QCOMPARE(listedAfter({change(5, {.learningRate = 0.1})}),
                 "half (changed): mixed_float16, learning rate changed after step 5");
    }

    void aRunThatIsNotThereIsRefused() {
        const TempDir folder;
        beginRun(folder / "a");
        for (const char* reference : {"2", "1x", "", "-1"}) {
            VERIFY_CONTAINS(refusalOf([&] { Store(folder / "a", Store::Access::Existing).find(reference); }),
                            "there is no run");
        }
    }

    void filesThatAreNotOursAreRefusedAndLeftUntouched() {
        const TempDir folder;
        sqlite::Database(folder / "foreign", true).execute("CREATE TABLE notes (words)");
        beginRun(folder / "newer");
        folder.write("cut", contentsOf(folder / "newer").substr(0, 5000));
        sqlite::Database(folder / "newer", false)
            .execute(fmt::format("PRAGMA user_version = {}", kStoreVersion + 1).c_str());
        beginRun(folder / "unreleased");
        sqlite::Database(folder / "unreleased", false).execute("PRAGMA user_version = 3");
        folder.write("text", std::string(200, 'a'));
        for (const auto& [name, cause] : {std::pair{"foreign", "not a Mantissa store"},
                                          {"text", "not a Mantissa store"},
                                          {"newer", "newer Mantissa"},
                                          {"unreleased", "before the first release"},
                                          {"cut", "cut off"}}) {
            const Path path = folder / name;
            const std::string before = contentsOf(path);
            VERIFY_CONTAINS(refusalOf([&] { beginRun(path); }), cause);
            QCOMPARE(contentsOf(path), before);
        }
    }

    void anEventIsKnownByItsTypeWhateverItsMessageSays() {
        const TempDir folder;
        const int64_t id = beginRun(folder / "a");
        const Cause cause{"a", StepPass::Forward, "", {FindingKind::ForwardOverflow}};
        Store store(folder / "a", Store::Access::Existing);
        store.append({id}, {{0, EventRecord::about(cause, EventType::TwinFailure, 1, "Step 1 skipped.")},
                            {0, EventRecord::about(cause, EventType::Skip, 2, "Any words at all.")}});
        const Explanation explanation = explain(store.load(id));
        QCOMPARE(explanation.cause.value_or(EventRecord{}).step, 2);
        QVERIFY(explanation.findings.size() == 1 && explanation.verdict.reason == Verdict::Reason::Float32Fails);
    }

    void aMetricKeepsItsKindAndOutput() {
        const TempDir folder;
        const int64_t id = beginRun(folder / "a");
        Store store(folder / "a", Store::Access::Existing);
        store.append(
            {id},
            {{0, ValidationRecord{
                     1, {{MetricKind::Loss, 1, {}, "top_accuracy"}, {MetricKind::Accuracy, 0.5, {}, "a_loss"}}}}});
        const RunLog run = store.load(id);
        const Metric& headline = headlineMetric(run.validations.at(0));
        QVERIFY(headline.output == "a_loss" && headline.name() == "val_a_loss_accuracy" &&
                higherIsBetter(headline.kind));
        QCOMPARE(run.validations[0].metrics[0].output, "top_accuracy");
    }

    void aStoreIsNotUpgradedWhileAnOlderVersionTrainsInIt() {
        const TempDir folder;
        const Path path = folder.write("old", contentsOf(kReleasedStore));
        sqlite::Database(path, false).execute("UPDATE runs SET status = 'running' WHERE id = 3");
        const auto version = [&] { return sqlite::Database(path, false).queryInteger("PRAGMA user_version"); };
        {
            const RunLock olderVersion(path);
            QVERIFY(olderVersion.tryLock(3));
            QCOMPARE(Store(path, Store::Access::Existing).summary(3).totals.status, RunStatus::Running);
            VERIFY_CONTAINS(refusalOf([&] { beginRun(path); }), "still training run 3");
            QCOMPARE(version(), 4);
        }
        QCOMPARE(beginRun(path), 4);
        QCOMPARE(version(), kStoreVersion);
    }

    void aStoreOfFormat6GainsTheRankOfEvents() {
        const TempDir folder;
        const Path path = folder / "runs.sqlite";
        const int64_t id = beginRun(path);
        sqlite::Database(path, false)
            .execute(
                "ALTER TABLE events DROP COLUMN rank; ALTER TABLE probes DROP COLUMN recipes; PRAGMA user_version = 6");
        Store store(path, Store::Access::Existing);
        store.append({id}, {{0, EventRecord{.type = EventType::Skip, .finding = Finding{.rank = 3}}}});
        QCOMPARE(store.load(id).events.at(0).finding.value_or(Finding{}).rank, 3);
    }

    void aReleasedStoreIsMigratedToTypedColumns() {
        const TempDir folder;
        const Path path = folder.write("old", contentsOf(kReleasedStore));
        // The sample has notices, findings and skips. These are the other rows that format 4 was written with.
        sqlite::Database(path, false).execute(R"sql(
            UPDATE runs SET policy = 'mixed_e4m3+saturate with 12 overrides and stochastic updates',
                arithmetic = 'float32: native, mxfp8 operands: emulated' WHERE id = 1;
            INSERT INTO events (run, step, layer, pass, message, kind, change) VALUES
            (1, 1, 'a', 'forward', 'The float32 twin stopped at step 1, so precision is not the only fault.', 'not-a-number', ''),
            (1, 2, '', 'change', 'After step 2, the learning rate became 0.5.', '',
                '{"learning_rate": 0.5, "policies": {"policy": "float16", "layer_policies": {}, "update": "nearest"}}'),
            (1, 3, '', 'change', 'After step 3, the learning rate became 0.1; the policy became bfloat16.', '',
                '{"learning_rate": 0.1, "policies": {"policy": "bfloat16", "layer_policies": {}, "update": "nearest"}}'),
            (1, 4, 'a', 'change', 'Fixed for step 5: a took float32.', '',
                '{"policies": {"policy": "bfloat16", "layer_policies": {"a": "float32"}, "update": "nearest"}}'))sql");
        Store store(path, Store::Access::Existing);
        const auto typesOf = [&](int64_t id) {
            std::vector<std::string> types;
            for (const EventRecord& event : store.load(id).events) types.push_back(kEventTypes.of(event.type));
            return QString::fromStdString(joined(types));
        };
        QCOMPARE(typesOf(1), "notice, twin-failure, change, change, fix");
        QVERIFY(typesOf(2).startsWith("notice, finding, skip, skip"));
        QCOMPARE(typesOf(2).count("skip"), store.summary(2).totals.skippedSteps);

        const RunInfo first = store.summary(1).info;
        QCOMPARE(first.policy, (PolicySummary{Policy::parse("mixed_e4m3+saturate"), 12, UpdateMode::Stochastic}));
        QCOMPARE(first.arithmetic.describe(), "float32: native, mxfp8 operands: emulated");
        QVERIFY(first.changes.at(0).kind == ChangeSummary::Kind::LearningRate &&
                first.changes.at(1).kind == ChangeSummary::Kind::Policy);
        QCOMPARE(store.summary(3).info.policy, (PolicySummary{{kBfloat16, kBfloat16}, 0, UpdateMode::Kahan}));

        beginRun(folder / "new");
        QCOMPARE(columnsOf(path), columnsOf(folder / "new"));
        store.append({beginRun(path)}, {{0, StepRecord{.step = 1, .lostUpdates = 0.25}}});
        QCOMPARE(store.load(4).steps.at(0).lostUpdates, 0.25);
        VERIFY_CONTAINS(QString::fromStdString(csvOf(store, {1, 4})), ",event,lost_updates,name\n");
        QVERIFY(!store.load(1).steps.at(0).lostUpdates);
        // One has finished, and the other was stored without the settings that it was launched with.
        QVERIFY(!store.summary(1).canResume && !store.summary(4).canResume);
        store.remove({1}, false);
        QCOMPARE(store.list().size(), 3U);
    }

    void aRunIsGoingOnlyWhileAProcessHoldsIt() {
        const TempDir folder;
        Store store(folder / "a", Store::Access::CreateIfMissing);
        {
            const RunLock runLock(folder / "a");
            RunInfo info;
            store.begin(info, "{}", "{}", Store::Resumable{{}, runLock});
            QCOMPARE(store.summary(1).totals.status, RunStatus::Running);
            QVERIFY(!RunLock(folder / "a").tryLock(1));
            store.copyTo(folder / "home");
            QCOMPARE(Store(folder / "home", Store::Access::Existing).summary(1).totals.status, RunStatus::Interrupted);
        }
        QCOMPARE(store.summary(1).totals.status, RunStatus::Interrupted);
    }

    void aLongLogComesInShortChunksWithNothingLost() {
        constexpr int64_t kSteps = 20'000;
        const TempDir folder;
        const int64_t id = beginRun(folder / "a");
        std::vector<Record> records{{0, EventRecord::notice(0, "first")}};
        for (int64_t step = 1; step <= kSteps; ++step) {
            records.insert(records.end(), {{0, StepRecord{step}},
                                           {0, ValidationRecord{step, {{MetricKind::Loss, 1}}}},
                                           {0, EventRecord::notice(step, "e")}});
            if (step <= 100) records.push_back({0, ProbeRecord{step, 1, std::vector<LayerStatistics>(100, {"a"})}});
        }
        Store store(folder / "a", Store::Access::Existing);
        store.append({id}, records);
        size_t total = 0;
        store.forEachChunk(id, true, [&](const RunLog& chunk) {
            QVERIFY(chunk.steps.size() < 5000 && chunk.probes.size() < 50);
            total += chunk.records(0).size();
        });
        QCOMPARE(total, records.size());
        const QString table = QString::fromStdString(csvOf(store, {id}));
        QVERIFY(table.count(",1,e\n") == kSteps - 1 && table.count(",1,first e\n") == 1);
    }

    void severalWritersCanCreateOneStoreAtOnce() {
        const TempDir folder;
        std::vector<std::future<int64_t>> writers(8);
        for (auto& writer : writers) writer = std::async(std::launch::async, [&] { return beginRun(folder / "a"); });
        int64_t sumOfIds = 0;
        for (auto& writer : writers) sumOfIds += writer.get();
        QCOMPARE(sumOfIds, 36);
    }
};

REGISTER_TEST_CLASS(StoreTest)
#include "store_test.moc"
