/* Every collective with every type and op, in place and not, with a stream and without. Five ranks. */
#include "support.h"
#include <math.h>

enum { RANKS = 5, LONGEST = 20011 };
static const size_t SIZES[ecclNumTypes] = {1, 1, 4, 4, 8, 8, 2, 4, 8, 2};
static ecclComm_t comm;
static topsStream_t stream;
static int rank, size;
static char *in, *out;

static int is_float(int type) { return type >= ecclFloat16; }

/* Integers wrap. Floats must be exact in the type, or have few enough bits to be rounded here by one addition. */
static void put(void *array, size_t index, int type, double value) {
    float single = (float)value;
    uint32_t bits;
    memcpy(&bits, &single, 4);
    uint32_t magnitude = bits & 0x7fffffff, half = (magnitude + 0xfff + (magnitude >> 13 & 1) - (112u << 23)) >> 13;
    int64_t word = is_float(type) ? 0 : (int64_t)value;
    if (type == ecclFloat16) word = (bits >> 16 & 0x8000) | (isnan(value) ? 0x7e00 : magnitude ? half : 0);
    if (type == ecclBFloat16) word = (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
    if (type == ecclFloat32) word = bits;
    if (type == ecclFloat64) memcpy(&word, &value, 8);
    memcpy((char *)array + index * SIZES[type], &word, SIZES[type]);
}

static int holds(const void *array, size_t index, int type, double value) {
    char expected[8];
    put(expected, 0, type, value);
    return !memcmp((const char *)array + index * SIZES[type], expected, SIZES[type]);
}

static double term(int from, size_t index, int type) {
    double value = 1 + (from * 3 + index * 5 + index / 7) % 4;
    int has_sign = is_float(type) || type % 2 == 0;
    return has_sign && (from + index) % 3 ? -value : value;
}

/* A created op multiplies by the rank plus 1. */
static double reduced(size_t index, int type, int op) {
    double result = term(0, index, type);
    for (int from = 1; from < size; from++) {
        double next = term(from, index, type);
        if (op == ecclProd) result *= next;
        else if (op == ecclMax) result = next > result ? next : result;
        else if (op == ecclMin) result = next < result ? next : result;
        else result += op > ecclNumOps ? (from + 1) * next : next;
    }
    return op == ecclAvg ? result / size : result;
}

static void fill(void *array, size_t count, int type) {
    memset(out, 0x55, size * count * SIZES[type]);
    for (size_t index = 0; index < count; index++) put(array, index, type, term(rank, index, type));
}

static void done(ecclResult_t result) {
    OK(result);
    OK(topsStreamSynchronize(stream));
}

static void reductions(size_t count, int type, int op, int in_place) {
    char *send = in_place ? out : in, *block = in_place ? out + rank * count * SIZES[type] : out;
    int root = (type + (op > ecclNumOps ? 0 : op)) % size;
    fill(send, count, type);
    done(ecclAllReduce(send, out, count, type, op, comm, stream));
    for (size_t i = 0; i < count; i++) CHECK(holds(out, i, type, reduced(i, type, op)));
    fill(send, count, type);
    done(ecclReduce(send, rank == root ? out : NULL, count, type, op, root, comm, stream));
    for (size_t i = 0; i < count; i++)
        CHECK(rank == root ? holds(out, i, type, reduced(i, type, op)) : holds(send, i, type, term(rank, i, type)));
    fill(send, size * count, type);
    done(ecclReduceScatter(send, block, count, type, op, comm, stream));
    for (size_t i = 0; i < count; i++) CHECK(holds(block, i, type, reduced(rank * count + i, type, op)));
}

static void premultiplied(size_t count, int type, int in_place) {
    double scalar;
    ecclRedOp_t immediate, deferred;
    put(&scalar, 0, type, rank + 1);
    OK(ecclRedOpCreatePreMulSum(&immediate, &scalar, type, ecclScalarHostImmediate, comm));
    put(&scalar, 0, type, 0);
    reductions(count, type, immediate, in_place);
    OK(ecclRedOpCreatePreMulSum(&deferred, &scalar, type, ecclScalarDevice, comm));
    put(&scalar, 0, type, rank + 1);
    reductions(count, type, deferred, in_place);
    FAILS(ecclAllReduce(in, out, 1, !type, deferred, comm, stream), ecclInvalidArgument, "was created for");
    OK(ecclRedOpDestroy(immediate, comm) || ecclRedOpDestroy(deferred, comm));
    FAILS(ecclAllReduce(in, out, 1, type, deferred, comm, stream), ecclInvalidArgument, "out of range");
    FAILS(ecclRedOpDestroy(ecclSum, comm), ecclInvalidArgument, "was not created");
}

/* One rank has `special` and four have `usual`. All are codes of the type. */
static int float8_gives(int type, int op, int special, int usual, int expected) {
    memset(in, rank == 3 ? special : usual, LONGEST);
    int right = 1;
    for (size_t count = 1; count <= LONGEST; count += LONGEST - 1) {
        done(ecclAllReduce(in, out, count, type, op, comm, stream));
        for (size_t i = 0; i < count; i++) right &= (uint8_t)out[i] == expected;
    }
    return right;
}

static void float8(void) {
    /* 16 + 4 * 1 = 20 and 8 + 4 * 1 = 12, though adding a single 1 would change neither. */
    CHECK(float8_gives(ecclFloat8e4m3, ecclSum, 0x58, 0x38, 0x5a));
    CHECK(float8_gives(ecclFloat8e5m2, ecclSum, 0x48, 0x3c, 0x4a));
    CHECK(float8_gives(ecclFloat8e4m3, ecclAvg, 0x58, 0x38, 0x48));
    CHECK(float8_gives(ecclFloat8e5m2, ecclProd, 0xc0, 0x40, 0xd0));
    CHECK(float8_gives(ecclFloat8e4m3, ecclMin, 0xb8, 0x38, 0xb8));
    CHECK(float8_gives(ecclFloat8e5m2, ecclMax, 0xc0, 0x3c, 0x3c));
    CHECK(float8_gives(ecclFloat8e4m3, ecclSum, 0x7e, 0x7e, 0x7e));
    CHECK(float8_gives(ecclFloat8e4m3, ecclMin, 0x7f, 0x38, 0x7f));
}

static void check_block(const void *array, size_t at, size_t count, int type, int from, size_t first) {
    for (size_t i = 0; i < count; i++) CHECK(holds(array, at + i, type, term(from, first + i, type)));
}

static void copies(size_t count, int type, int in_place) {
    char *send = in_place ? out : in, *own = out + rank * count * SIZES[type], *block = in_place ? own : in;
    int root = type % size;
    fill(send, count, type);
    done(ecclBroadcast(rank == root ? send : NULL, out, count, type, root, comm, stream));
    check_block(out, 0, count, type, root, 0);
    fill(block, count, type);
    done(ecclAllGather(block, out, count, type, comm, stream));
    for (int from = 0; from < size; from++) check_block(out, from * count, count, type, from, 0);
    fill(out, count, type);
    done(ecclAllGather(out, out, count, type, comm, stream));
    for (int from = 0; from < size; from++) check_block(out, from * count, count, type, from, 0);
    fill(out, count, type);
    done(ecclBcast(out, count, type, root, comm, stream));
    check_block(out, 0, count, type, root, 0);
    fill(block, count, type);
    done(ecclGather(block, rank == root ? out : NULL, count, type, root, comm, stream));
    for (int from = 0; from < size && rank == root; from++) check_block(out, from * count, count, type, from, 0);
    fill(send, size * count, type);
    done(ecclScatter(rank == root ? send : NULL, own, count, type, root, comm, stream));
    check_block(own, 0, count, type, root, rank * count);
    fill(send, size * count, type);
    done(ecclAllToAll(send, out, count, type, comm, stream));
    for (int from = 0; from < size; from++) check_block(out, from * count, count, type, from, rank * count);
}

/* Blocks of several lengths, one of them empty, in reverse order and with gaps. */
static void uneven(int type, int in_place) {
    size_t counts[RANKS], places[RANKS], sent[RANKS], starts[RANKS];
    for (int peer = 0; peer < size; peer++)
        counts[peer] = peer, places[peer] = (size - 1 - peer) * 6, sent[peer] = rank, starts[peer] = peer * 2;
    char *send = in_place ? out + places[rank] * SIZES[type] : in;
    memset(out, 0x55, 32 * SIZES[type]);
    fill(send, rank, type);
    done(ecclAllGatherv(send, out, counts, places, type, comm, stream));
    for (int from = 0; from < size; from++) {
        check_block(out, places[from], from, type, from, 0);
        CHECK(out[(places[from] + from) * SIZES[type]] == 0x55);
    }
    fill(in, 16, type);
    done(ecclAllToAllv(in, sent, starts, out, counts, places, type, comm, stream));
    for (int from = 0; from < size; from++) check_block(out, places[from], from, type, from, rank * 2);
}

static int reduces_to(int type, int op, double own, double expected) {
    put(in, 0, type, own);
    done(ecclAllReduce(in, out, 1, type, op, comm, stream));
    return holds(out, 0, type, expected);
}

static void numbers(void) {
    for (int special = 0; special < size; special++) {
        for (int type = ecclUint8; type <= ecclUint64; type += 2) {
            CHECK(reduces_to(type, ecclMin, rank == special ? -1 : 0, 0));
            CHECK(reduces_to(type, ecclMax, rank == special ? -1 : 0, -1));
        }
        for (int type = ecclFloat16; type < ecclNumTypes; type++)
            for (int op = ecclMax; op <= ecclMin; op++) CHECK(reduces_to(type, op, rank == special ? NAN : rank, NAN));
        CHECK(reduces_to(ecclBFloat16, ecclSum, rank == special ? 256 : 1, 260));
        CHECK(reduces_to(ecclFloat16, ecclSum, rank == special ? 2048 : 1, 2052));
    }
    CHECK(reduces_to(ecclInt8, ecclSum, 100, -12) && reduces_to(ecclInt8, ecclAvg, 100, -2));

    /* The order of a sum depends neither on timing nor on grouping. */
    float own = (float[]){1e8f, 1, -1e8f, 1, 0}[rank], first, sums[3], all[RANKS];
    done(ecclAllReduce(&own, &first, 1, ecclFloat, ecclSum, comm, stream));
    done(ecclAllGather(&first, all, 1, ecclFloat, comm, stream));
    for (int from = 0; from < size; from++) CHECK(!memcmp(&all[from], &first, 4));
    srand(rank);
    for (int round = 0; round < 100; round++) {
        usleep(rand() % 200);
        OK(ecclGroupStart());
        for (int i = 0; i <= round % 3; i++) OK(ecclAllReduce(&own, &sums[i], 1, ecclFloat, ecclSum, comm, stream));
        done(ecclGroupEnd());
        for (int i = 0; i <= round % 3; i++) CHECK(!memcmp(&sums[i], &first, 4));
    }
}

int main(void) {
    topsStream_t created;
    comm = join_world(&rank, &size);
    CHECK(size == RANKS);
    OK(topsStreamCreate(&created));
    OK(topsMalloc((void **)&in, RANKS * RANKS * LONGEST * 8));
    OK(topsMalloc((void **)&out, RANKS * RANKS * LONGEST * 8));
    for (int type = 0; type < ecclNumTypes; type++)
        for (int in_place = 0; in_place < 2; in_place++) {
            stream = (type + in_place) % 2 ? created : NULL;
            for (int op = 0; op < ecclNumOps; op++) reductions(13, type, op, in_place);
            premultiplied(13, type, in_place);
            copies(13, type, in_place);
            uneven(type, in_place);
        }
    for (int form = 0; form < 4; form++) {
        size_t count = form < 2 ? LONGEST : 0;
        reductions(count, form ? ecclBFloat16 : ecclInt64, ecclSum, form % 2);
        premultiplied(count, ecclFloat, form % 2);
        copies(count, ecclDouble, form % 2);
    }
    stream = NULL;
    numbers();
    float8();
    OK(topsFree(in) || topsFree(out) || topsStreamDestroy(created) || ecclCommDestroy(comm));
}
