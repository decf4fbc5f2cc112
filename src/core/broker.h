/* broker.h: everything that one broker knows, whatever protocol it is reached by.
 *
 * Threads: one thread owns it all. A command runs to its end with no other in between, and its records share a batch.
 * That thread calls broker_dispatch after each top-level command, and broker_work once a turn. */
#pragma once

#include "base/timers.h"
#include "core/abroad.h"
#include "core/access/users.h"
#include "core/fates.h"
#include "core/format/message.h"
#include "core/namespace.h"
#include "core/queue/rules.h"
#include "core/retention.h"
#include "store/store.h"

struct broker_options {
    struct store_options store;
    size_t memory_limit;
    struct users_options users;
    const struct retention_rule *retention_rules; /* Borrowed. */
    size_t retention_rule_count;
    const struct subscription_rule *subscription_rules; /* Borrowed. */
    size_t subscription_rule_count;
    const struct quota_rule *quota_rules; /* Borrowed. */
    size_t quota_rule_count;
    uint64_t consumed_age_ms, consumed_bytes; /* See TOPIC_KEEPS_CONSUMED. */
};

struct broker {
    struct env *env;
    struct broker_options options;
    struct store store;
    struct timers timers;
    struct object object;
    struct users users;
    struct map namespaces;
    struct namespace *default_namespace;
    struct link dispatchers_due;
    struct link laden_trays; /* Those that hold something. */
    struct fates fates;
    struct converter converter;
    struct timer converter_emptying;
    struct {
        uint64_t count;
        struct buf topics, exchanges, head;
        uint64_t refusal_logged_ms;
        bool is_as_forecast;
    } routing;             /* Room for the letter that is being posted. */
    struct link signalled; /* See waiting.h. */
    struct retention retention;
    struct abroad *abroad;
    bool started; /* Until broker_start it writes nothing of its own accord. */
    bool memory_full;
    struct {
        uint64_t appended, delivered, redelivered, acknowledged, published;
        uint64_t trimmed, trimmed_unconsumed;
        uint64_t refused, unroutable, dead_lettered;
        uint64_t dropped; /* By a queue, because its policy or a client said so. */
    } stats;
};

/* The store's order holds: broker_init, broker_recover, ..., store_stop, broker_free. */
void broker_init(struct broker *broker, struct env *env, struct disk *disk, struct workers *workers,
                 const struct broker_options *options);
bool broker_recover(struct broker *broker, struct inspector *inspector);
void broker_start(struct broker *broker); /* The part of that after store_recover, which a follower leaves for later. */
void broker_free(struct broker *broker);

/* Between commands. Takes the limits and the rules, and lets go of the old rules; how it syncs stays as it is. */
void broker_reconfigure(struct broker *broker, const struct broker_options *options);

enum demand {
    DEMAND_CHANGE, /* Consumes, deletes or rearranges. Never refused. */
    DEMAND_ROOM,   /* Adds to what is stored. */
};

enum admission {
    ADMITTED,
    ADMIT_LATER, /* The disk is behind, or a rate is exceeded; ask again after a job is done or a timer is due. */
    REFUSED_DISK,
    REFUSED_MEMORY,
    REFUSED_QUOTA,
};

static inline bool is_refusal(enum admission admission) { return admission > ADMIT_LATER; }

const char *refusal_reason(enum admission refusal); /* A clause that names the setting. */

/* The step by which memory in use may pass its limit before more is refused, and the most that a message should take.
 */
static inline size_t memory_margin(size_t memory_limit) { return MAX(memory_limit / 8, 5 * MIB); }

enum admission broker_admit(struct broker *broker, enum demand demand);
enum admission namespace_admit(struct namespace *space, enum demand demand); /* The same, and its quotas. */
bool broker_memory_full(struct broker *broker);
size_t broker_memory_left(const struct broker *broker);

/* For a command that has been admitted, and would make more than it was sent. A little is refused later than a lot. */
static inline bool broker_can_spare(const struct broker *broker, size_t bytes) {
    size_t limit = broker->options.memory_limit;
    return broker->env->memory_used + bytes <= add_saturating(limit, (bytes > MIB ? 3 : 5) * memory_margin(limit));
}

void broker_dispatch(struct broker *broker); /* Serves waiting consumers, and applies limits. */
bool broker_work(struct broker *broker);     /* Returns whether to call again without sleeping. */
uint64_t broker_next_due(const struct broker *broker);

static inline bool broker_has_work(const struct broker *broker) {
    return !list_empty(&broker->signalled) || !list_empty(&broker->dispatchers_due) ||
           retention_has_work(&broker->retention) || (broker->abroad && broker->abroad->has_work);
}
