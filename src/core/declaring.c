#include "core/declaring.h"

const char *queue_forbidden_property(const struct policy *policy, unsigned flags) {
    if (policy->type == QUEUE_CLASSIC || flags == QUEUE_DURABLE) return NULL;
    return flags & QUEUE_EXCLUSIVE ? "exclusive-owner" : flags & QUEUE_AUTO_DELETE ? "auto-delete" : "non-durable";
}

const char *queue_difference(const struct queue *queue, unsigned flags, slice arguments) {
    unsigned changed = queue->flags ^ flags;
    if (changed & QUEUE_DURABLE) return "durable";
    return changed & QUEUE_AUTO_DELETE ? "auto_delete" : policy_difference(queue->arguments, arguments);
}

const char *exchange_difference(const struct exchange *exchange, enum exchange_type type, unsigned flags,
                                slice arguments) {
    static const char *const compared[] = {"alternate-exchange", "x-delayed-type", "hash-header", "hash-property"};
    unsigned changed = exchange->flags ^ flags;
    if (type != exchange->type) return "type";
    if (changed)
        return changed & EXCHANGE_DURABLE ? "durable" : changed & EXCHANGE_AUTO_DELETE ? "auto_delete" : "internal";
    for (size_t i = 0; i < COUNT_OF(compared); i++)
        if (!values_equal(fields_find(arguments, slice_of(compared[i])),
                          fields_find(exchange->arguments, slice_of(compared[i]))))
            return compared[i];
    return NULL;
}
