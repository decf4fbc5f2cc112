/* base64.h: the usual alphabet, with padding. */
#pragma once

#include <sodium/utils.h>

#include "base/slice.h"

/* With the zero byte that ends it. */
static inline size_t base64_room(slice bytes) {
    return sodium_base64_encoded_len(bytes.len, sodium_base64_VARIANT_ORIGINAL);
}

static inline slice base64_encode(slice bytes, char *room) {
    size_t size = base64_room(bytes);
    sodium_bin2base64(room, size, (const unsigned char *)bytes.ptr, bytes.len, sodium_base64_VARIANT_ORIGINAL);
    return (slice){room, size - 1};
}

/* `room` is as long as the text, and `ignored` may be NULL. Returns a NULL pointer if the text is not base64. */
static inline slice base64_decode(slice text, const char *ignored, char *room) {
    size_t len;
    int error = sodium_base642bin((unsigned char *)room, text.len, text.ptr, text.len, ignored, &len, NULL,
                                  sodium_base64_VARIANT_ORIGINAL);
    return error ? (slice){0} : (slice){room, len};
}
