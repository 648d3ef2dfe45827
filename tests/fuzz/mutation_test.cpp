// Seeded damage to every kind of file but Keras's, and to what people type. Each must be read or refused.

#include <QBuffer>
#include <QImage>
#include <QTemporaryDir>
#include <fstream>

#include "app/lessons/claims.h"
#include "engine/backends/reference/reference_backend.h"
#include "engine/data/array_source.h"
#include "engine/data/images/image_file.h"
#include "engine/data/starter_model.h"
#include "engine/io/array_files.h"
#include "engine/io/project/project_file.h"
#include "engine/io/project/project_json.h"
#include "engine/io/zip_archive.h"
#include "engine/numerics/number_representation.h"
#include "engine/runs/comparison/sweep.h"
#include "engine/runs/comparison/text_tables.h"
#include "engine/runs/explain_run.h"
#include "engine/runs/exports/csv_and_jsonl_logs.h"
#include "engine/runs/exports/repeat_command.h"
#include "engine/runs/exports/tensorboard.h"
#include "engine/runs/store/serialization.h"
#include "engine/runs/watched/job_log.h"
#include "engine/runs/watched/watched_run.h"
#include "engine/support/overloaded.h"
#include "engine/training/experiment.h"
#include "engine/training/preflight_checks.h"
#include "tests/fuzz/mutations.h"
#include "tests/support/suites.h"

using namespace mantissa;
using namespace mantissa::testing;

namespace {

template <class Items>
const auto& anyOf(const Items& items, Random& random) {
    return *std::next(std::begin(items), random() % std::size(items));
}

/// Damages text but mostly leaves it readable: a span is deleted, repeated, or replaced by an awkward token.
std::string mutatedText(std::string text, Random& random) {
    static const std::vector<std::string> kAwkward{"",
                                                   ",",
                                                   ";",
                                                   "\t",
                                                   "\n",
                                                   "\r",
                                                   "\"",
                                                   "-",
                                                   ".",
                                                   ":",
                                                   "+",
                                                   "=",
                                                   "(",
                                                   "[",
                                                   "e",
                                                   "nan",
                                                   "-inf",
                                                   "1e999",
                                                   "0",
                                                   "99999999999999999999",
                                                   "2147483648",
                                                   "\xEF\xBB\xBF",
                                                   "\xFF\xFE",
                                                   "\xC3",
                                                   std::string(1, '\0')};
    if (random() % 5 == 0) return mutated(text, random);
    for (uint64_t changes = 1 + random() % 3; changes > 0 && !text.empty(); --changes) {
        const size_t at = random() % text.size(), length = random() % 4 == 0 ? random() % 40 : random() % 3;
        text.replace(at, length,
                     random() % 4 == 0 ? text.substr(random() % text.size(), length) : anyOf(kAwkward, random));
    }
    return text;
}

/// Returns a stateful model whose run skips steps, is probed, validated and changed, and keeps its best weights.
Project smallProject() {
    return parseProject(R"({"mantissa_project": 1, "title": "Small", "model": {"outputs": ["head"], "layers": [
        {"name": "x", "class": "InputLayer", "config": {"batch_shape": [null, 2, 2]}},
        {"name": "up", "class": "Rescaling", "inputs": ["x"], "config": {"scale": 9000}},
        {"name": "rnn", "class": "SimpleRNN", "inputs": ["up"], "config": {"units": 2, "stateful": true}},
        {"name": "head", "class": "Dense", "inputs": ["rnn"], "config": {"units": 2}}]},
        "training": {"losses": [{"output": "head", "class": "SparseCategoricalCrossentropy"}], "batch_size": 2,
        "steps": 8, "replicas": 2, "probe_every": 2, "shuffle": false,
        "early_stopping": {"patience": 9, "restore_best_weights": true}},
        "variants": [{"name": "half", "policy": "mixed_float16", "loss_scale": {"initial": 2}}]})",
                        {});
}

