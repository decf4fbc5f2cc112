/* store.c: a data folder, as `weir check` and then a broker read it. Each step is a frame, which gets its checksums:
 *
 *   | the file's number | kind | salt | index | synced: varints | body | */
#include "fuzz.h"
#include "store/files.h"

enum { FILE_KINDS = 3, IS_DAMAGED = 4, FILES_MAX = 8 }; /* A step's control: which kind of file, and this flag. */

struct writer {
    struct file_name name;
    size_t size;
};

static void write_frame(struct env *env, struct writer *writers, struct step step) {
    uint64_t word[5] = {0};
    for (size_t i = 0; i < COUNT_OF(word); i++) varint_take(&step.bytes, &word[i]);
    unsigned kind = step.control % IS_DAMAGED % FILE_KINDS;
    struct file_name name =
        kind ? file_numbered(kind == 1 ? JOURNAL_PREFIX : PACK_PREFIX, word[0] % UINT32_MAX) : file_named(STATE_FILE);
    struct writer *writer = writers;
    while (writer < writers + FILES_MAX && writer->size && strcmp(writer->name.text, name.text) != 0) writer++;
    if (writer == writers + FILES_MAX) return;

    size_t size = FRAME_HEAD + step.bytes.len, padded = roundup(size, DISK_BLOCK);
    char *frame = mem_zalloc(env, padded);
    slice_copy(frame + FRAME_HEAD, step.bytes);
    frame_seal(
        frame,
        (struct frame_head){
            .kind = (uint16_t)word[1], .length = step.bytes.len, .salt = word[2], .index = word[3], .synced = word[4]});
    if (step.control & IS_DAMAGED) frame[size - 1] ^= 1;
    struct disk *disk = surroundings.folder;
    int file;
    disk->open(disk, name.text, DISK_WRITE, &file);
    disk->write(disk, file, frame, padded, writer->size);
    disk->close(disk, file);
    mem_free(env, frame);
    *writer = (struct writer){name, writer->size + (kind == 2 ? size : padded)};
}

struct check {
    struct inspector inspector;
    struct instance instance;
};

static void on_damage(struct inspector *inspector, const char *file, uint64_t position, const char *what) {
    env_log(CONTAINER_OF(inspector, struct check, inspector)->instance.broker.env, LOG_ERROR, "%s, offset %zu: %s",
            file, (size_t)position, what);
}

static void on_loss(struct inspector *inspector, struct object *object, uint64_t messages) {
    (void)inspector, (void)object, (void)messages;
}

static void on_orphan(struct inspector *inspector, uint64_t id) {
    topic_adopt(CONTAINER_OF(inspector, struct check, inspector)->instance.broker.default_namespace, id);
}

FUZZ(input) {
    struct env env = quiet_env();
    struct writer writers[FILES_MAX] = {0};
    for (struct step step; step_take(&input, &step);) write_frame(&env, writers, step);

    struct broker_options options = {.store = STORE_DEFAULTS, .memory_limit = GIB};
    struct check check = {{false, on_damage, on_loss, on_orphan}};
    struct fault fault;
    options.store.checkpoint_bytes = MIB;
    if (instance_open(&check.instance, &env, "", &options, &check.inspector, &fault)) {
        store_verify(&check.instance.broker.store);
        instance_close(&check.instance, &fault);
    }
    if (instance_open(&check.instance, &env, "", &options, NULL, &fault)) {
        broker_work(&check.instance.broker);
        instance_close(&check.instance, &fault);
    }
    assert(env.memory_used == 0);
}
