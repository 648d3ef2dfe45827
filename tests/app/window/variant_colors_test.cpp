// Whether five variants can be told apart, in both themes, by colour-blind eyes and in grey.

#include <QColorSpace>
#include <numeric>
#include <set>

#include "tests/support/suites.h"
#include "tests/support/window/window_driver.h"
#include "widgets/theme.h"

using namespace mantissa;
using namespace mantissa::testing;

namespace {

using Triple = std::array<double, 3>;
using Matrix = std::array<Triple, 3>;

constexpr int kVariants = 5;
constexpr Triple kLuminance{0.2126, 0.7152, 0.0722};

// The three dichromacies are those of Machado, Oliveira and Fernandes (2009). Each acts on linear RGB.
constexpr std::array<std::pair<const char*, Matrix>, 4> kEyes{{
    {"normal", {{{1, 0, 0}, {0, 1, 0}, {0, 0, 1}}}},
    {"protanopia",
     {{{0.152286, 1.052583, -0.204868}, {0.114503, 0.786281, 0.099216}, {-0.003882, -0.048116, 1.051998}}}},
    {"deuteranopia",
     {{{0.367322, 0.860646, -0.227968}, {0.280085, 0.672501, 0.047413}, {-0.011820, 0.042940, 0.968881}}}},
    {"tritanopia",
     {{{1.255528, -0.076749, -0.178779}, {-0.078411, 0.930809, 0.147602}, {0.004733, 0.691367, 0.303900}}}},
}};

Triple transformed(const Matrix& matrix, const Triple& values) {
    Triple result{};
    for (size_t i = 0; i < 3; ++i)
        result[i] = std::clamp(std::inner_product(values.begin(), values.end(), matrix[i].begin(), 0.0), 0.0, 1.0);
    return result;
}

/// Returns the CIELAB coordinates of the colour as that eye sees it.
Triple labOf(const QColor& color, const Matrix& eye) {
    constexpr Matrix kToXyzOverWhite{{{0.4339, 0.3762, 0.1899}, kLuminance, {0.0177, 0.1095, 0.8728}}};
    const QColor linear =
        QColorSpace(QColorSpace::SRgb).transformationToColorSpace(QColorSpace::SRgbLinear).map(QColor(color.rgba64()));
    Triple xyz = transformed(kToXyzOverWhite, transformed(eye, {linear.redF(), linear.greenF(), linear.blueF()}));
    for (double& each : xyz) each = each > 0.008856 ? std::cbrt(each) : 7.787 * each + 16.0 / 116;
    return {116 * xyz[1] - 16, 500 * (xyz[0] - xyz[1]), 200 * (xyz[1] - xyz[2])};
}

/// Returns the smallest CIE76 difference between two variants' colours, or between one and the plots' background.
double closestPair(const Matrix& eye) {
    std::vector<Triple> seen{labOf(theme().card, eye)};
    double closest = INFINITY;
    for (int slot = 0; slot < kVariants; ++slot) {
        const Triple own = labOf(SeriesStyle{"", slot}.color(), eye);
        for (const Triple& other : seen)
            closest = std::min(closest, std::hypot(own[0] - other[0], own[1] - other[1], own[2] - other[2]));
        seen.push_back(own);
    }
    return closest;
}

}  // namespace

class VariantColorsTest : public WindowDriver {
    Q_OBJECT

private Q_SLOTS:
    // A difference of about 2 is just noticeable.
    void fiveColorsDifferForEveryEyeInBothThemes() {
        for (const bool dark : {false, true}) {
            applyTheme(dark);
            for (const auto& [name, eye] : kEyes) QVERIFY2(closestPair(eye) > 20, name);
            QVERIFY(closestPair({kLuminance, kLuminance, kLuminance}) > 10);
        }
    }

    void variantsOfOneFormatEachHaveTheirOwnColorAndMarkerOnEveryPage() {
        openVaried([](Project& varied) {
            varied.variants.clear();
            for (const char* name : {"a", "b", "c", "d", "e"}) varied.variants.push_back({name, {kMixedBfloat16}});
        });
        for (const char* name : {"variant:b", "variant:c", "variant:d", "variant:e"}) click(name);
        runToTheEnd();
        const std::vector<SeriesStyle> styles = find<TrainPage>()->styles();
        std::set<QString> symbols, colors;
        for (const SeriesStyle& style : styles) {
            symbols.insert(style.symbol());
            colors.insert(style.color().name());
        }
        QVERIFY(symbols.size() == kVariants && colors.size() == kVariants);

        for (const char* name : {"variant:a", "variant:b", "variant:c", "variant:e"}) click(name);
        runToTheEnd();
        QCOMPARE(find<TrainPage>()->styles().at(0).color(), styles[3].color());
        click("comparePage");
        QTRY_COMPARE(find<GapChart>()->rows().size(), 1U);
        QCOMPARE(find<GapChart>()->rows()[0].style.color(), styles[3].color());
    }
};

REGISTER_TEST_CLASS(VariantColorsTest)
#include "variant_colors_test.moc"
