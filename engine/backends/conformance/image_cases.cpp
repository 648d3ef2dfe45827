#include "engine/backends/conformance/case_writer.h"

namespace mantissa::conformance {
namespace {

class ImageCases : CaseWriter {
public:
    using CaseWriter::CaseWriter;

    void write() {
        draws();
        pads();
        resamplings();
        warps();
        narrowCoordinates();
    }

private:
    void draws() {
        using enum Draw::Kind;
        for (const Draw::Kind kind : {Uniform, UniformInt, Normal}) {
            begin("draws of kind {}", static_cast<int>(kind));
            emit(Draw{kind, {-2, 5}, {0, 1}, true, RandomKey(3), program().scalars(), out({5, 2}, kFloat32)});
            emit(Draw{kind, {-2, 5}, {0, 1}, false, RandomKey(4), program().scalars(), out({1, 33001}, kFloat32)});
        }
    }

    void pads() {
        begin("padding, cropping and both");
        emit(Pad{-1, -3, in({3, 5, 7, 3}), out({3, 8, 11, 3})});
        emit(Pad{2, 1, in({3, 5, 7, 3}), out({3, 2, 3, 3})});
        emit(Pad{-2, 4, in({3, 5, 7, 19}), out({3, 4, 9, 19})});
        emit(Pad{-2, -1, in({2, 1, 1, 1}), out({2, 4, 3, 1})});
    }

    void resamplings() {
        using enum Filter;
        for (const Filter filter : {Nearest, Bilinear, Bicubic, Lanczos3, Lanczos5}) {
            for (const auto [from, to, inner] :
                 {std::array<int64_t, 3>{7, 18, 3}, {23, 6, 1}, {12, 8, 21}, {1, 4, 2}}) {
                begin("filter {} from {} to {}", static_cast<int>(filter), from, to);
                const ResampleOptions options{filter, inner == 1, wide_};
                emit(Resample{options, in({3, from, inner}), out({3, to, inner})});
                emit(Resample{options, in({3, to, inner}), out({3, from, inner}), true});
            }
        }
        begin("one large picture");
        emit(Resample{{Bilinear, false, wide_}, in({1, 31, 603}), out({1, 57, 603})});
    }

    void warp(const WarpOptions& options, Fill amounts, int64_t each, const Shape& source, const Shape& result) {
        const TensorId given = in({source[0], each}, amounts, kFloat32);
        emit(Warp{options, given, in(source), out(result)});
        emit(Warp{options, given, in(result), out(source), true});
    }

    void warps() {
        using enum WarpOptions::Kind;
        begin("flips and crops");
        warp({.kind = Flip, .coordinates = wide_}, Mask, 2, {7, 4, 5, 3}, {7, 4, 5, 3});
        warp({.kind = Crop, .coordinates = wide_}, Classes, 2, {5, 6, 7, 2}, {5, 4, 5, 2});
        for (const FillMode fill : {FillMode::Reflect, FillMode::Wrap, FillMode::Nearest, FillMode::Constant}) {
            for (const bool bilinear : {false, true}) {
                begin("fill mode {}{}", static_cast<int>(fill), bilinear ? ", bilinear" : "");
                warp({Shift, bilinear, fill, 0.5, wide_}, Signed, 2, {3, 2, 9, 1}, {3, 2, 9, 1});
                warp({Zoom, bilinear, fill, 0.5, wide_}, Fraction, bilinear ? 2 : 1, {3, 7, 6, 5}, {3, 7, 6, 5});
                warp({Rotate, bilinear, fill, 0.5, wide_}, Small, 1, {3, 5, 13, 3}, {3, 5, 13, 3});
            }
        }
        begin("one large turn");
        warp({Rotate, true, FillMode::Reflect, 0, wide_}, Small, 1, {1, 101, 113, 3}, {1, 101, 113, 3});
    }

    void narrowCoordinates() {
        if (format_ == wide_) return;
        begin("coordinates in the compute format");
        emit(Resample{{Filter::Bilinear, false, format_}, in({1, 601, 2}), out({1, 331, 2})});
        emit(Warp{{WarpOptions::Kind::Zoom, true, FillMode::Reflect, 0, format_},
                  in({2, 1}, Small, kFloat32),
                  in({2, 3, 601, 1}),
                  out({2, 3, 601, 1})});
    }
};

}  // namespace

void addImageCases(Format format, std::vector<Case>& cases) {
    ImageCases(format, cases).write();
}

}  // namespace mantissa::conformance
