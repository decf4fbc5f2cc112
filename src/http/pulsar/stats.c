/* stats.c: a topic's figures. Those of a partitioned topic are the sums of its partitions'. */
#include "http/pulsar/admin.h"
#include "protocol/pulsar/pulsar.h"

struct sums {
    struct census census;
    double delivery_rate, acknowledgement_rate;
    uint64_t age_ms;
};

static void add_to_sums(struct sums *sums, struct subscription *subscription) {
    uint64_t now_ms = topic_broker(subscription->topic)->env->now_ms, age_ms = subscription_age_ms(subscription);
    census_add(&sums->census, subscription_census(subscription));
    sums->delivery_rate += meter_read(&subscription->delivery_meter, subscription->tally.delivered, now_ms);
    sums->acknowledgement_rate +=
        meter_read(&subscription->acknowledgement_meter, subscription->tally.acknowledged, now_ms);
    sums->age_ms = MAX(sums->age_ms, age_ms);
}

static void out_consumers(struct writer *out, const struct dispatcher *dispatcher) {
    LIST_EACH (receiver, &dispatcher->receivers, struct receiver, link) {
        struct holder holder = tray_holder(receiver->tray, receiver);
        out_object(out, NULL);
        out_text(out, "consumerName", holder.name);
        out_word(out, "address", holder.address);
        out_number(out, "unackedMessages", receiver->unsettled);
        out_signed(out, "availablePermits", receiver->permits);
        out_end(out);
    }
}

static void out_subscription(struct request *request, struct topic *topic, const struct subscription *first) {
    struct writer *out = &request->out;
    bool lists_consumers = !query_flag(request, "excludeConsumers");
    struct sums sums = {0};
    out_name(out, node_name(&first->node));
    out_object(out, NULL);
    out_array(out, "consumers");
    EACH_PART (part, topic) {
        struct subscription *subscription = subscription_find(part, node_name(&first->node));
        if (subscription) add_to_sums(&sums, subscription);
        if (lists_consumers && subscription && subscription->dispatcher) out_consumers(out, subscription->dispatcher);
    }
    out_end(out);
    out_word(out, "type", pulsar_type_names[first->dispatcher ? first->dispatcher->sharing : SHARED]);
    out_flag(out, "isDurable", !first->object.unit.transient);
    out_number(out, "msgBacklog", sums.census.backlog);
    out_number(out, "msgBacklogNoDelayed", sums.census.backlog - sums.census.delayed);
    out_number(out, "msgDelayed", sums.census.delayed);
    out_number(out, "unackedMessages", sums.census.pending);
    out_number(out, "msgOutCounter", sums.census.tally.delivered);
    out_real(out, "msgRateOut", sums.delivery_rate);
    out_real(out, "messageAckRate", sums.acknowledgement_rate);
    out_number(out, "earliestMsgPublishTimeInBacklog", sums.census.backlog ? out->env->now_ms - sums.age_ms : 0);
    out_end(out);
}

static void out_stats(struct request *request, struct topic *topic) {
    struct writer *out = &request->out;
    json_t *seen = json_object();
    struct sums sums = {0};
    uint64_t published = 0, bytes = 0;
    double rate = 0;
    out_object(out, "subscriptions");
    EACH_PART (part, topic) {
        published += part->backlog.end;
        bytes += part->backlog.bytes;
        rate += meter_read(&part->append_meter, part->backlog.end, out->env->now_ms);
        MAP_EACH (subscription, &part->subscriptions, struct subscription) {
            slice name = node_name(&subscription->node);
            add_to_sums(&sums, subscription);
            if (!json_object_getn(seen, name.ptr, name.len)) out_subscription(request, topic, subscription);
            json_object_setn_new_nocheck(seen, name.ptr, name.len, json_true());
        }
    }
    out_end(out);
    out_number(out, "msgInCounter", published);
    out_real(out, "msgRateIn", rate);
    out_number(out, "msgOutCounter", sums.census.tally.delivered);
    out_real(out, "msgRateOut", sums.delivery_rate);
    out_number(out, "storageSize", bytes);
    json_decref(seen);
}

void on_stats(struct request *request) {
    query_flag(request, "excludeConsumers");
    if (!request_is_sound(request)) return;
    out_object(&request->out, NULL);
    out_stats(request, request->topic);
    out_end(&request->out);
}

/* One partition a turn. */
void on_partitioned_stats(struct request *request) {
    uint64_t *shown = request_state(request, sizeof *shown, NULL), count = partition_count(request->topic);
    struct writer *out = &request->out;
    if (query_choice(request, "perPartition", "true false")) *shown = count;
    query_flag(request, "excludeConsumers");
    if (count == 0) request_fail(request, HTTP_STATUS_NOT_FOUND, "Partitioned Topic not found");
    if (!request_is_sound(request)) return;
    if (buf_len(&out->buf) == 0) {
        out_object(out, NULL);
        out_stats(request, request->topic);
        out_object(out, "metadata");
        out_number(out, "partitions", count);
        out_end(out);
        out_object(out, "partitions");
    }
    if (*shown < count) {
        struct topic *partition = partition_of(request->topic, (*shown)++);
        out_name(out, full_name(request, partition));
        out_object(out, NULL);
        out_stats(request, partition);
        out_end(out);
        request_yield(request);
        return;
    }
    out_end(out);
    out_end(out);
}
