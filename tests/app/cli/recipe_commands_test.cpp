#include "engine/io/array_files.h"
#include "engine/io/file_formats.h"
#include "engine/io/project/project_file.h"
#include "engine/runs/store/sqlite.h"
#include "engine/runs/store/store.h"
#include "tests/support/program.h"
#include "tests/support/suites.h"

using namespace mantissa;
using namespace mantissa::testing;

class RecipeCommandsTest : public QObject, ProgramFixture {
    Q_OBJECT

    RunLog stored(int64_t id) const { return Store(path("runs.sqlite"), Store::Access::Existing).load(id); }

    std::map<std::string, std::vector<double>> arraysIn(const std::string& name) const {
        std::map<std::string, std::vector<double>> all;
        for (const NamedArray& named : loadNpz(path(name))) all[named.name] = valuesOf(named.array);
        return all;
    }

private Q_SLOTS:
    void init() {
        folder_ = std::make_unique<TempDir>();
        Project project = smallProject(folder_->path());
        project.variants = {{"only", {kMixedBfloat16}}};
        saveProject(project, path("small.mantissa"));
    }

    void roundQuantizesAsOneOperandOfARecipe() {
        VERIFY_RUNS("round --format mxfp8 0.99 0.5");
        QCOMPARE(output_, "1\n0.5\n");
        VERIFY_RUNS("round --format mxfp8+scale-rounding:ocp 0.99 0.5");
        QCOMPARE(output_, "0.875\n0.5\n");
        VERIFY_RUNS("round --format float8 --operand dgrad.gradient 57344 9");
        QCOMPARE(output_, "57344\n8\n");
        VERIFY_RUNS("round --format mxfp4 --rounding zero 6 2.9");
        QCOMPARE(output_, "6\n2\n");
        VERIFY_REFUSED("round --format bfloat16 --operand fprop.input 1", "is for a recipe");
    }

    void aRecipesStateSurvivesABackupAndASave() {
        for (const QString recipe : {"te_delayed+layers:all+history:4", "nvfp4"}) {
            init();
            VERIFY_RUNS("train small.mantissa --steps 14 --save whole.npz --policy " + recipe);
            VERIFY_RUNS("train small.mantissa --steps 9 --save early.npz --policy " + recipe);
            VERIFY_RUNS("fork 2 --steps 14 --save resumed.npz");
            QVERIFY(arraysIn("resumed.npz") == arraysIn("whole.npz"));
            const auto isHistory = [](const auto& entry) {
                return entry.first.ends_with("_amax_history") && entry.second.at(3) > 0;
            };
            QCOMPARE(std::ranges::any_of(arraysIn("early.npz"), isHistory), recipe != "nvfp4");
        }
    }

    void explainRanksTheLayersOfAStoredRun() {
        VERIFY_RUNS("train small.mantissa --steps 3");
        const std::vector<Config> lines = ProgramRun(*folder_, {"explain", "1", "--recipe", "nvfp4", "--json"}).lines();
        QVERIFY(lines.size() > 1 && lines[0].at("harm_share").number() >= lines[1].at("harm_share").number());
        const double decibels = JsonCursor(lines[0].at("operands"))["fprop.weight"]["snr"].number();
        QVERIFY(decibels > 15 && decibels < 25);
        VERIFY_REFUSED("explain 1 --recipe nvfp4+block:32", "only the named recipes");
        VERIFY_REFUSED("explain 1 --recipe te_mxfp8", "applies to no layer");
        VERIFY_REFUSED("explain 1 --recipe fp3", "unknown recipe 'fp3'");

        VERIFY_RUNS("train small.mantissa --steps 3 --policy te_mxfp8");
        VERIFY_CONTAINS(output_, "te_mxfp8 quantizes nothing here");
    }

    void adviseDrawsTheCurveAndTakesAPointOfIt() {
        VERIFY_RUNS("advise small.mantissa --policy mxfp4 --steps 4 --narrow-share 0.5 --json");
        QCOMPARE(lastLine()["status"], Value("chosen"));
        QVERIFY(lastLine()["narrow_share"].number() >= 0.5 && lastLine()["curve"].as<Value::List>().size() > 3);
        VERIFY_REFUSED("advise small.mantissa --policy mxfp4 --narrow-share 50", "from 0 to 1");
    }

    void aRunOfFormat7KeepsTheRecipesThatItWasTrainedWith() {
        VERIFY_RUNS(
            "train small.mantissa --steps 6 --policy mxfp8 --layer-policy Dense=nvfp4 --at 8:policy=nvfp4 --set "
            "training.steps=12");
        sqlite::Database(path("runs.sqlite"), false)
            .execute("ALTER TABLE probes DROP COLUMN recipes; PRAGMA user_version = 7");
        QCOMPARE(stored(1).info.policy.global.name(), "mxfp8+scale-rounding:ocp");
        VERIFY_RUNS("fork 1 --steps 12 --save resumed.mantissa");
        const std::string project = read("resumed.mantissa"),
                          nvfp4 = "nvfp4+block:16+element-rounding:nearest+hadamard:off";
        QCOMPARE(openModel(path("resumed.mantissa")).variants.at(0).policies.global.name(), nvfp4);
        QVERIFY(project.find("\"nvfp4\",") == std::string::npos);
    }
};

REGISTER_TEST_CLASS(RecipeCommandsTest)
#include "recipe_commands_test.moc"