std::vector<Record> recordsOfTraining(const std::vector<Checkpoint>& resumed = {}) {
    const Project project = smallProject();
    std::vector<float> values(24, 1e-4F);
    values[9] = 10;
    const Batch rows{6, {{"x", {{6, 2, 2}, values}}}, {{"head", {{6}, std::vector<int32_t>{0, 1, 0, 1, 1, 0}}}}};
    ArraySource source({rows, sliceRows(rows, 0, 2)}, project.training);
    const auto backend = makeReferenceBackend();
    Experiment experiment({project.graph,
                           *project.weights,
                           project.training,
                           project.variants,
                           true,
                           0,
                           true,
                           nullptr,
                           {{2, {.learningRate = 0.01}}},
                           CheckpointRule{.everySteps = 6, .whenEnded = false}},
                          source, *backend);
    if (!resumed.empty()) experiment.resume(resumed);
    std::vector<Record> records;
    RunControl control;
    experiment.run(control, [&](const Record& record) { records.push_back(record); });
    return records;
}

void readEverythingIn(const Path& path, const Path& folder) {
    Store store(path, Store::Access::Existing);
    for (const RunLog& listed : store.list()) {
        const int64_t id = listed.info.id;
        const RunLog run = store.load(id);
        explain(run);
        for (const auto& entry : run.overflowSnapshots) store.checkpoints().loadOverflowSnapshot(id, entry.second);
        for (const ProbeRecord& probe : run.probes) probeTable(worstFirst(probe));
        const Comparison comparison({ComparedRun::load(store, id), ComparedRun::load(store, id)});
        resultsTable(comparison);
        findDisagreements(comparison, 5);
        const ExportSource source{store, {id}};
        for (const LogTable table : {LogTable::Steps, LogTable::Probes, LogTable::Events})
            writeCsv(source, table, [](std::string_view) {});
        saveTensorBoard(source, folder / "board");
        commandToRepeat(loadReportedRuns(source).front(), "run");
        if (const StoredCheckpoint checkpoint = store.checkpoints().load(id); !checkpoint.metadata.empty())
            deserializeCheckpoint(checkpoint.metadata, checkpoint.tensors);
        store.checkpoints().rewind({id});
    }
}

}  // namespace

class MutationTest : public QObject {
    Q_OBJECT

    QTemporaryDir folder_;

    Path pathOf(const std::string& name) const { return Path(folder_.path().toStdString()) / name; }
    Path written(const std::string& name, const std::string& bytes) const {
        std::ofstream(pathOf(name), std::ios::binary) << bytes;
        return pathOf(name);
    }

    /// Reads the data, builds a starter model for it, and makes the first batch.
    static void readData(const DataSpec& spec) {
        const DataSummary summary = summarizeData(spec);
        if (!summary.problem.empty()) throw InputError(summary.problem);
        const Project project = makeStarterProject(summary);
        openData(project, makeTask(project.graph, project.training).objectives).source->training(1);
    }

    std::string validStore() const {
        std::filesystem::remove(pathOf("valid"));
        {
            Store store(pathOf("valid"), Store::Access::CreateIfMissing);
            RunInfo info{.policy = {kMixedFloat16}, .hasTwin = true};
            store.begin(info, projectJson(smallProject(), {}), "{}",
                        Store::Resumable{{.changes = {{2, {{}, 0.01}}}}, RunLock(pathOf("valid"))});
            store.append({info.id}, recordsOfTraining());
        }
        return contentsOf(pathOf("valid"));
    }

private Q_SLOTS:
    void projects() {
        std::vector<std::string> samples{projectJson(smallProject(), {})};
        for (const char* name : {"fashion-augment", "seq2seq-dates", "char-transformer", "lost-updates"})
            samples.push_back(contentsOf(Path(MANTISSA_SOURCE_DIR) / fmt::format("projects/{}.mantissa", name)));
        tryDamage(400, [&](Random& random) {
            const std::string& json = anyOf(samples, random);
            const Project project = parseProject(
                random() % 6 == 0 ? mutatedText(json, random) : writeJson(mutated(parseJson(json), random)), {});
            for (const Variant& variant : project.variants)
                lowerChecked(project.graph, variant.policies, {.training = true});
            checkTrainingConfig(project);
        });
    }

