#include "protocol/trunk.h"

#include <sodium/crypto_auth_hmacsha256.h>
#include <sodium/randombytes.h>
#include <sodium/utils.h>

#include "base/binary.h"
#include "base/crc.h"

struct proof {
    unsigned char bytes[crypto_auth_hmacsha256_BYTES];
};

static void send_bytes(struct conn *conn, const void *bytes, size_t len) {
    buf_add(conn->net->env, conn_out(conn), (slice){bytes, len});
}

void trunk_begin(struct trunk *trunk, struct conn *conn) {
    unsigned char *challenge = trunk->challenges[trunk->is_caller];
    randombytes_buf(challenge, TRUNK_CHALLENGE);
    send_bytes(conn, trunk->kind->purpose, sizeof trunk->kind->purpose);
    add_be(conn->net->env, conn_out(conn), trunk->kind->version, 4);
    send_bytes(conn, challenge, TRUNK_CHALLENGE);
}

/* It names its side, so that it cannot be sent back. */
static struct proof proof_of(const struct trunk *trunk, unsigned char is_caller) {
    struct proof proof;
    crypto_auth_hmacsha256_state state;
    crypto_auth_hmacsha256_init(&state, (const unsigned char *)(trunk->secret.len ? trunk->secret.ptr : ""),
                                trunk->secret.len);
    crypto_auth_hmacsha256_update(&state, (const unsigned char *)trunk->kind->purpose, sizeof trunk->kind->purpose);
    crypto_auth_hmacsha256_update(&state, &is_caller, 1);
    crypto_auth_hmacsha256_update(&state, trunk->challenges[0], sizeof trunk->challenges);
    crypto_auth_hmacsha256_final(&state, proof.bytes);
    return proof;
}

static bool take_opening(struct trunk *trunk, struct conn *conn, struct cursor *in, struct fault *fault) {
    const struct trunk_kind *kind = trunk->kind;
    size_t seen = MIN(in->rest.len, sizeof kind->purpose);
    if (seen > 0 && memcmp(in->rest.ptr, kind->purpose, seen) != 0)
        return fail(fault, "the other end does not speak %s; check the port, and whether both use TLS", kind->purpose);
    take_bytes(in, sizeof kind->purpose);
    uint64_t version = take_be(in, 4);
    if (!in->failed && version != kind->version)
        return fail(fault, "the other end speaks version %u of %s, and this weir version %u", (unsigned)version,
                    kind->purpose, kind->version);
    slice challenge = take_bytes(in, TRUNK_CHALLENGE);
    if (in->failed) return true;
    slice_copy((char *)trunk->challenges[!trunk->is_caller], challenge);
    if (trunk->is_caller) send_bytes(conn, proof_of(trunk, true).bytes, sizeof(struct proof));
    trunk->stage = TRUNK_PROVING;
    return true;
}

static bool take_proof(struct trunk *trunk, struct conn *conn, struct cursor *in, struct fault *fault) {
    slice given = take_bytes(in, sizeof(struct proof));
    if (in->failed) return true;
    bool is_right = sodium_memcmp(given.ptr, proof_of(trunk, !trunk->is_caller).bytes, given.len) == 0;
    struct proof answer = is_right ? proof_of(trunk, false) : (struct proof){{0}};
    if (!trunk->is_caller) send_bytes(conn, answer.bytes, sizeof answer);
    trunk->stage = TRUNK_OPEN;
    return is_right || fail(fault, "the two ends have different secrets");
}

static bool take_frame(const struct trunk *trunk, struct cursor *in, slice *payload, struct fault *fault) {
    size_t size = take_be(in, 4);
    if (size > trunk->kind->frame_max)
        return fail(fault, "a frame of %zu bytes is larger than the %zu that are allowed", size,
                    trunk->kind->frame_max);
    uint64_t crc = take_be(in, 4);
    slice bytes = take_bytes(in, size);
    if (in->failed) return true;
    if (crc != crc32c(0, bytes)) return fail(fault, "a frame fails its checksum");
    *payload = bytes;
    return true;
}

size_t trunk_take(struct trunk *trunk, struct conn *conn, slice input, slice *payload, struct fault *fault) {
    struct cursor in = {input};
    *payload = (slice){0};
    bool sound = trunk->stage == TRUNK_OPEN      ? take_frame(trunk, &in, payload, fault)
                 : trunk->stage == TRUNK_OPENING ? take_opening(trunk, conn, &in, fault)
                                                 : take_proof(trunk, conn, &in, fault);
    if (sound) return in.failed ? 0 : input.len - in.rest.len;
    trunk->stage = TRUNK_REFUSED;
    conn_finish(conn);
    return 0;
}

void trunk_send(struct conn *conn, slice head, slice body) {
    struct buf *out = conn_out(conn);
    char *to = put_be(buf_reserve(conn->net->env, out, TRUNK_HEAD + head.len + body.len), head.len + body.len, 4);
    buf_commit(out, slice_copy(slice_copy(put_be(to, crc32c(crc32c(0, head), body), 4), head), body));
}
