#pragma once

#include "engine/backends/gpu/kernels/launch_patterns.h"

namespace mantissa::gpu {

template <class T>
struct SoftmaxKernel {
    In x;
    Out y;
    bool isLog;

    template <class Row>
    MANTISSA_PORTABLE void operator()(const Row& row) const {
        const MaxAccumulator<T> top = row.sum([&](const PackPosition& at) {
            const Pack<T> values = x.load<T>(at.elements);
            return sumOverLanes(at.columns, [&](Index k) { return MaxAccumulator<T>{values[k]}; });
        });
        const auto exponentials = [&](const PackPosition& at) {
            const Pack<T> values = x.load<T>(at.elements);
            return Pack<T>::of([&](Index k) { return math::exp(values[k] - top.value); });
        };
        const T total = row.sum([&](const PackPosition& at) {
            const Pack<T> values = exponentials(at);
            return sumOverLanes(at.columns, [&](Index k) { return values[k]; });
        });
        const T logTotal = std::log(total);
        row.forEach([&](const PackPosition& at) {
            const Pack<T> values = isLog ? x.load<T>(at.elements) : exponentials(at);
            y.set(at.elements,
                  Pack<T>::of([&](Index k) { return isLog ? values[k] - top.value - logTotal : values[k] / total; }));
        });
    }
};

template <class T>
struct SoftmaxGradKernel {
    In y, dy;
    Out dx;
    bool isLog;

    template <class Row>
    MANTISSA_PORTABLE void operator()(const Row& row) const {
        const T expected = row.sum([&](const PackPosition& at) {
            const Pack<T> values = y.load<T>(at.elements), gradients = dy.load<T>(at.elements);
            return sumOverLanes(at.columns, [&](Index k) { return isLog ? gradients[k] : values[k] * gradients[k]; });
        });
        row.forEach([&](const PackPosition& at) {
            const Pack<T> values = y.load<T>(at.elements), gradients = dy.load<T>(at.elements);
            dx.set(at.elements, Pack<T>::of([&](Index k) {
                       return isLog ? gradients[k] - math::exp(values[k]) * expected
                                    : values[k] * (gradients[k] - expected);
                   }));
        });
    }
};

}  // namespace mantissa::gpu