    void lessons() {
        std::vector<std::string> samples;
        for (const auto& entry : std::filesystem::directory_iterator(Path(MANTISSA_SOURCE_DIR) / "resources/lessons"))
            samples.push_back(contentsOf(entry));
        std::ranges::sort(samples);
        tryDamage(300, [&](Random& random) {
            const std::string& json = anyOf(samples, random);
            const Lesson lesson =
                openLesson(written("a.lesson", random() % 6 == 0 ? mutatedText(json, random)
                                                                 : writeJson(mutated(parseJson(json), random))));
            for (const LessonStep& step : lesson.steps) checkClaims(step, evaluateAction(ShowNumber{"1"}).measurements);
        });
    }

    void jobLogs() {
        const QByteArrayList lines =
            QByteArray::fromStdString(contentsOf(Path(MANTISSA_SOURCE_DIR) / "tests/fixtures/job-log-1.jsonl"))
                .trimmed()
                .split('\n');
        tryDamage(400, [&](Random& random) {
            QByteArrayList damaged = lines;
            QByteArray& line = damaged[static_cast<qsizetype>(random() % lines.size())];
            line =
                QByteArray::fromStdString(random() % 4 == 0 ? mutatedText(line.toStdString(), random)
                                                            : writeJson(mutated(parseJson(line.toStdString()), random)))
                    .simplified();
            JobLog log(written("job.jsonl", damaged.join('\n').toStdString()));
            std::optional<WatchedRun> run;
            while (const std::optional<LogEntry> entry = log.next(true)) {
                std::visit(
                    Overloaded{[&](const JobHeader& header) { parseProject(run.emplace(header).projectJson(), {}); },
                               [&](const JobEnd& end) { judge(*run.value().totals(end).evidence); },
                               [&](const auto& other) { run.value().add(other); }},
                    *entry);
            }
        });
    }

    void arrays() {
        saveNpz(pathOf("valid.npz"),
                {{"x", {{6, 3}, std::vector<float>(18, 0.5F)}}, {"y", {{6}, std::vector<int32_t>{0, 1, 2, 0, 1, 2}}}});
        const ZipReader archive(pathOf("valid.npz"), "arrays");
        const std::string x = archive.read("x.npy", kMiB), y = archive.read("y.npy", kMiB);
        const std::string idx = std::string("\0\0\x08\x03\0\0\0\x02\0\0\0\x02\0\0\0\x03", 16) + "abcdefghijkl";
        tryDamage(200, [&](Random& random) {
            readData({written("a.npz", mutated(contentsOf(pathOf("valid.npz")), random))});
        });
        tryDamage(400, [&](Random& random) {
            const bool ofInputs = random() % 2 == 0;
            saveZip(pathOf("a.npz"), {{"x.npy", ofInputs ? mutatedText(x, random) : x},
                                      {"y.npy", ofInputs ? y : mutatedText(y, random)}});
            readData({pathOf("a.npz")});
        });
        tryDamage(400, [&](Random& random) {
            loadArray(written("a", random() % 2 == 0 ? mutated(idx, random) : mutatedText(x, random)));
        });
    }

    void tables() {
        std::string commas = "Sales\n\ndate,size,\"kind, of\",price\n", semicolons = "\xEF\xBB\xBFsize;share;kind\r\n";
        for (int i = 10; i < 28; ++i) {
            commas += fmt::format("2020-01-{},{}.5,\"{}\",${}\n", i, i * 7, i % 2 == 0 ? "a \"\"b\"\"" : "c", i * i);
            semicolons += fmt::format("1.2{}0,5;{}%;{}\r\n", i, i, i % 3 == 0 ? "ja" : "nein");
        }
        tryDamage(500, [&](Random& random) {
            const bool ofCommas = random() % 2 == 0;
            readData({.path = written("a.csv", mutatedText(ofCommas ? commas : semicolons, random)),
                      .target = ofCommas ? "price" : "kind",
                      .task = ofCommas && random() % 3 == 0 ? DataTask::Forecast : DataTask::Auto});
        });
    }

