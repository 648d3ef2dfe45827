#include "engine/io/keras/import/dtype_policy.h"

#include <algorithm>

namespace mantissa {

KerasDtype readKerasDtype(const JsonCursor& dtype) {
    if (!dtype) return {};
    if (!dtype.value().is<Config>()) return {Policy::parse(dtype.string())};

    const std::string className = dtype["class_name"].string();
    const JsonCursor config = dtype["config"];
    if (className == "QuantizedFloat8DTypePolicy") {
        return {
            Policy::parse("float8_from_" + config["source_name"].string()),
            "The saved float8 scales and their history are dropped: each tensor is scaled by its own largest value."};
    }
    constexpr std::array kClasses{"Policy", "DTypePolicy", "FloatDTypePolicy", "PolicyV1"};
    if (std::ranges::count(kClasses, className) == 0)
        refuse("its dtype is a {}, which is not supported. Use one of: {}.", className, joined(kClasses));
    KerasDtype read;
    if (config["name"]) read.policy = Policy::parse(config["name"].string());
    if (config["loss_scale"])
        read.note = "The loss scale of a PolicyV1 is dropped: loss scaling is a setting of the variant.";
    return read;
}

}  // namespace mantissa
