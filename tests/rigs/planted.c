/* A slowdown of known size, for a controller that accepts one connection a request. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>
#include <sys/socket.h>
#include <unistd.h>

__attribute__((noinline)) void planted_loop(long turns) {
    for (volatile long turn = 0; turn < turns; turn++) {
    }
}

int accept4(int listener, struct sockaddr *address, socklen_t *length, int flags) {
    int (*real)(int, struct sockaddr *, socklen_t *, int) = dlsym(RTLD_NEXT, "accept4");
    int connection = real(listener, address, length, flags);
    if (connection >= 0) {
        planted_loop(LOOP_TURNS);
        if (SLEEP_US) usleep(SLEEP_US);
    }
    return connection;
}

static void *burn(void *unused) {
    for (;;) planted_loop(1000000);
    return unused;
}

__attribute__((constructor)) static void start_burners(void) {
    pthread_t thread;
    for (int count = 0; count < BURNERS; count++) pthread_create(&thread, 0, burn, 0);
}
