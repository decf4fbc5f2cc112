/* library.c: how many messages a second pass through one topic of libweir, from publishers to a consumer that fetches
 * and acknowledges each with a call of its own.
 *
 *   library_bench FOLDER|- MILLISECONDS SIZE PUBLISHERS BATCH [KEY] */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>
#include <weir.h>

enum { PUBLISHERS_MAX = 64, BATCH_MAX = 1000, CAPACITY = 100000, BACKLOG_BYTES = 32 << 20 };

static weir *broker;
static weir_message batch[BATCH_MAX];
static size_t batch_size;
static _Atomic bool is_over;

static void check(weir_status status) {
    if (status == WEIR_OK) return;
    fprintf(stderr, "library_bench: %s\n", weir_error());
    exit(1);
}

static void *publish(void *count) {
    size_t published = 0;
    for (; !is_over; published += batch_size)
        check(batch_size == 1 ? weir_publish(broker, "t", batch, WEIR_FOREVER)
                              : weir_publish_batch(broker, "t", batch, batch_size, WEIR_FOREVER));
    *(size_t *)count = published;
    return NULL;
}

static bool count_one(void *count, const weir_delivery *delivery) {
    *(size_t *)count += delivery->message.body.size == batch->body.size;
    return true;
}

int main(int argc, char **argv) {
    size_t publishers = argc == 6 || argc == 7 ? strtoul(argv[4], NULL, 10) : 0;
    batch_size = publishers ? strtoul(argv[5], NULL, 10) : 0;
    if (publishers > PUBLISHERS_MAX || !batch_size || batch_size > BATCH_MAX) {
        fputs("usage: library_bench FOLDER|- MILLISECONDS SIZE PUBLISHERS BATCH [KEY]\n", stderr);
        return 2;
    }
    size_t size = strtoul(argv[3], NULL, 10), capacity = BACKLOG_BYTES / (size + 1) + batch_size;
    char *body = calloc(1, size + 1);
    for (size_t i = 0; i < batch_size; i++) batch[i] = (weir_message){{body, size}, weir_text(argv[6])};

    weir_consumer *consumer;
    _Alignas(64) size_t received = 0, published[PUBLISHERS_MAX];
    check(weir_open(&(weir_options){strcmp(argv[1], "-") == 0 ? NULL : argv[1]}, &broker));
    check(weir_topic_create(broker, "t", capacity < CAPACITY ? capacity : CAPACITY));
    check(weir_subscribe(broker, "t", "s", &consumer));
    check(weir_on_message(consumer, count_one, &received));

    struct timespec from, to;
    pthread_t threads[PUBLISHERS_MAX];
    clock_gettime(CLOCK_MONOTONIC, &from);
    for (size_t i = 0; i < publishers; i++) pthread_create(&threads[i], NULL, publish, &published[i]);
    usleep((useconds_t)strtoul(argv[2], NULL, 10) * 1000);
    is_over = true;
    for (size_t i = 0; i < publishers; i++) pthread_join(threads[i], NULL);
    check(weir_drain(broker, "t", NULL, WEIR_FOREVER));
    clock_gettime(CLOCK_MONOTONIC, &to);
    weir_consumer_close(consumer);
    check(weir_close(broker));
    free(body);

    printf("%.0f\n",
           (double)received / ((double)(to.tv_sec - from.tv_sec) + (double)(to.tv_nsec - from.tv_nsec) / 1e9));
    for (size_t i = 0; i < publishers; i++) received -= published[i];
    if (received) fputs("library_bench: what was received is not what was published\n", stderr);
    return received != 0;
}
