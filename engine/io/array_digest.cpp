#include "engine/io/array_digest.h"

#include <QCryptographicHash>

namespace mantissa {

std::string digestOfArrays(const Weights& arrays, const std::string& prefix) {
    // Projects and stores hold these digests, so the way in which they are made is part of their formats.
    QCryptographicHash hash(QCryptographicHash::Sha1);
    hash.addData(QByteArray::fromStdString(prefix));
    for (const auto& entry : arrays) {
        forEachPartAsBytes(entry.second.values, [&](std::span<const std::byte> bytes) {
            hash.addData(QByteArray::fromRawData(reinterpret_cast<const char*>(bytes.data()),
                                                 static_cast<qsizetype>(bytes.size())));
        });
    }
    return hash.result().toHex().toStdString();
}

}  // namespace mantissa
