#include "engine/io/array_digest.h"

#include <QCryptographicHash>

#include "engine/io/array_files.h"

namespace mantissa {

std::string digestOfArrays(const Weights& arrays, const std::string& prefix) {
    // Projects and stores hold these digests, so the way in which they are made is part of their formats.
    QCryptographicHash hash(QCryptographicHash::Sha1);
    hash.addData(QByteArray::fromStdString(prefix));
    for (const auto& entry : arrays) {
        const std::string_view bytes = rawBytesOf(entry.second);
        hash.addData(QByteArray::fromRawData(bytes.data(), static_cast<qsizetype>(bytes.size())));
    }
    return hash.result().toHex().toStdString();
}

}  // namespace mantissa
