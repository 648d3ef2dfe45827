// Files that a released version saved still open without loss, and give the same results.

#include "engine/io/array_files.h"
#include "tests/support/program.h"
#include "tests/support/suites.h"

using namespace mantissa;
using namespace mantissa::testing;

class ReleasedTest : public QObject, ProgramFixture {
    Q_OBJECT

    Weights arraysIn(const std::string& name) const {
        Weights arrays;
        for (NamedArray& each : loadNpz(path(name))) arrays[each.name] = std::move(each.array);
        return arrays;
    }

private Q_SLOTS:
    // The samples were computed with AVX2, and the last bits depend on that.
    void initTestCase() { qputenv("ONEDNN_MAX_CPU_ISA", "AVX2"); }

    void init() {
        folder_ = std::make_unique<TempDir>();
        std::filesystem::copy(Path(MANTISSA_SOURCE_DIR) / "tests/fixtures/released/d791957", folder_->path());
    }

    void aStoreKeepsItsRunsAndTheirLogs() {
        std::vector<Config> runs = ProgramRun(*folder_, {"runs", "--json"}).lines();
        QCOMPARE(runs.size(), 3U);
        QVERIFY(runs[0]["status"] == "finished" && runs[0].contains("name") && runs[0].contains("note"));
        QVERIFY(runs[1]["status"] == "failed" && runs[2]["policy"] == "bfloat16 with kahan updates");
        VERIFY_RUNS("export 1 2 3 --out now.csv");
        QCOMPARE(read("now.csv"), read("steps.csv"));
    }

    void aFailedRunIsExplainedAndFixed() {
        VERIFY_RUNS("explain 2 --json");
        VERIFY_CONTAINS(output_, R"("step": 15, "layer": "prediction", "pass": "forward")");
        VERIFY_RUNS("explain 2 --fix");
        VERIFY_CONTAINS(output_, "Fixed for step 15: prediction took float32");
    }

    void aStoppedRunResumesAndAProjectPredictsToTheBit() {
        if (__builtin_cpu_supports("avx2") == 0) QSKIP("This processor has no AVX2.");
        VERIFY_RUNS("resume 3 --backend cpu --threads 1 --save now.npz");
        QVERIFY(!arraysIn("now.npz").empty() && arraysIn("now.npz") == arraysIn("resumed.npz"));
        VERIFY_RUNS("predict plots.mantissa --data plots.csv --backend cpu --out answers.npz");
        QVERIFY(!arraysIn("answers.npz").empty() && arraysIn("answers.npz") == arraysIn("predicted.npz"));
    }

    void aLessonsClaimsHold() { VERIFY_RUNS("lesson 3-saw-tooth.lesson"); }
};

REGISTER_TEST_CLASS(ReleasedTest)
#include "released_test.moc"
