/* damage.c: torn writes are rolled back, and no damage makes an applied event look new. */
#include <sys/stat.h>

#include "dice.h"
#include "fixture.h"

#define LOG PATH "-wal"

enum { IDS = 900 };

struct image {
    char *bytes;
    size_t size;
};

static size_t size_of(const char *path) {
    struct stat file;
    assert_int_equal(stat(path, &file), 0);
    return (size_t)file.st_size;
}

static struct image image_of(const char *path) {
    struct image image = {malloc(size_of(path)), size_of(path)};
    FILE *file = fopen(path, "rb");
    assert_int_equal(fread(image.bytes, 1, image.size, file), image.size);
    fclose(file);
    return image;
}

static void put_back(const char *path, struct image image) {
    unlink(path);
    FILE *file = fopen(path, "wb");
    assert_int_equal(fwrite(image.bytes, 1, image.size, file), image.size);
    fclose(file);
}

static void put_back_flipped(const char *path, struct image image, size_t at, uint64_t bit) {
    ((unsigned char *)image.bytes)[at] ^= (unsigned char)(1 << bit);
    put_back(path, image);
    ((unsigned char *)image.bytes)[at] ^= (unsigned char)(1 << bit);
}

static struct image filled_inbox(void) {
    weir_inbox *inbox = open_inbox();
    fill(inbox, 0, IDS);
    weir_inbox_close(inbox);
    return image_of(PATH);
}

/* How many ids get the answer DAMAGED. The others must get the right one. */
static int damaged_ids(void) {
    weir_inbox *inbox;
    if (weir_inbox_open(PATH, NULL, &inbox)) return IDS;
    int damaged = 0;
    for (int number = 0; number < IDS; number++) {
        weir_inbox_status status = find_number(inbox, number);
        if (status) assert_int_equal(status, WEIR_INBOX_DAMAGED);
        damaged += status != WEIR_INBOX_OK;
    }
    int applied = 0;
    weir_inbox_status status = apply_range(inbox, 0, IDS, IDS, &applied);
    assert_int_equal(applied, 0);
    weir_inbox_close(inbox);
    if (status) assert_int_equal(status, WEIR_INBOX_DAMAGED);

    assert_ok(weir_inbox_open(PATH, NULL, &inbox)); /* SQLite reports some faults once for each connection. */
    if (damaged) assert_int_equal(weir_inbox_check(inbox, NULL), WEIR_INBOX_DAMAGED);
    weir_inbox_close(inbox);
    return damaged;
}

static void damage_to_any_column_of_a_record_fails_that_id(void **state) {
    (void)state;
    static const char *const changes[] = {
        "id = x'00'", "fingerprint = zeroblob(32)", "result = NULL", "checksum = 0", "applied_ms = 1", "number = -5"};
    struct image sound = filled_inbox();
    for (size_t i = 0; i < 2 * COUNT_OF(changes); i++) {
        char text[128]; /* One in a bucket, and one that is only recent. */
        snprintf(text, sizeof text, "UPDATE weir_inbox_records SET %s WHERE number = %d", changes[i / 2],
                 i % 2 ? 5 : IDS);
        put_back(PATH, sound);
        assert_int_equal(sql(text), 1);
        assert_int_equal(damaged_ids(), 1);

        weir_inbox *inbox = open_inbox();
        assert_fails(weir_inbox_prune(inbox, 0, NULL), WEIR_INBOX_DAMAGED, i % 2 ? "record 5 is" : "record 900 is");
        assert_int_equal(fill(inbox, IDS, IDS + 300), 300);
        weir_inbox_close(inbox);
    }
    free(sound.bytes);
}

static void damage_to_the_index_is_an_error(void **state) {
    (void)state;
    static const char *const changes[] = {
        "DELETE FROM weir_inbox_buckets WHERE key = (SELECT min(key) FROM weir_inbox_buckets)",
        "DELETE FROM weir_inbox_buckets WHERE key = 4294967295",
        "UPDATE weir_inbox_buckets SET key = key - 1",
        "UPDATE weir_inbox_buckets SET bytes = substr(bytes, 1, 24)",
        "REPLACE INTO weir_inbox_buckets SELECT * FROM old_buckets",
        "REPLACE INTO weir_inbox_state SELECT * FROM old_state",
        "UPDATE weir_inbox_state SET bytes = substr(bytes, 1, length(bytes) - 4)",
        "DELETE FROM weir_inbox_state",
        "DROP TABLE weir_inbox_state",
        "DROP TABLE weir_inbox_records",
    };
    weir_inbox_close(open_inbox());
    sql("CREATE TABLE old_buckets AS SELECT * FROM weir_inbox_buckets");
    sql("CREATE TABLE old_state AS SELECT * FROM weir_inbox_state");
    struct image sound = filled_inbox();
    assert_int_equal(damaged_ids(), 0);
    for (size_t i = 0; i < COUNT_OF(changes); i++) {
        put_back(PATH, sound);
        sql(changes[i]);
        if (!damaged_ids()) fail_msg("unnoticed: %s", changes[i]);
    }
    free(sound.bytes);
}

