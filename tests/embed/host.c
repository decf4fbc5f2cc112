/* A program that carries its own broker, for test_library.py: host FOLDER|- SETTING...
 * It takes commands on standard input, and answers each with a line. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
#include <weir.h>

static void check(weir_status status) {
    if (!status) return;
    fprintf(stderr, "%s\n", weir_error());
    exit(1);
}

/* Bodies count up from 0. A key is the last digit. */
static void publish(weir *w, const char *topic, size_t count, size_t batch_size, bool keyed) {
    weir_message *batch = calloc(batch_size, sizeof *batch);
    char(*texts)[24] = calloc(batch_size, sizeof *texts);
    for (size_t number = 0; number < count; number++) {
        size_t at = number % batch_size;
        snprintf(texts[at], sizeof texts[at], "%zu", number);
        batch[at].body = weir_text(texts[at]);
        if (keyed) batch[at].key = weir_text(texts[at] + batch[at].body.size - 1);
        if (batch_size == 1)
            check(weir_publish(w, topic, batch, WEIR_FOREVER));
        else if (at + 1 == batch_size)
            check(weir_publish_batch(w, topic, batch, batch_size, WEIR_FOREVER));
    }
    free(texts);
    free(batch);
}

/* Until one fails, and then says how many did not. */
static void publish_until_refused(weir *w, const char *topic) {
    size_t count = 0;
    while (weir_publish(w, topic, &(weir_message){weir_text("x")}, WEIR_FOREVER) == WEIR_OK) count++;
    printf("%zu %s", count, weir_error());
}

static void print_next(weir_consumer *consumer, weir_delivery *delivery) {
    check(weir_fetch(consumer, delivery, WEIR_FOREVER));
    const weir_message *message = &delivery->message;
    printf("%s %s key=%s", delivery->source, message->body.data, message->key.data ? message->key.data : "");
    for (size_t i = 0; i < message->header_count; i++)
        printf(" %s=%s", message->headers[i].name.data, message->headers[i].value.data);
}

int main(int argc, char **argv) {
    weir *w;
    weir_consumer *consumer = NULL, *own = NULL; /* The second holds a queue's own subscription, and is not read. */
    weir_delivery delivery;
    weir_header header = {weir_text("colour"), weir_text("red")};
    weir_message full = {weir_text("hello"), weir_text("k"), &header, 1};
    if (argc < 2) return 2;
    check(weir_open(&(weir_options){argv[1][0] == '-' ? NULL : argv[1], true, NULL, (const char **)argv + 2}, &w));
    for (char line[256], *word; fgets(line, sizeof line, stdin); puts(""), fflush(stdout)) {
        const char *verb = strtok_r(line, " \n", &word), *name = strtok_r(NULL, " \n", &word);
        size_t count = strtoul(word, &word, 10), batch_size = strtoul(word, NULL, 10);
        if (strcmp(verb, "serve") == 0 && weir_serve(w)) fputs(weir_error(), stdout);
        if (strcmp(verb, "create") == 0) check(weir_topic_create(w, name, count));
        if (strcmp(verb, "delete") == 0) check(weir_topic_delete(w, name));
        if (strcmp(verb, "chdir") == 0 && chdir(name)) return 1;
        if (strcmp(verb, "insist") == 0) publish_until_refused(w, name);
        if (strstr("count keyed", verb)) publish(w, name, count, batch_size, *verb == 'k');
        if (strcmp(verb, "publish") == 0) check(weir_publish(w, name, &full, WEIR_FOREVER));
        if (strcmp(verb, "broadcast") == 0) check(weir_broadcast(w, name, &full));
        if (strstr("subscribe listen", verb)) weir_consumer_close(consumer);
        if (strcmp(verb, "subscribe") == 0) check(weir_subscribe(w, name, "host", &consumer));
        if (strcmp(verb, "occupy") == 0) check(weir_subscribe(w, name, "default", &own));
        if (strcmp(verb, "listen") == 0) check(weir_listen(w, name, &consumer));
        if (strstr("fetch hold", verb)) print_next(consumer, &delivery);
        if (strcmp(verb, "fetch") == 0 || strcmp(verb, "ack") == 0) check(weir_ack(consumer, &delivery));
    }
    check(weir_close(w));
    weir_consumer_close(consumer);
    weir_consumer_close(own);
    return 0;
}
