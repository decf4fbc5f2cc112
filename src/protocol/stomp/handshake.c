/* handshake.c: CONNECT, and the heart-beats that it agrees on. */
#include <inttypes.h>

#include "base/version.h"
#include "protocol/stomp/session.h"

enum { BEAT_MIN_MS = 100, BEAT_MAX_MS = 86400000, BEATS_MISSED_MAX = 2 };

static const char *const version_names[STOMP_VERSIONS] = {"1.0", "1.1", "1.2"};

static bool choose_version(slice accepted, enum stomp_version *version, struct fault *fault) {
    int best = accepted.ptr ? -1 : STOMP_1_0;
    for (slice rest = accepted; rest.ptr;) {
        slice name = without_spaces(take_item(&rest, ','));
        for (int i = best + 1; i < STOMP_VERSIONS; i++)
            if (slice_is(name, version_names[i])) best = i;
    }
    *version = (enum stomp_version)MAX(best, 0);
    return best >= 0 || fail(fault, "weir speaks STOMP 1.0, 1.1 and 1.2, and not '%.*s'", SHOWN(accepted));
}

struct beats {
    uint64_t in_ms, out_ms; /* Or 0. */
};

static bool parse_beats(slice text, struct beats *beats, struct fault *fault) {
    slice rest = text;
    if (text.ptr && !(parse_u64(without_spaces(take_item(&rest, ',')), &beats->in_ms) &&
                      parse_u64(without_spaces(rest), &beats->out_ms)))
        return fail(fault, "heart-beat must be two numbers of milliseconds, as in 10000,10000, not '%.*s'",
                    SHOWN(text));
    if (beats->in_ms) beats->in_ms = MAX(beats->in_ms, BEAT_MIN_MS);
    if (beats->out_ms) beats->out_ms = MAX(beats->out_ms, BEAT_MIN_MS);
    if (beats->in_ms > BEAT_MAX_MS) beats->in_ms = 0;
    return true;
}

/* Output may have come just after a pulse, so a beat is due one pulse early. */
static void start_beating(struct stomp_session *session, struct beats beats) {
    beats.out_ms = MIN(beats.out_ms, BEAT_MAX_MS);
    uint64_t pulse_ms = (beats.in_ms && beats.out_ms ? MIN(beats.in_ms, beats.out_ms) : beats.in_ms + beats.out_ms) / 2;
    if (beats.out_ms) session->quiet_pulses_max = (unsigned)(beats.out_ms / pulse_ms - 1);
    if (beats.in_ms) session->silent_pulses_max = (unsigned)howmany(BEATS_MISSED_MAX * beats.in_ms, pulse_ms);
    visitor_set_pulse(&session->visitor, pulse_ms);
}

void stomp_on_pulse(struct visitor *visitor) {
    struct stomp_session *session = CONTAINER_OF(visitor, struct stomp_session, visitor);
    bool is_dead = session->silent_pulses_max && visitor->silent_pulses >= session->silent_pulses_max;
    if (!session->space || is_dead) {
        const char *why = is_dead ? "two heart-beats were missed" : "no CONNECT came in time";
        env_read_clock(session->env);
        conn_log_dismissal(&visitor->conn, LOG_WARNING, why);
        stomp_send_error(session, (slice){0}, why);
        conn_finish(&visitor->conn);
        return;
    }
    session->quiet_pulses = visitor->conn.sent == session->sent_at_pulse ? session->quiet_pulses + 1 : 0;
    if (session->quiet_pulses_max && session->quiet_pulses >= session->quiet_pulses_max) {
        conn_send_heartbeat(&visitor->conn);
        session->quiet_pulses = 0;
    }
    session->sent_at_pulse = visitor->conn.sent;
}

/* `host` is not heeded: clients fill it with the broker's address. */
static struct namespace *log_in(struct stomp_session *session, slice login, slice passcode, struct fault *fault) {
    if (visitor_log_in(&session->visitor, login, passcode) != LOGIN_ACCEPTED) {
        fail(fault, LOGIN_REFUSAL);
        return NULL;
    }
    struct namespace *space = login_go_home(session_login(session), session->stomp->broker, fault);
    return space && quota_enter(space, &session->visitor.home, fault) ? space : NULL;
}

static bool claim_client_id(struct stomp_session *session, slice id, struct fault *fault) {
    if (id.len > SHORT_TEXT_MAX) return fail(fault, "a client-id may have %d bytes", SHORT_TEXT_MAX);
    if (map_find(&session->stomp->clients, hash_name(session->env, id)))
        return fail(fault, "a client with the client-id '%.*s' is already connected", SHOWN(id));
    session->node = node_for(hash_name(session->env, mem_copy(session->env, id)));
    map_insert(session->env, &session->stomp->clients, &session->node);
    return true;
}

void stomp_forget_client(struct stomp_session *session) {
    if (!session->node.name) return;
    map_remove(session->env, &session->stomp->clients, &session->node);
    mem_free(session->env, session->node.name);
}

bool stomp_connect(struct stomp_session *session, const struct stomp_frame *frame, struct fault *fault) {
    enum stomp_version version;
    struct beats beats = {0};
    slice client_id = header_find(frame, S("client-id"));
    if (session->space) return fail(fault, "this connection has had its CONNECT");
    if (!choose_version(header_find(frame, S("accept-version")), &version, fault) ||
        (version > STOMP_1_0 && !parse_beats(header_find(frame, S("heart-beat")), &beats, fault)))
        return false;
    struct namespace *space = log_in(session, header_find(frame, S("login")), header_find(frame, S("passcode")), fault);
    if (!space || (client_id.len > 0 && !claim_client_id(session, client_id, fault))) return false;

    session->space = space;
    session->framing = (struct framing){version, session->stomp->options.message_max};
    session->token = random_u64();
    start_beating(session, beats);
    struct buf *out = conn_out(&session->visitor.conn);
    buf_printf(session->env, out,
               "CONNECTED\nversion:%s\nserver:weir/" WEIR_VERSION "\nsession:%016" PRIx64 "\nheart-beat:%" PRIu64
               ",%" PRIu64 "\n",
               version_names[version], session->token, beats.out_ms, beats.in_ms);
    buf_add(session->env, out, S("\n\0\n"));
    return true;
}
