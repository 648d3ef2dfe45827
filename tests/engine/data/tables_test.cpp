// Tables as people save them, and what is made of their columns.

#include <QStringEncoder>
#include <QTimeZone>
#include <numeric>
#include <random>

#include "engine/data/tables/table_loader.h"
#include "engine/diagnostics/value_range.h"
#include "tests/support/models.h"
#include "tests/support/suites.h"

using namespace mantissa;
using namespace mantissa::testing;

class TablesTest : public QObject {
    Q_OBJECT

    TempDir folder_;

    LoadedArrays read(const QByteArray& bytes, DataSpec spec = {}) {
        spec.path = folder_.write("table.csv", bytes.toStdString());
        return loadTable(spec);
    }

    /// Encodes every row of a later table with the spec's fitted preprocessing.
    LoadedArrays readLater(const QByteArray& bytes, const DataSpec& spec) {
        const EncodedTable table(folder_.write("later.csv", bytes.toStdString()), spec, EncodedTable::Use::Inference);
        return {.rows = {{"x", table.encoder().inputs(table.rows())}}, .notices = table.notices()};
    }

    /// Returns a table with this header and `rows` rows.
    static QByteArray tableOf(const char* header, int rows, const std::function<std::string(int)>& row) {
        std::string table = fmt::format("{}\n", header);
        for (int i = 0; i < rows; ++i) table += row(i) + '\n';
        return QByteArray::fromStdString(table);
    }

    static QString featuresOf(const LoadedArrays& files) {
        QStringList names;
        const TablePreprocessing preprocessing = files.tablePreprocessing.value_or(TablePreprocessing{});
        for (const FeaturePreprocessing& feature : preprocessing.features) names << feature.name.c_str();
        return names.join(' ') + " -> " + preprocessing.target.c_str();
    }

private Q_SLOTS:
    void everyWayOfSavingGivesOneResult_data() {
        QTest::addColumn<QByteArray>("bytes");
        const QByteArray clean = "size,colour,price\n1.5,red,1200.25\n-2,grün,30\n,red,0.5\n4,grün,7\n";
        const auto add = [](const char* name, const QByteArray& bytes) { QTest::newRow(name) << bytes; };
        const auto with = [](QByteArray bytes, const char* old, const char* now) { return bytes.replace(old, now); };
        const QByteArray german = with(with(clean, ",", ";"), ".", ",");
        add("clean", clean);
        add("semicolons", with(clean, ",", ";"));
        add("tabs", with(clean, ",", "\t"));
        add("decimal commas", german);
        add("thousands", with(german, "1200", "1.200"));
        add("quoted thousands", with(clean, "1200.25", "\"1,200.25\""));
        add("byte-order mark", "\xEF\xBB\xBF" + clean);
        add("UTF-16", QStringEncoder(QStringEncoder::Utf16LE, QStringEncoder::Flag::WriteBom)(QString(clean)));
        add("CRLF", with(clean, "\n", "\r\n"));
        add("CR", with(clean, "\n", "\r"));
        add("no last line break", clean.chopped(1));
        add("empty rows", "\n" + with(clean, "\n", "\n\n,,\n"));
        add("title", "Prices, in May\n\n" + clean);
        add("padded title", "Prices;;\n;;\n" + german);
        add("trailing separators", with(clean, "\n", ",\n"));
        add("spaces", with(clean, ",", " , "));
        add("NA", with(clean, "\n,", "\nNA,"));
        add("total", clean + "Total,,1237.75\n");
        add("total in another column", clean + ",Total,1237.75\n");
        add("total without a label", clean + "3.5,,1237.75\n");
        add("a comment as wide as the table", "# by me, in May, for you\n" + clean);
        add("a title as wide as the table", "Report,Sales,North\n\n" + clean);
        add("trailing minus", with(clean, "-2", "2-"));
        add("pandas's index", ",size,colour,price\n0,1.5,red,1200.25\n1,-2,grün,30\n0,,red,0.5\n1,4,grün,7\n");
        add("decomposed letters", with(clean, "4,grün", "4,gru\u0308n"));
        add("all at once", "\xEF\xBB\xBF" + with("Prices\n\n" + german + ";;\n", "\n", "\r\n"));
    }

