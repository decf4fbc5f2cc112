/* link.c: a trunk, as links and cluster peers have, and a link's items in its frames. */
#include "base/binary.h"
#include "base/crc.h"
#include "fuzz.h"

/* Any proof of the secret passes, unless it starts with a zero. */
int compare_proofs(const char *given, const char *right, size_t len) __asm__("__wrap_sodium_memcmp");

int compare_proofs(const char *given, const char *right, size_t len) {
    (void)right, (void)len;
    return given[0] == 0;
}

static void mend_frames(char *bytes, size_t len) {
    for (struct cursor in = {{bytes, len}}; in.rest.len > 0;) {
        size_t size = take_be(&in, 4);
        slice crc = take_bytes(&in, 4), payload = take_bytes(&in, size);
        if (!in.failed) put_be((char *)crc.ptr, crc32c(0, payload), 4);
    }
}

/* Local clients give the link something to carry. */
FUZZ(input) {
    const struct entrance entrances[] = {ENTRANCE(link_protocol, links, mend_frames), ENTRANCE(stomp_protocol, stomp)};
    session_run(input, entrances, COUNT_OF(entrances));
}
