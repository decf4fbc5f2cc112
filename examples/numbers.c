/* Five topics, with two competing subscribers on each. Every number goes to the topic of its remainder. */
#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <weir.h>

enum { TOPICS = 5, SUBSCRIBERS = 10, TEXT_MAX = 32 };

static const char *const topics[TOPICS] = {"topic-mod-0", "topic-mod-1", "topic-mod-2", "topic-mod-3", "topic-mod-4"};

struct subscriber {
    _Alignas(64) int number; /* A cache line each, since each thread counts in its own. */
    bool quiet;
    unsigned long long processed;
    weir_consumer *consumer;
    pthread_t thread;
};

struct program {
    weir *broker;
    bool quiet;
    struct subscriber subscribers[SUBSCRIBERS];
};

static void check(weir_status status) {
    if (status == WEIR_OK) return;
    fprintf(stderr, "numbers: %s\n", weir_error());
    exit(1);
}

static void *receive(void *argument) {
    struct subscriber *self = argument;
    weir_delivery delivery;
    while (weir_fetch(self->consumer, &delivery, WEIR_FOREVER) == WEIR_OK) {
        if (!self->quiet)
            printf("subscriber-%d received %s from %s\n", self->number, delivery.message.body.data, delivery.source);
        self->processed++;
        weir_ack(self->consumer, &delivery);
    }
    return NULL;
}

/* Written backwards from `end`. snprintf would take longer than all that weir does with the message. */
static weir_bytes text_of(long long number, char *end) {
    static const char prefix[] = "Number-";
    char *start = end;
    unsigned long long rest = number < 0 ? 0 - (unsigned long long)number : (unsigned long long)number;
    do *--start = (char)('0' + rest % 10);
    while (rest /= 10);
    if (number < 0) *--start = '-';
    for (size_t i = strlen(prefix); i > 0; i--) *--start = prefix[i - 1];
    return (weir_bytes){start, (size_t)(end - start)};
}

static void publish(const struct program *program, long long number) {
    char room[TEXT_MAX];
    const char *topic = topics[(number % TOPICS + TOPICS) % TOPICS];
    weir_message message = {.body = text_of(number, room + sizeof room)};
    if (!program->quiet) printf("published %.*s to %s\n", (int)message.body.size, message.body.data, topic);
    check(weir_publish(program->broker, topic, &message, WEIR_FOREVER));
}

static void await_subscribers(const struct program *program) {
    for (int i = 0; i < TOPICS; i++) check(weir_drain(program->broker, topics[i], NULL, WEIR_FOREVER));
}

static void report(const struct program *program) {
    for (int i = 0; i < SUBSCRIBERS; i++)
        printf("subscriber-%d %s processed %llu\n", i, topics[i % TOPICS], program->subscribers[i].processed);
    for (int i = 0; i < TOPICS; i++) {
        uint64_t remaining;
        check(weir_remaining(program->broker, topics[i], NULL, &remaining));
        printf("%s remaining %llu\n", topics[i], (unsigned long long)remaining);
    }
}

enum answer { NUMBER, NOT_A_NUMBER, END_OF_INPUT };

/* Passes over blank lines, and the byte order mark that some editors put in a file. */
static enum answer ask(const char *question, long long *number) {
    static const char blanks[] = " \t\r\n";
    char *line = NULL, *start = "", *end;
    size_t capacity = 0;
    puts(question);
    fflush(stdout);
    for (ssize_t length; !*start && (length = getline(&line, &capacity, stdin)) >= 0;) {
        if (strlen(line) < (size_t)length) *line = '?'; /* A zero byte would hide the rest. */
        start = line + (strncmp(line, "\xef\xbb\xbf", 3) == 0 ? 3 : 0);
        start += strspn(start, blanks);
    }
    errno = 0;
    *number = strtoll(start, &end, 10);
    enum answer answer = !*start                                             ? END_OF_INPUT
                         : errno || end == start || end[strspn(end, blanks)] ? NOT_A_NUMBER
                                                                             : NUMBER;
    free(line);
    return answer;
}

/* Returns whether to go on. */
static bool offer_menu(const struct program *program) {
    long long choice, number;
    enum answer answer =
        ask("\n1. Publish the numbers from 1 to N\n2. Publish one number\n0. Exit\nYour choice:", &choice);
    if (answer == END_OF_INPUT || (answer == NUMBER && choice == 0)) return false;
    if (answer == NOT_A_NUMBER || (choice != 1 && choice != 2)) return puts("Invalid choice: type 1, 2 or 0.") >= 0;

    answer = ask(choice == 1 ? "N:" : "The number:", &number);
    if (answer == END_OF_INPUT) return false;
    if (answer == NOT_A_NUMBER) return puts("Invalid number: type a whole number that fits in 64 bits.") >= 0;
    if (choice == 1 && number < 0) return puts("Invalid number: N cannot be negative.") >= 0;

    if (choice == 2) publish(program, number);
    for (long long done = 0; choice == 1 && done < number; done++) publish(program, done + 1);
    await_subscribers(program);
    if (choice == 1) report(program);
    return true;
}

int main(int argc, char **argv) {
    struct program program = {.quiet = argc == 2 && strcmp(argv[1], "--quiet") == 0};
    if (argc > 1 && !program.quiet) {
        fputs("usage: numbers [--quiet]\n", stderr);
        return 2;
    }
    check(weir_open(NULL, &program.broker));
    for (int i = 0; i < TOPICS; i++) check(weir_topic_create(program.broker, topics[i], 100000));
    for (int i = 0; i < SUBSCRIBERS; i++) {
        struct subscriber *subscriber = &program.subscribers[i];
        *subscriber = (struct subscriber){i, program.quiet};
        check(weir_subscribe(program.broker, topics[i % TOPICS], "subscribers", &subscriber->consumer));
        if ((errno = pthread_create(&subscriber->thread, NULL, receive, subscriber))) {
            perror("numbers: cannot start a subscriber");
            return 1;
        }
    }

    while (offer_menu(&program)) {
    }

    check(weir_close(program.broker)); /* Each fetch now returns WEIR_CLOSED. */
    for (int i = 0; i < SUBSCRIBERS; i++) {
        pthread_join(program.subscribers[i].thread, NULL);
        weir_consumer_close(program.subscribers[i].consumer);
    }
    return 0;
}