    void everyWayOfSavingGivesOneResult() {
        QFETCH(QByteArray, bytes);
        const LoadedArrays files = read(bytes, {.target = "price"});
        // A missing number is the mean of the rest.
        QCOMPARE(valuesOf(files.rows.at("x")), (std::vector<double>{1.5, 0, 1, -2, 1, 0, 3.5 / 3, 0, 1, 4, 1, 0}));
        QCOMPARE(valuesOf(files.rows.at("y")), (std::vector<double>{1200.25, 30, 0.5, 7}));
    }

    void anErrorIsNamedWithItsLine_data() {
        QTest::addColumn<QByteArray>("bytes");
        QTest::addColumn<QString>("message");
        const auto add = [](const char* bytes, const char* message) {
            QTest::newRow(message) << QByteArray(bytes) << message;
        };
        add(",,\n\n", "the table is empty");
        add("a,b\n", "but no rows");
        add("a\n1\n2\n", "only one column");
        add("a,b\n1,2\n\n3,4,5\n6,7\n", "line 4 has 3 cells, but line 1 has 2");
        add("a,b\n1,2\n3,\"4\n5,6\n", "line 3 opens a quote");
        add("a,b\n\"p,1\nq,2\n\"r\",3\ns,4\n", "line 2 opens a quote");
        add("a,b\n1,1\n2,1\n3,1\nlost,1\n4,1\n5,1\n6,2\nlost,2\n7,2\n8,2\n9,2\nlost,2\n10,2\n11,2\n",
            "line 5 has 'lost' under 'a'");
        add("a,b\n1,2\n3,4\n5,6\n1O,8\n", "line 5 has '1O' under 'a', which is not a number");
        add("a;b\n1,5;2\n2.5;3\n", "line 2 has the other decimal mark");
        add("a;b\n1.234;2\n2.345;3\n", "line 2 has '1.234' under 'a', which could be read two ways");
        add("a,b\n1,2\ninf,3\n", "line 3 has 'inf' under 'a', which is not finite");
        add("a,b\n1,x\n2,gr\xFCn\n", "line 3 is not text in UTF-8");
        add("a,b\n1,x\n2,x\n", "nothing to learn");
    }

    void anErrorIsNamedWithItsLine() {
        QFETCH(QByteArray, bytes);
        QFETCH(QString, message);
        const QString refusal = refusalOf([&] { read(bytes); });
        VERIFY_CONTAINS(refusal, message);
        VERIFY_CONTAINS(refusal, "table.csv");
    }

    void theDecimalMarkSettlesWhatIsAmbiguous() {
        const QByteArray bytes = "a;b\n1.234;2\n2.345;3\n";
        QCOMPARE(read(bytes, {.decimal = DecimalMark::Comma}).rows.at("x").at(0), 1234);
        QCOMPARE(read(bytes, {.decimal = DecimalMark::Point}).rows.at("x").at(0), 1.234);
    }

    void theTaskFollowsFromTheTargetAndCanBeChanged() {
        const QByteArray bytes = "id,a,grade\n1,0.5,7\n2,1.5,3\n3,2.5,\n4,3.5,7\n5,4.5,3\n";
        const LoadedArrays classes = read(bytes);
        QCOMPARE(classes.classes, (std::vector<std::string>{"3", "7"}));
        QCOMPARE(valuesOf(classes.rows.at("y")), (std::vector<double>{1, 0, 1, 0}));
        QCOMPARE(valuesOf(classes.rows.at("x")), (std::vector<double>{0.5, 1.5, 3.5, 4.5}));
        VERIFY_CONTAINS(QString::fromStdString(joined(classes.notices)), "no target: 1 row");
        QCOMPARE(valuesOf(read(bytes, {.task = DataTask::Regression}).rows.at("y")), (std::vector<double>{7, 3, 7, 3}));
        QCOMPARE(read(bytes, {.features = {{"id", "a"}}}).rows.at("x").shape, (Shape{4, 2}));
        QCOMPARE(read(bytes, {.task = DataTask::Reconstruction}).rows.at("x").shape, (Shape{5, 2}));
        VERIFY_CONTAINS(refusalOf([&] { read(bytes, {.target = "mark"}); }), "The table has: id, a, grade");
    }

