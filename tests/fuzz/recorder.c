/* recorder.c: preloaded into weir, to append all that its sockets receive to the file $RECORDING:
 *
 *   | its own port | the client's port | milliseconds | length, or 0 for a hang-up: u32 each | bytes | */
#include <dlfcn.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <stdlib.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>

ssize_t recv(int fd, void *buf, size_t n, int flags) {
    ssize_t got = ((__typeof__(&recv))dlsym(RTLD_NEXT, "recv"))(fd, buf, n, flags);
    const char *path = getenv("RECORDING");
    if (got < 0 || !path) return got;
    struct sockaddr_in own = {0}, client = {0};
    struct timespec now;
    getsockname(fd, (struct sockaddr *)&own, &(socklen_t){sizeof own});
    getpeername(fd, (struct sockaddr *)&client, &(socklen_t){sizeof client});
    clock_gettime(CLOCK_MONOTONIC, &now);
    uint32_t head[] = {ntohs(own.sin_port), ntohs(client.sin_port),
                       (uint32_t)(now.tv_sec * 1000 + now.tv_nsec / 1000000), (uint32_t)got};
    int file = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    if (writev(file, (struct iovec[]){{head, sizeof head}, {buf, (size_t)got}}, 2) < 0) abort();
    close(file);
    return got;
}
