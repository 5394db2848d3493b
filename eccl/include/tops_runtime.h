/* The streams, events, devices and memory that a program needs around the calls of eccl.h. Link with -leccl.
 *
 * There is no accelerator: a device is a number, and its memory is host memory.
 * After a failure, ecclGetLastError(NULL) tells the cause.
 */
#ifndef TOPS_RUNTIME_H
#define TOPS_RUNTIME_H

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum topsError_t {
    topsSuccess = 0,
    topsErrorInvalidValue = 1,    /* A null pointer, an unknown direction or flag, or memory of the wrong kind. */
    topsErrorOutOfMemory = 2,     /* No memory, or no thread for a stream. */
    topsErrorInvalidDevice = 101, /* A negative device number. */
    topsErrorInvalidHandle = 400, /* A stream or event that has been destroyed, or never was one. */
    topsErrorNotReady = 600,      /* The stream is still busy. */
    topsErrorLaunchFailure = 719  /* An operation on the stream failed. */
} topsError_t;

/* All directions are alike. */
typedef enum topsMemcpyKind {
    topsMemcpyHostToHost = 0,
    topsMemcpyHostToDevice = 1,
    topsMemcpyDeviceToHost = 2,
    topsMemcpyDeviceToDevice = 3,
    topsMemcpyDefault = 4
} topsMemcpyKind;

/* A queue whose operations run in order, in the background. The null stream is the calling thread: it is never busy. */
typedef struct topsStream *topsStream_t;

/* Makes a stream, and a thread for it that sleeps while it is empty. */
topsError_t topsStreamCreate(topsStream_t *stream);

/* Both flags mean the same, since the null stream waits for no other. */
#define topsStreamDefault 0
#define topsStreamNonBlocking 1
topsError_t topsStreamCreateWithFlags(topsStream_t *stream, unsigned int flags);

/* Waits for all that is queued. If an operation failed, this and topsStreamQuery fail; once one of them has said so,
 * the next operation to be queued clears the failure. */
topsError_t topsStreamSynchronize(topsStream_t stream);

/* topsErrorNotReady while the stream is busy, and then what topsStreamSynchronize would give. */
topsError_t topsStreamQuery(topsStream_t stream);

/* Waits for all that is queued, and frees the stream. Accepts null. */
topsError_t topsStreamDestroy(topsStream_t stream);

/* topsStreamSynchronize on every stream of the process. */
topsError_t topsDeviceSynchronize(void);

/* A point in a stream. One that has not been recorded counts as reached. */
typedef struct topsEvent *topsEvent_t;

/* Makes an event. The flags change nothing: every wait sleeps, and every event has a time. */
#define topsEventDefault 0
#define topsEventBlockingSync 1
#define topsEventDisableTiming 2
topsError_t topsEventCreate(topsEvent_t *event);
topsError_t topsEventCreateWithFlags(topsEvent_t *event, unsigned int flags);

/* Sets the event to the present end of the stream. Waits that were made before keep the earlier point. */
topsError_t topsEventRecord(topsEvent_t event, topsStream_t stream);

/* Waits until the stream has reached the event. It fails if the stream had failed by then. */
topsError_t topsEventSynchronize(topsEvent_t event);

/* topsErrorNotReady until then, and then what topsEventSynchronize would give. */
topsError_t topsEventQuery(topsEvent_t event);

/* Queues a topsEventSynchronize on the stream. `flags` is 0. */
topsError_t topsStreamWaitEvent(topsStream_t stream, topsEvent_t event, unsigned int flags);

/* The time from one reached event to another. */
topsError_t topsEventElapsedTime(float *milliseconds, topsEvent_t start, topsEvent_t end);

/* Frees an event, even one that streams still wait for. Accepts null. */
topsError_t topsEventDestroy(topsEvent_t event);

/* Sets the calling thread's device, which starts as 0. Any number from 0 up is valid. No thread is pinned by it. */
topsError_t topsSetDevice(int device);

/* The calling thread's device. */
topsError_t topsGetDevice(int *device);

/* The number of cores that this process may use. */
topsError_t topsGetDeviceCount(int *count);

/* Allocates memory that is aligned to 256 bytes. A size of 0 gives null. Any other memory works as a buffer too. */
topsError_t topsMalloc(void **memory, size_t size);

/* Frees memory from topsMalloc. Accepts null. Like the two below, it waits for no stream. */
topsError_t topsFree(void *memory);

/* As memset. */
topsError_t topsMemset(void *memory, int value, size_t size);

/* As memcpy. */
topsError_t topsMemcpy(void *to, const void *from, size_t size, topsMemcpyKind direction);

/* The same two, queued on a stream. A group does not hold them back. */
topsError_t topsMemsetAsync(void *memory, int value, size_t size, topsStream_t stream);
topsError_t topsMemcpyAsync(void *to, const void *from, size_t size, topsMemcpyKind direction, topsStream_t stream);

/* A constant text for a code. */
const char *topsGetErrorString(topsError_t error);

#ifdef __cplusplus
}

/* Spares C++ the cast to void **. */
extern "C++" template <class T> inline topsError_t topsMalloc(T **memory, size_t size) {
    void *untyped = 0;
    topsError_t error = topsMalloc(memory ? &untyped : 0, size);
    if (memory)
        *memory = static_cast<T *>(untyped);
    return error;
}
#endif

#endif
