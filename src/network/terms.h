/* terms.h: a link as it is written down, and what that means. docs/links.md describes the settings. */
#pragma once

#include "base/binary.h"
#include "core/channels.h"
#include "net/address.h"

enum { LINKS_MAX = 256, LINK_NAME_MAX = 64, LINK_TEXT_MAX = 32 << 10, HOPS_DEFAULT = 16, HOPS_MAX = 32 };

/* These numbers are on disk. The peer is told those before LINK_URL. */
enum link_key {
    LINK_CONDUIT,
    LINK_DUPLEX,
    LINK_HOPS,
    LINK_INCLUDE,
    LINK_EXCLUDE,
    LINK_URL,
    LINK_SECRET,
    LINK_USER,
    LINK_KEYS
};
enum conduit { CONDUIT_AUTO, CONDUIT_ON, CONDUIT_OFF, CONDUITS };

extern const char *const link_key_names[LINK_KEYS];
extern const char *const conduit_names[CONDUITS];

/* All of it is borrowed. What was not given is empty. */
struct link_spec {
    slice name, of[LINK_KEYS];
};

struct terms {
    enum conduit conduit;
    bool duplex;
    unsigned hops;
    slice include, exclude;
};

struct link_address {
    char text[HOST_MAX + 9]; /* HOST:PORT */
    bool uses_tls;
};

/* Sets link.`name` in `specs`, an array of struct link_spec. Both texts are borrowed. */
bool link_specs_set(struct env *env, struct buf *specs, slice name, slice value, struct fault *fault);
bool link_spec_set(struct link_spec *spec, slice key, slice value, struct fault *fault);
bool link_spec_check(const struct link_spec *spec, struct fault *fault); /* That it is whole, and makes sense. */
bool link_spec_terms(const struct link_spec *spec, struct terms *terms, struct fault *fault);
struct link_address link_spec_address(const struct link_spec *spec, size_t turn); /* It has passed the check. */

void link_spec_encode(struct env *env, struct buf *out, const struct link_spec *spec, enum link_key end);
struct link_spec link_spec_take(struct cursor *in);

/* Whether that name may cross or, given a pattern, whether any that it matches may. */
bool terms_pass_queue(const struct terms *terms, enum channel_kind kind, slice name);
bool terms_pass_channel(const struct terms *terms, enum channel_kind kind, slice name);
