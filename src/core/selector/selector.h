/* selector.h: a condition on a message's headers and properties, in the subset of SQL-92 that JMS defines.
 * It holds for messages of any encoding. docs/stomp.md describes the language. */
#pragma once

#include "base/number.h"
#include "core/format/letter.h"
#include "store/block.h"

enum { SELECTOR_TEXT_MAX = 32 << 10, SELECTOR_DEPTH_MAX = 100, DEFAULT_PRIORITY = 4 };
enum { MESSAGE_NAME_MAX = 3 * DECIMAL_MAX };

struct selector;
struct topic;

/* NULL if the text is none, and `fault` says why and where. The text is copied. */
struct selector *selector_parse(struct env *env, slice text, struct fault *fault);
void selector_free(struct selector *selector);        /* Accepts NULL. */
slice selector_text(const struct selector *selector); /* Empty for NULL. */

bool selector_matches_letter(const struct selector *selector, const struct letter *letter); /* One on its way. */
bool selector_matches_entry(struct selector *selector, const struct topic *topic, const struct entry *entry);

/* What JMSMessageID is: TOPIC-MS-SEQ, which no other stored message has. Returns the end. */
static inline char *format_message_name(char *to, uint64_t topic_id, struct message_id id) {
    *(to = format_u64(to, topic_id)) = '-';
    *(to = format_u64(to + 1, id.ms)) = '-';
    return format_u64(to + 1, id.seq);
}