    void onlyTheTrainingRowsDecideTheStandardisation() {
        QByteArray bytes = "a,b\n";
        for (int row = 0; row < 50; ++row) bytes += fmt::format("{},{}.5\n", row * row, row).c_str();
        const LoadedArrays files = read(bytes, {.validationSplit = 0.2, .standardize = true});
        QCOMPARE(files.heldOut.at("x").rows(), 10);
        VERIFY_NEAR(rangeOf(files.rows.at("x")).mean, 0, 1e-12);
        VERIFY_NEAR(rangeOf(files.rows.at("x")).deviation, 1, 1e-12);
        QVERIFY(rangeOf(files.heldOut.at("y")).lowest < 40);  // Not the end of a sorted file.
    }

    void anotherTableIsEncodedAsTheFirstWas() {
        DataSpec spec{.standardize = true};
        spec.tablePreprocessing = read("a,b,y\n1,p,0.5\n3,q,1.5\n", spec).tablePreprocessing;
        const LoadedArrays second = readLater("b,a\nQ,5\nnew,2\np,\n", spec);
        QCOMPARE(valuesOf(second.rows.at("x")), (std::vector<double>{3, 0, 1, 0, 0, 0, 0, 1, 0}));
        VERIFY_CONTAINS(QString::fromStdString(second.notices.at(0)),
                        "not seen in training, and count as missing: new");
    }

    void savedPreprocessingOutlastsItsTable() {
        DataSpec spec{.standardize = true};
        spec.tablePreprocessing = read("a,y\n1,cat\n3,dog\n1,emu\n3,emu\n", spec).tablePreprocessing;
        const LoadedArrays fewer = read("a,y\n12,emu\n4,cat\n", spec);
        QCOMPARE(valuesOf(fewer.rows.at("x")), (std::vector<double>{10, 2}));
        QCOMPARE(valuesOf(fewer.rows.at("y")), (std::vector<double>{2, 0}));
        VERIFY_CONTAINS(refusalOf([&] { read("a,y\n1,cat\n2,yak\n", spec); }), "line 3 has the class 'yak'");
        QCOMPARE(valuesOf(readLater("a\n5\n", spec).rows.at("x")), std::vector<double>{3});
    }

    void aLaterTableIsReadWithTheDecimalMarkOfTraining() {
        DataSpec spec;
        spec.tablePreprocessing = read("w\tlen\ty\n1.200\t2,5\ta\n150\t3,5\tb\n", spec).tablePreprocessing;
        QCOMPARE(readLater("w\tlen\n1.250\t3\n", spec).rows.at("x").at(0), 1250);
        QCOMPARE(readLater("w\tlen\n1.250\t3\n150\t2,5\n", spec).rows.at("x").at(0), 1250);
        QCOMPARE(readLater("w\tlen\n1.25\t3.5\n", spec).rows.at("x").at(0), 1.25);
        for (const char* doubtful : {"w\tlen\n1.250\t3\n150\t2.5\n", "w\tlen\n1.250\t3\n1.5\t2\n"})
            VERIFY_CONTAINS(refusalOf([&] { readLater(doubtful, spec); }),
                            "line 2 has '1.250' under 'w', which could be read two ways");
        spec.decimal = DecimalMark::Point;
        QCOMPARE(readLater("w\tlen\n1.250\t3\n150\t2.5\n", spec).rows.at("x").at(0), 1.25);

        spec = {};
        spec.tablePreprocessing = read("w,len,y\n1.200,2,a\n1.375,3,b\n", spec).tablePreprocessing;
        QCOMPARE(readLater("w;len\n1.250;3\n", spec).rows.at("x").at(0), 1.25);
        VERIFY_CONTAINS(refusalOf([&] { readLater("w;len\n1,250;3\n", spec); }), "two ways");
    }

