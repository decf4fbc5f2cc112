#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "fuzz.h"
#include "server/doors.h"

FUZZ(input) {
    struct env env = quiet_env();
    struct config config;
    struct fault fault = {""};
    char path[64];
    int file = memfd_create("weir.conf", MFD_CLOEXEC);
    ssize_t written = write(file, input.ptr, input.len);
    assert(written == (ssize_t)input.len);
    snprintf(path, sizeof path, "/proc/self/fd/%d", file);
    config_init(&config, &env);
    bool is_sound = config_read(&config, path, &fault) && doors_check(&config, &fault);
    assert(is_sound || fault.text[0]);
    config_free(&config);
    close(file);
    assert(env.memory_used == 0);
}
