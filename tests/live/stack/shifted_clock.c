/* An LD_PRELOAD library that adds an offset to the wall clock. The file $CLOCK_OFFSET_FILE holds
   the offset in seconds, as one 64-bit integer. The monotonic clock is unchanged, as it is after a
   system suspend. libfaketime is not used, because Python's time.sleep fails with it. */
#include <fcntl.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

static volatile int64_t *offset_seconds;

__attribute__((constructor)) static void map_offset_file(void) {
    int fd = open(getenv("CLOCK_OFFSET_FILE"), O_RDONLY);
    offset_seconds = mmap(NULL, sizeof *offset_seconds, PROT_READ, MAP_SHARED, fd, 0);
    close(fd);
}

int clock_gettime(clockid_t clock, struct timespec *now) {
    int result = syscall(SYS_clock_gettime, clock, now);
    if (clock == CLOCK_REALTIME && offset_seconds) now->tv_sec += *offset_seconds;
    return result;
}

int gettimeofday(struct timeval *now, void *zone) {
    struct timespec precise_time;
    clock_gettime(CLOCK_REALTIME, &precise_time);
    *now = (struct timeval){precise_time.tv_sec, precise_time.tv_nsec / 1000};
    return 0;
}
