#include "unit.h"

#include "base/map.h"
#include "base/number.h"
#include "base/text.h"
#include "base/timers.h"

enum { ITEMS = 3000 };

struct item {
    struct map_node node;
    uint64_t id;
    bool present, stayed, seen;
};

static void toggle(struct env *env, struct map *map, struct item *item) {
    item->node = item->present ? item->node : node_for(hash_id(&item->id));
    (item->present ? map_remove : map_insert)(env, map, &item->node);
    item->present = !item->present;
    item->stayed = false;
}

static void see(struct map_node *node, void *context) {
    (void)context;
    MAP_ITEM(node, struct item)->seen = true;
}

static void a_scan_meets_all_that_stays_while_the_map_grows_and_shrinks(void **state) {
    static struct item items[ITEMS];
    struct dice dice = {1};
    struct map map = {0};
    for (size_t i = 0; i < ITEMS; i++) items[i].id = dice_next(&dice);
    for (int round = 0; round < 40; round++) {
        for (size_t i = 0; i < ITEMS; i++) items[i].stayed = items[i].present, items[i].seen = false;
        uint64_t cursor = 0;
        do {
            cursor = map_scan(&map, cursor, see, NULL);
            for (int i = 0; i < 60; i++) {
                struct item *item = &items[20 + below(&dice, ITEMS - 20)];
                if (item->present == round % 2) toggle(*state, &map, item);
            }
        } while (cursor);
        for (size_t i = 0; i < ITEMS; i++) {
            assert_true(items[i].seen || !items[i].stayed);
            assert_int_equal(map_find(&map, hash_id(&items[i].id)) != NULL, items[i].present);
        }
        toggle(*state, &map, &items[round % 20]);
    }
    MAP_DRAIN (item, &map, struct item) toggle(*state, &map, item);
}

struct alarm {
    struct timer timer;
    uint64_t due_ms;
    const struct env *env;
};

static void on_alarm(struct timer *timer) {
    struct alarm *alarm = CONTAINER_OF(timer, struct alarm, timer);
    assert_int_equal(alarm->due_ms, alarm->env->now_ms);
    alarm->due_ms = NEVER;
}

static void timers_fire_at_their_time(void **state) {
    static struct alarm alarms[ITEMS];
    struct dice dice = {2};
    struct timers timers = {.env = *state};
    for (size_t i = 0; i < ITEMS; i++) alarms[i] = (struct alarm){{on_alarm}, NEVER, *state};
    for (timers.env->now_ms = 0; timers.env->now_ms < 3000; timers.env->now_ms++) {
        for (int i = 0; i < 10 && timers.env->now_ms < 2000; i++) {
            struct alarm *alarm = &alarms[below(&dice, ITEMS)];
            alarm->due_ms = one_in(&dice, 4) ? NEVER : timers.env->now_ms + below(&dice, 1000);
            timer_set(&timers, &alarm->timer, alarm->due_ms);
        }
        timers_fire(&timers, SIZE_MAX);
    }
    for (size_t i = 0; i < ITEMS; i++) assert_int_equal(alarms[i].due_ms, NEVER);
}

static void integers_have_one_spelling(void **state) {
    (void)state;
    const int64_t values[] = {0, 7, -1, 10, 99, 100, 9999, 10000, 1234567890123, INT64_MAX, INT64_MIN};
    const char *const refused[] = {"",
                                   "-",
                                   "-0",
                                   "+1",
                                   "01",
                                   " 1",
                                   "1 ",
                                   "1.0",
                                   "9223372036854775808",
                                   "-9223372036854775809",
                                   "18446744073709551616"};
    int64_t parsed;
    for (size_t i = 0; i < COUNT_OF(values); i++) {
        char text[DECIMAL_MAX];
        assert_true(parse_i64(slice_between(text, format_i64(text, values[i])), &parsed));
        assert_int_equal(parsed, values[i]);
    }
    for (size_t i = 0; i < COUNT_OF(refused); i++) assert_false(parse_i64(slice_of(refused[i]), &parsed));
}

static void only_a_list_tells_its_end_from_an_empty_item(void **state) {
    (void)state;
    slice list = S("a,"), text = S("a");
    assert_true(slice_equal(take_item(&list, ','), S("a")) && list.ptr);
    assert_true(take_item(&list, ',').len == 0 && !list.ptr);
    assert_true(slice_equal(take_part(&text, ','), S("a")) && text.ptr && text.len == 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(a_scan_meets_all_that_stays_while_the_map_grows_and_shrinks),
        TEST(timers_fire_at_their_time),
        TEST(integers_have_one_spelling),
        TEST(only_a_list_tells_its_end_from_an_empty_item),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