    void texts() {
        std::string pairs, prose;
        for (int i = 0; i < 20; ++i) {
            pairs += fmt::format("Go {}.\tVa là {} !\tA credit\n", i, i);
            prose += fmt::format("Über {} lines of prose.\n", i);
        }
        tryDamage(200, [&](Random& random) {
            const bool ofPairs = random() % 2 == 0;
            readData({.path = written(
                          "a.txt", mutatedText(ofPairs ? pairs : prose, random).substr(0, random() % 8 == 0 ? 5 : 999)),
                      .task = random() % 2 == 0 ? DataTask::Auto
                              : ofPairs         ? DataTask::Translation
                                                : DataTask::NextCharacter});
        });
    }

    void images() {
        QImage image(9, 7, QImage::Format_RGBA64);
        image.fill(QColor(200, 100, 50, 128));
        tryDamage(200, [&](Random& random) {
            const char* const format = anyOf(std::array{"png", "jpg", "bmp"}, random);
            QBuffer bytes;
            image.save(&bytes, format);
            readImage(written(fmt::format("a.{}", format), mutated(bytes.data().toStdString(), random)), {4, 4, 3});
        });
    }

    void whatPeopleType() {
        tryDamage(2000, [&](Random& random) {
            const auto typed = [&](std::initializer_list<const char*> samples) {
                return mutatedText(anyOf(samples, random), random);
            };
            Project project = smallProject();
            switch (random() % 4) {
                case 0:
                    roundTo(1.0 / 3, Policy::parse(typed({"mixed_e4m3+gradients:e5m2+saturate", "e8m7",
                                                          "float8_from_mixed_bfloat16"}))
                                         .compute);
                    break;
                case 1: parseNumber(typed({"-6.5e-8", "2^-14", "1/3", "0x1.8p3"})); break;
                case 2:
                    planSweep(
                        project,
                        {SweepParameter::parse(typed({"mantissa_bits=2,4,7", "training.batch_size=3,[4],\"5\""}))}, 1);
                    break;
                default:
                    applySetting(project, typed({"model.layers.rnn.config.units=64",
                                                 "variants.0.layer_policies={\"head\": \"e5m2\"}"}));
            }
        });
    }

    void storesByTheirBytes() {
        const std::string valid = validStore();
        tryDamage(150,
                  [&](Random& random) { readEverythingIn(written("a.sqlite", mutated(valid, random)), pathOf("")); });
    }

    void storesByTheirCells() {
        const std::string valid = validStore();
        const std::array kValues{"0",
                                 "-1",
                                 "9223372036854775807",
                                 "-9223372036854775808",
                                 "1e999",
                                 "'nan'",
                                 "''",
                                 "'{}'",
                                 "x'00ff'",
                                 "zeroblob(24)",
                                 "NULL",
                                 "'9 9 9 9 9 -99999 -5 9223372036854775807 9223372036854775807'"};
        tryDamage(250, [&](Random& random) {
            const Path path = written("a.sqlite", valid);
            {
                sqlite::Database database(path, false);
                std::vector<std::string> updates;
                for (auto row = database.prepare("SELECT t.name, c.name FROM sqlite_master t, "
                                                 "pragma_table_info(t.name) c WHERE t.type = 'table'");
                     row.next();)
                    updates.push_back(fmt::format("UPDATE OR IGNORE {} SET {} = ", row.string(0), row.string(1)));
                whyRefused([&] {
                    database.execute(fmt::format("{}{}", anyOf(updates, random), anyOf(kValues, random)).c_str());
                });
            }
            readEverythingIn(path, pathOf(""));
        });
    }

    void checkpointsThatGetPastTheirChecksum() {
        const StoredCheckpoint valid =
            Store(written("a.sqlite", validStore()), Store::Access::Existing).checkpoints().load(1);
        tryDamage(250, [&](Random& random) {
            recordsOfTraining(
                {deserializeCheckpoint(writeJson(mutated(parseJson(valid.metadata), random)),
                                       random() % 8 == 0 ? mutated(valid.tensors, random) : valid.tensors)});
        });
    }
};

REGISTER_TEST_CLASS(MutationTest)
#include "mutation_test.moc"