    void idsAreNoFeatures() {
        const auto featuresWith = [&](const char* name, const std::function<int(int)>& value, int64_t inputs = 0) {
            const QByteArray bytes = tableOf(fmt::format("{},noise,label", name).c_str(), 60, [&](int i) {
                return fmt::format("{},{}.5,{}", value(i), i * 37 % 11, i < 30 ? 'a' : 'b');
            });
            return featuresOf(loadTable({folder_.write("table.csv", bytes.toStdString())}, {.input = inputs}));
        };
        const auto counting = [](int i) { return i + 1; };
        const auto scattered = [](int i) { return 1000 + i * 7 % 60 * 13; };
        for (const char* name : {"sample_id", "PassengerId", "ID_code", "Sample No.", "sampleid", "obs"})
            QCOMPARE(featuresWith(name, counting), "noise -> label");
        QCOMPARE(featuresWith("Date", scattered), "noise -> label");
        QCOMPARE(featuresWith("customerID", scattered), "noise -> label");
        QCOMPARE(featuresWith("patient_id", [](int i) { return i / 2; }), "noise -> label");
        QCOMPARE(featuresWith("acid", scattered), "acid noise -> label");
        QCOMPARE(featuresWith("store_id", [](int i) { return i % 4; }), "store_id noise -> label");
        QCOMPARE(featuresWith("area", [](int i) { return 50 + i; }), "area noise -> label");
        const QByteArray groups = tableOf("sample_id,noise,label", 100, [](int i) {
            return fmt::format("S{},{}.5,{}", i / 4, i % 7, i < 52 ? 'a' : 'b');
        });
        QCOMPARE(featuresOf(read(groups)), "noise -> label");
        // A model that has an input for it was made to take it.
        QCOMPARE(featuresWith("sample_id", counting, 2), "sample_id noise -> label");
        QCOMPARE(featuresOf(read(tableOf("x,y", 60, [](int i) { return fmt::format("{},{}", i, i * i); }))), "x -> y");
    }

    void remarksAreNoTarget() {
        const auto rolesWith = [&](const char* name, const std::function<std::string(int)>& remark) {
            return featuresOf(read(tableOf(fmt::format("size,price,{}", name).c_str(), 60, [&](int i) {
                return fmt::format("{}.5,{},{}", i % 7, 100 + i * i, remark(i));
            })));
        };
        QCOMPARE(rolesWith("Comments", [](int i) { return i % 8 == 0 ? fmt::format("seen by {}", i) : ""; }),
                 "size -> price");
        QCOMPARE(rolesWith("Comments", [](int i) { return i % 2 == 0 ? "ok" : "recheck"; }), "size Comments -> price");
        QCOMPARE(rolesWith("Bemerkung", [](int i) { return i % 9 == 0 ? "neu" : ""; }), "size Bemerkung -> price");
        QCOMPARE(rolesWith("grade", [](int i) { return i % 2 == 0 ? "very good" : "poor"; }), "size price -> grade");
    }

