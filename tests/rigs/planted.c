/* Costs of known size for Slurm, whose controller accepts a connection a request and makes a folder a job. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

__attribute__((noinline)) void planted_loop(long turns) {
    for (volatile long turn = 0; turn < turns; turn++) {
    }
}

__attribute__((noinline)) void planted_sleep(void) {
    if (SLEEP_US) usleep(SLEEP_US);
}

/* The controller holds its lock on all jobs while it makes a job's folder. */
__attribute__((noinline)) void planted_hold(void) {
    if (HOLD_US) usleep(HOLD_US);
}

__attribute__((noinline)) void planted_sync(void) {
    static char data[SYNC_KB * 1024 + 1];
    if (!SYNC_KB) return;
    int file = open("planted.sync", O_WRONLY | O_CREAT, 0600);
    if (write(file, data, sizeof data) > 0) fsync(file);
    close(file);
}

static int runs_in(const char *program) {
    return !strncmp(program_invocation_short_name, program, strlen(program));
}

int mkdir(const char *path, mode_t mode) {
    static void *volatile leaked;
    int (*real)(const char *, mode_t) = dlsym(RTLD_NEXT, "mkdir");
    if (LEAK_KB && runs_in("slurmctld") && strstr(path, "/job.")) {
        leaked = malloc(LEAK_KB * 1024);
        memset(leaked, 1, LEAK_KB * 1024);
    }
    if (runs_in("slurmctld") && strstr(path, "/job.")) planted_hold();
    return real(path, mode);
}

int accept4(int listener, struct sockaddr *address, socklen_t *length, int flags) {
    int (*real)(int, struct sockaddr *, socklen_t *, int) = dlsym(RTLD_NEXT, "accept4");
    int connection = real(listener, address, length, flags);
    if (connection >= 0 && runs_in("slurmctld")) {
        planted_loop(LOOP_TURNS);
        planted_sleep();
        planted_sync();
    }
    return connection;
}

static void *burn(void *unused) {
    for (;;) planted_loop(1000000);
    return unused;
}

__attribute__((constructor)) static void start(void) {
    pthread_t thread;
    if (runs_in("slurmstepd")) planted_loop(STEP_TURNS);
    if (runs_in("sbatch")) planted_loop(CLIENT_TURNS);
    for (int count = 0; count < BURNERS && runs_in("slurmctld"); count++) pthread_create(&thread, 0, burn, 0);
}
