/* backup.c: `weir backup` and `weir restore`. */
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/bodies.h"
#include "cli/unpacker.h"

static void report(const struct cli *cli, FILE *to, const char *verb, const struct backup_head *head) {
    if (cli_flag(cli, "json"))
        fprintf(to, "{\"taken_ms\":%" PRIu64 ",\"files\":%" PRIu64 ",\"bytes\":%" PRIu64 "}\n", head->taken_ms,
                head->file_count, head->size);
    else
        fprintf(to, "%s %s, as of %s\n", verb, phrase_bytes(head->size).text, phrase_time(head->taken_ms).text);
}

struct download {
    struct unpacker unpacker;
    struct output output;
};

static bool save_bytes(void *context, slice bytes) {
    struct download *download = context;
    return cli_may_go_on(download->output.cli) && unpacker_take(&download->unpacker, bytes) &&
           output_write(&download->output, bytes);
}

static bool may_replace(struct cli *cli, const char *path) {
    struct stat status;
    char start[sizeof BACKUP_MAGIC] = "";
    if (strcmp(path, "-") == 0)
        return !isatty(STDOUT_FILENO) || cli_misuse(cli, "a backup is not for a terminal; name a file, or use a pipe");
    if (stat(path, &status) < 0 || !S_ISREG(status.st_mode) || status.st_size == 0) return true;
    int fd = input_open(cli, path);
    bool is_backup = fd >= 0 && read(fd, start, sizeof start - 1) > 0 && strcmp(start, BACKUP_MAGIC) == 0;
    input_close(fd);
    return is_backup || fail(&cli->fault, "%s is there already, and is no backup; name another file", path);
}

static bool run_backup(struct cli *cli) {
    struct download download;
    const char *path = cli->args[0];
    if (!may_replace(cli, path) || !output_open(&download.output, cli, path)) return false;
    unpacker_begin(&download.unpacker, cli, "what the broker sent", NULL);
    stop_gently();
    bool done = api_stream(api_at_broker(cli, "/v1/backup"), save_bytes, &download);
    if (!done && download.unpacker.taken > 0 && cli->api->status == 0)
        fail(&cli->fault, "the backup was cut off after %s; the broker's log may say why",
             phrase_bytes(download.unpacker.taken).text);
    bool is_file = download.output.draft.data != NULL;
    if (!output_close(&download.output, unpacker_end(&download.unpacker, done))) return false;
    report(cli, is_file ? stdout : stderr, "saved and verified", &download.unpacker.head);
    return true;
}

static void note_use(void *is_used, const char *name, uint64_t size) {
    (void)size;
    *(bool *)is_used |= file_holds_data(name) || strcmp(name, IDENTITY_FILE) == 0;
}

static bool is_unused(struct cli *cli, struct disk *disk) {
    bool is_used = false;
    int error = disk->list(disk, note_use, &is_used);
    if (error) return fail(&cli->fault, "cannot list %s: %s", disk->path, strerror(error));
    return !is_used || fail(&cli->fault, "%s already holds weir data; restore into a new folder", disk->path);
}

static bool unpack(struct cli *cli, int fd, struct disk *disk) {
    struct unpacker unpacker;
    struct buf bytes = {0};
    ssize_t got;
    unpacker_begin(&unpacker, cli, fd == STDIN_FILENO ? "the input" : cli->args[0], disk);
    while ((got = input_read(cli, fd, &bytes, MIB)) > 0 && unpacker_take(&unpacker, buf_slice(&bytes)))
        buf_clear(&bytes);
    buf_free(cli->env, &bytes);
    if (!unpacker_end(&unpacker, got == 0)) return false;
    report(cli, stdout, disk ? "restored" : "the backup is whole:", &unpacker.head);
    return true;
}

static bool run_restore(struct cli *cli) {
    const char *folder = cli->args[1];
    if (cli_flag(cli, "verify") == (folder != NULL))
        return cli_misuse(cli, "restore takes FILE and either DIR or --verify");
    int fd = input_open(cli, cli->args[0]);
    if (fd < 0) return false;
    stop_gently();
    struct disk *disk = folder ? folder_open(cli->env, folder, FOLDER_WRITE, &cli->fault) : NULL;
    bool done = (!folder || (disk && is_unused(cli, disk))) && unpack(cli, fd, disk);
    if (disk) folder_close(cli->env, disk);
    input_close(fd);
    return done;
}

const struct subcommand backup_commands[] = {
    {"backup", "FILE", 1, 1, run_backup, TAKES_URL | TAKES_JSON,
     .summary = "copy all of a running broker's data to one file",
     .about =
         "Saves every namespace as of one moment, with all that was acknowledged before it began. The broker goes on "
         "serving. FILE appears, or replaces an older backup, only once it is verified and on disk; - is standard "
         "output.",
     .examples = "weir backup monday.weir\n"
                 "weir backup - --url https://broker:8443 | zstd > monday.weir.zst"},
    {"restore", "FILE [DIR]", 1, 2, run_restore, TAKES_JSON, .summary = "make a data folder from a backup",
     .about = "Unpacks a backup into DIR, on which a broker can then start. It refuses a folder that holds data, and a "
              "backup that is damaged or cut off. For FILE, - is standard input.",
     .examples = "weir restore monday.weir new-data && weir serve --data new-data\n"
                 "zstd -dc monday.weir.zst | weir restore - --verify",
     .options = (const struct cli_option[]){{"verify", NULL, "only check that the backup is whole"}, {0}}},
    {0},
};
