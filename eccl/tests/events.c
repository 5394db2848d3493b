/* Events and queued copies. A receive that has no message yet holds a stream up for as long as the test wants. */
#include "support.h"

static ecclComm_t comms[2];
static topsStream_t first, second;
static topsEvent_t before, after;

static void order(void) {
    int sent = 0x01020304, got = 0, copy = 0;
    float time;
    OK(topsEventQuery(after) || topsEventSynchronize(after) || topsStreamWaitEvent(second, after, 0));
    FAILS(topsEventElapsedTime(&time, before, after), topsErrorInvalidHandle, "has not been recorded");
    OK(topsEventRecord(before, NULL) || ecclRecv(&got, 1, ecclInt, 1, comms[0], first));
    OK(topsMemsetAsync(&got, 9, 1, first) || topsEventRecord(after, first) || topsStreamWaitEvent(second, after, 0));
    OK(topsMemcpyAsync(&copy, &got, sizeof got, topsMemcpyDeviceToHost, second));
    CHECK(topsEventQuery(after) == topsErrorNotReady && topsStreamQuery(second) == topsErrorNotReady);
    CHECK(topsEventElapsedTime(&time, before, after) == topsErrorNotReady);
    usleep(2000);
    OK(ecclSend(&sent, 1, ecclInt, 0, comms[1], NULL) || topsDeviceSynchronize() || topsEventQuery(after));
    CHECK(copy == 0x01020309 && !topsEventElapsedTime(&time, before, after) && time >= 2);
    CHECK(!topsEventElapsedTime(&time, after, before) && time <= -2);
}

/* A failure reaches the streams that wait, even once the event is destroyed. */
static void failure(void) {
    uint8_t sent = 0, got;
    OK(ecclRecv(&got, 1, ecclFloat8e5m2, 1, comms[0], first) || topsEventRecord(after, first));
    OK(topsStreamWaitEvent(second, after, 0) || topsEventRecord(before, second) || topsEventDestroy(after));
    OK(ecclSend(&sent, 1, ecclFloat8e4m3, 0, comms[1], NULL));
    FAILS(topsEventSynchronize(before), topsErrorLaunchFailure, "sent 1 of f8e4m3, but the receive is for 1 of f8e5m2");
    CHECK(topsStreamSynchronize(second) == topsErrorLaunchFailure && topsDeviceSynchronize() == topsErrorLaunchFailure);
}

int main(void) {
    OK(ecclCommInitAll(comms, 2, NULL) || topsStreamCreate(&first));
    OK(topsStreamCreateWithFlags(&second, topsStreamNonBlocking));
    OK(topsEventCreate(&before) || topsEventCreateWithFlags(&after, topsEventBlockingSync));
    order();
    failure();
    CHECK(topsEventQuery(after) == topsErrorInvalidHandle && topsEventRecord(NULL, first) == topsErrorInvalidHandle);
    CHECK(topsEventCreateWithFlags(&after, 4) == topsErrorInvalidValue);
    CHECK(topsMemsetAsync(NULL, 0, 1, first) == topsErrorInvalidValue);
    OK(topsEventDestroy(before) || topsStreamDestroy(first) || topsStreamDestroy(second) || topsDeviceSynchronize());
    OK(ecclCommDestroy(comms[0]) || ecclCommDestroy(comms[1]));
}
