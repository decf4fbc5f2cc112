/* crc.h: CRC-32C. */
#pragma once

#include <isa-l/crc.h>

#include "base/base.h"

/* `crc` is that of the bytes before these, or 0. */
static inline uint32_t crc32c(uint32_t crc, slice bytes) {
    crc = ~crc;
    for (size_t done = 0; done < bytes.len; done += GIB)
        crc = crc32_iscsi((unsigned char *)bytes.ptr + done, (int)MIN(bytes.len - done, GIB), crc);
    return ~crc;
}