    void aSeriesIsLearntOldestFirst_data() {
        QTest::addColumn<QString>("header");
        QTest::addColumn<QStringList>("times");
        QTest::addColumn<bool>("canBeSorted");
        QStringList years, unixTimes, yearsAndMonths, steps, quarters, weeks, clock;
        for (int i = 0; i < 40; ++i) {
            years << QString::number(1980 + i);
            unixTimes << QString::number(1'700'000'000 + 3600 * i);
            yearsAndMonths << QString("%1,%2").arg(1999 + i / 12).arg(1 + i % 12);
            weeks << QString("%1-W%2").arg(2018 + (30 + i) / 52).arg(1 + (30 + i) % 52);
            clock << QTime(23, 40).addSecs(60 * i).toString("hh:mm");
            steps << QString::number(5 * i);
            quarters << QString("%1-Q%2").arg(1999 + i / 4).arg(1 + i % 4);
        }
        QTest::newRow("years") << "year" << years << true;
        QTest::newRow("Unix times") << "timestamp" << unixTimes << true;
        QTest::newRow("years and months") << "Year,Month" << yearsAndMonths << true;
        QTest::newRow("quarters") << "when" << quarters << true;
        QTest::newRow("weeks") << "when" << weeks << true;
        QTest::newRow("past midnight") << "when" << clock << false;
        QTest::newRow("steps") << "t" << steps << false;
        for (const char* spelling : {"yyyy-MM-dd", "yyyyMMdd", "MM/dd/yy", "d.M.yy", "dd-MMM-yy", "ddd d MMMM yyyy",
                                     "MMM-yy", "yyyy-MM", "yyyy-MM-ddThh:mm:ss'+01:00'"}) {
            QStringList dates;
            for (int i = 0; i < 40; ++i)
                dates << QLocale::c().toString(QDate(1998, 1, 20).addDays(33 * i).startOfDay(QTimeZone::utc()),
                                               spelling);
            QTest::newRow(spelling) << "when" << dates << !QByteArray(spelling).endsWith("-yy");
        }
    }

    void aSeriesIsLearntOldestFirst() {
        QFETCH(const QString, header);
        QFETCH(const QStringList, times);
        QFETCH(const bool, canBeSorted);
        std::vector<double> oldestFirst(times.size());
        std::iota(oldestFirst.begin(), oldestFirst.end(), 0);
        std::vector<std::vector<double>> orders{oldestFirst, {oldestFirst.rbegin(), oldestFirst.rend()}};
        if (canBeSorted)
            std::ranges::shuffle(orders.emplace_back(oldestFirst),
                                 std::mt19937(1));  // NOLINT(bugprone-random-generator-seed)
        for (const std::vector<double>& order : orders) {
            const QByteArray bytes = tableOf(qPrintable(header + ",sold"), 40, [&](int i) {
                return fmt::format("{},{}", times[std::lround(order[i])].toStdString(), order[i]);
            });
            QCOMPARE(valuesOf(read(bytes, {.target = "sold", .task = DataTask::Forecast}).rows.at("y")), oldestFirst);
        }
    }

    void rowsAreMovedOnlyWhereTheirTimeIsClear() {
        const LoadedArrays files =
            read("time,sold\n3.5,1\n1.5,2\n2.5,3\n", {.target = "sold", .task = DataTask::Forecast});
        QCOMPARE(valuesOf(files.rows.at("y")), (std::vector<double>{1, 2, 3}));
        const LoadedArrays countdown =
            read("time_to_failure,sold\n3,1\n2,2\n1,3\n", {.target = "sold", .task = DataTask::Forecast});
        QCOMPARE(valuesOf(countdown.rows.at("y")), (std::vector<double>{1, 2, 3}));
        const LoadedArrays byName =
            read("year,month,sold\n2021,Jan,3\n2021,Feb,4\n2020,Nov,1\n2020,Dec,2\n", {.task = DataTask::Forecast});
        QCOMPARE(valuesOf(byName.rows.at("y")), (std::vector<double>{1, 2, 3, 4}));
        const LoadedArrays twice =
            read("day,sold\n2024-01-01,1\n2024-01-02,2\n2024-01-01,3\n2024-01-02,4\n", {.task = DataTask::Forecast});
        QCOMPARE(valuesOf(twice.rows.at("y")), (std::vector<double>{1, 2, 3, 4}));
        VERIFY_CONTAINS(QString::fromStdString(joined(twice.notices)), "cannot be sorted");
    }

    void spellingsThatDifferInCaseArePointedOut() {
        VERIFY_CONTAINS(QString::fromStdString(joined(read("a,y\n1,yes\n2,Yes\n3,no\n").notices)),
                        "'Yes' and 'yes' are taken for two");
    }

    void limitsAreStated() {
        VERIFY_CONTAINS(refusalOf([&] { read(QByteArray("1,").repeated(kMaxColumns + 1)); }), "limit of 10000 columns");
        const Path large = folder_.write("large.csv", "a,b\n");
        std::filesystem::resize_file(large, kMaxTableBytes + 1);
        VERIFY_CONTAINS(refusalOf([&] { loadTable({large}); }), "limit");
    }
};

REGISTER_TEST_CLASS(TablesTest)
#include "tables_test.moc"