static void damage_to_the_recent_hashes_is_an_error(void **state) {
    (void)state;
    weir_inbox *inbox = open_inbox();
    fill(inbox, 0, 20000);
    assert_int_equal(sql("UPDATE weir_inbox_recent SET bytes = zeroblob(1024)") > 0, true);
    assert_fails(weir_inbox_check(inbox, NULL), WEIR_INBOX_DAMAGED, "is damaged");
    weir_inbox_close(inbox);
    sql("DELETE FROM weir_inbox_recent WHERE key = (SELECT min(key) FROM weir_inbox_recent)");
    assert_fails(weir_inbox_open(PATH, NULL, &inbox), WEIR_INBOX_DAMAGED, "recent hashes");
}

static void no_flipped_bit_makes_an_id_new(void **state) {
    (void)state;
    struct image sound = filled_inbox();
    struct dice dice = {1};
    int noticed = 0;
    for (int round = 0; round < 100; round++) {
        size_t page = below(&dice, sound.size / 4096); /* Half the flips hit a page's header or its cell pointers. */
        put_back_flipped(PATH, sound, page * 4096 + below(&dice, round % 2 ? 4096 : 24), below(&dice, 8));
        noticed += damaged_ids() > 0;
        unlink(LOG);
    }
    assert_in_range(noticed, 30, 100);
    free(sound.bytes);
}

/* The files as a crash leaves them, after three commits of 300 events that are only in the log. */
struct crash {
    struct image file, log;
    size_t ends[3];
};

static struct crash crash(void) {
    weir_inbox_close(open_inbox());
    struct crash left = {image_of(PATH)};
    weir_inbox *inbox = open_inbox();
    for (int i = 0; i < 3; i++) {
        fill(inbox, i * 300, i * 300 + 300);
        left.ends[i] = size_of(LOG);
    }
    left.log = image_of(LOG);
    weir_inbox_close(inbox);
    return left;
}

static void a_torn_commit_is_rolled_back_with_its_effects(void **state) {
    (void)state;
    struct crash left = crash();
    struct dice dice = {2};
    for (int round = 0; round < 40; round++) {
        size_t at = left.ends[1] + below(&dice, left.ends[2] - left.ends[1]);
        put_back(PATH, left.file);
        if (round % 2)
            put_back(LOG, (struct image){left.log.bytes, at});
        else
            put_back_flipped(LOG, left.log, at, below(&dice, 8));
        weir_inbox *inbox = open_inbox();
        assert_int_equal(sql("SELECT count(*) FROM done"), 600);
        assert_int_equal(fill(inbox, 599, 601), 1);
        weir_inbox_close(open_inbox()); /* The rest of the torn commit now follows a sound one. */
        assert_int_equal(fill(inbox, 0, 900), 299);
        assert_int_equal(sql("SELECT count(*) FROM done"), 900);
        weir_inbox_close(inbox);
    }
    free(left.file.bytes);
    free(left.log.bytes);
}

static void damage_to_a_finished_commit_in_the_log_is_an_error(void **state) {
    (void)state;
    struct crash left = crash();
    struct dice dice = {3};
    put_back(PATH, left.file);
    for (size_t round = 0; round < 100; round++) {
        size_t last_frame = left.ends[1] - 4096 - 24;
        size_t at = round < 32 ? round : round < 56 ? last_frame + round - 32 : below(&dice, left.ends[1]);
        put_back_flipped(LOG, left.log, at, round % 8);
        weir_inbox *inbox;
        assert_fails(weir_inbox_open(PATH, NULL, &inbox), WEIR_INBOX_DAMAGED, "-wal file is damaged");
        assert_int_equal(size_of(LOG), left.log.size);
    }
    memset(left.log.bytes, 0, 512);
    put_back(LOG, left.log);
    weir_inbox *inbox;
    assert_fails(weir_inbox_open(PATH, NULL, &inbox), WEIR_INBOX_DAMAGED, "-wal file is damaged");
    free(left.file.bytes);
    free(left.log.bytes);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(damage_to_any_column_of_a_record_fails_that_id), TEST(damage_to_the_index_is_an_error),
        TEST(damage_to_the_recent_hashes_is_an_error),        TEST(no_flipped_bit_makes_an_id_new),
        TEST(a_torn_commit_is_rolled_back_with_its_effects),  TEST(damage_to_a_finished_commit_in_the_log_is_an_error),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
