/* Derived datatypes in messages, their decoding, and external32. */
#include "check.h"
#include <stddef.h>

static MPI_Status pass_on(const void *from, int count, MPI_Datatype type, void *into, int room, MPI_Datatype as) {
    MPI_Status status;
    MPI_Sendrecv(from, count, type, next, 0, into, room, as, previous, 0, WORLD, &status);
    return status;
}

static void check_shape(MPI_Datatype type, int bytes, MPI_Aint lower_bound, MPI_Aint extent) {
    MPI_Aint found[2];
    int found_bytes;
    MPI_Type_size(type, &found_bytes);
    MPI_Type_get_extent(type, &found[0], &found[1]);
    CHECK(found_bytes == bytes && found[0] == lower_bound && found[1] == extent);
}

static void elements_overlap_or_run_backwards(void) {
    MPI_Datatype four, sliding, backwards;
    int ints[] = {0, 1, 2, 3, 4}, got[8];
    MPI_Type_contiguous(4, MPI_INT, &four);
    MPI_Type_create_resized(four, 0, 4, &sliding);
    pass_on(ints, 2, committed(sliding), got, 8, MPI_INT);
    CHECK_INTS(got, 0, 1, 2, 3, 1, 2, 3, 4);
    MPI_Type_vector(3, 1, -2, MPI_INT, &backwards);
    pass_on(ints + 4, 1, committed(backwards), got, 3, MPI_INT);
    CHECK_INTS(got, 4, 2, 0);
    check_shape(backwards, 12, -16, 20);
}

static void a_short_message_fills_part_of_an_element(void) {
    MPI_Datatype type;
    int got[10], elements;
    memset(got, -1, sizeof got);
    MPI_Type_vector(3, 1, 2, MPI_INT, &type);
    MPI_Status status = pass_on((int[]){1, 2, 3, 4, 5}, 5, MPI_INT, got, 2, committed(type));
    CHECK_INTS(got, 1, -1, 2, -1, 3, 4, -1, 5, -1, -1);
    MPI_Get_elements(&status, type, &elements);
    CHECK(count_of(&status, type) == MPI_UNDEFINED && elements == 5);
}

static void padding_stays_untouched(void) {
    MPI_Datatype type;
    unsigned char sent[48], got[48];
    memset(sent, 1, sizeof sent), memset(got, 2, sizeof got);
    MPI_Type_create_struct(2, (int[]){1, 1}, (MPI_Aint[]){0, 8}, (MPI_Datatype[]){MPI_DOUBLE, MPI_CHAR}, &type);
    check_shape(committed(type), 9, 0, 16);
    check_shape(MPI_SHORT_INT, 6, 0, 8);
    pass_on(sent, 3, type, got, 3, type);
    for (int i = 0; i < 48; i++) CHECK(got[i] == (i % 16 < 9 ? 1 : 2));
}

static void addresses_count_from_the_bottom(void) {
    static int far = 8;
    int near = 7, got[2];
    MPI_Aint at[2];
    MPI_Datatype type;
    MPI_Get_address(&near, &at[0]);
    MPI_Get_address(&far, &at[1]);
    MPI_Type_create_hindexed_block(2, 1, at, MPI_INT, &type);
    pass_on(MPI_BOTTOM, 1, committed(type), got, 2, MPI_INT);
    CHECK_INTS(got, 7, 8);
}

static void decoding_returns_the_arguments(void) {
    MPI_Datatype inner, outer, part;
    MPI_Count lengths[4], counts[3];
    int combiner, ints[5];
    MPI_Type_create_subarray(1, (int[]){9}, (int[]){4}, (int[]){2}, MPI_ORDER_C, MPI_INT, &inner);
    MPI_Type_create_hvector_c(5, 1, 100, inner, &outer);
    MPI_Type_free(&inner);
    MPI_Type_get_envelope_c(outer, &lengths[0], &lengths[1], &lengths[2], &lengths[3], &combiner);
    CHECK(combiner == MPI_COMBINER_HVECTOR && lengths[0] + lengths[1] == 0 && lengths[2] == 3 && lengths[3] == 1);
    MPI_Type_get_contents_c(outer, 0, 0, 3, 1, NULL, NULL, counts, &inner);
    CHECK(counts[0] == 5 && counts[1] == 1 && counts[2] == 100);
    MPI_Type_get_contents(inner, 5, 0, 1, ints, NULL, &part);
    CHECK_INTS(ints, 1, 9, 4, 2, MPI_ORDER_C);
    CHECK(part == MPI_INT);
}

static void a_long_chain_of_duplicates_is_freed(void) {
    MPI_Datatype type, duplicate;
    MPI_Type_dup(MPI_INT, &type);
    for (int i = 0; i < 50000; i++) {
        MPI_Type_dup(type, &duplicate);
        MPI_Type_free(&type);
        type = duplicate;
    }
    check_shape(type, 4, 0, 4);
    MPI_Type_free(&type);
}

static void external32_is_big_endian_with_fixed_sizes(void) {
    struct record { long narrowed; short pair[2]; long double wide; } sent = {-2, {0x0102, 3}, 1.5L}, got = {0};
    const unsigned char expected[24] = {0xff, 0xff, 0xff, 0xfe, 1, 2, 0, 3, 0x3f, 0xff, 0x80};
    unsigned char packed[24];
    MPI_Aint at[] = {0, offsetof(struct record, pair), offsetof(struct record, wide)}, bytes, position = 0;
    MPI_Datatype type;
    MPI_Type_create_struct(3, (int[]){1, 2, 1}, at, (MPI_Datatype[]){MPI_LONG, MPI_SHORT, MPI_LONG_DOUBLE}, &type);
    MPI_Pack_external_size("external32", 1, committed(type), &bytes);
    MPI_Pack_external("external32", &sent, 1, type, packed, sizeof packed, &position);
    CHECK(bytes == 24 && position == 24 && !memcmp(packed, expected, 24));
    position = 0;
    MPI_Unpack_external("external32", packed, sizeof packed, &position, &got, 1, type);
    CHECK(got.narrowed == -2 && got.pair[0] == 0x0102 && got.pair[1] == 3 && got.wide == 1.5L);
}

int main(void) {
    start(MPI_THREAD_SINGLE);
    elements_overlap_or_run_backwards();
    a_short_message_fills_part_of_an_element();
    padding_stays_untouched();
    addresses_count_from_the_bottom();
    decoding_returns_the_arguments();
    a_long_chain_of_duplicates_is_freed();
    external32_is_big_endian_with_fixed_sizes();
    return finish();
}
