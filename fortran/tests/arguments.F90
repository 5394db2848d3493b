! Every kind of argument that differs between Fortran and C, through each of the three bindings.
#ifdef F08
#define HANDLE(name) type(name)
#define STATUS(name) type(MPI_Status) :: name
#define FIELD(status, name) status%name
#else
#define HANDLE(name) integer
#define STATUS(name) integer :: name(MPI_STATUS_SIZE)
#define FIELD(status, name) status(name)
#endif

module callbacks
  use check
  use iso_c_binding, only: c_ptr, c_f_pointer
  implicit none
  integer, parameter :: address = MPI_ADDRESS_KIND
  integer(address) :: deleted = 0
  integer :: handled = MPI_SUCCESS
contains
  subroutine copy_doubled(comm, keyval, state, value, copy, keep, error)
    HANDLE(MPI_Comm) :: comm
    integer :: keyval, error
    integer(address) :: state, value, copy
    logical :: keep
    copy = 2 * value + state
    keep = comm == MPI_COMM_WORLD
    error = MPI_SUCCESS
  end subroutine

  subroutine note_deletion(comm, keyval, value, state, error)
    HANDLE(MPI_Comm) :: comm
    integer :: keyval, error
    integer(address) :: value, state
    deleted = value
    error = MPI_SUCCESS
  end subroutine

  subroutine note_error(comm, code)
    HANDLE(MPI_Comm) :: comm
    integer :: code
    if (comm == MPI_COMM_SELF) call MPI_Error_class(code, handled, ierr)
  end subroutine

  ! Not commutative, so the order of the ranks shows.
#ifdef F08
  subroutine keep_first(from_address, to_address, count, datatype)
    type(c_ptr), value :: from_address, to_address
    integer :: count
    type(MPI_Datatype) :: datatype
    integer, pointer :: from(:), to(:)
    call c_f_pointer(from_address, from, [count])
    call c_f_pointer(to_address, to, [count])
#else
  subroutine keep_first(from, to, count, datatype)
    integer :: count, from(count), to(count), datatype
#endif
    if (datatype == MPI_INTEGER) to = from
  end subroutine

  subroutine query(state, status, error)
    integer(address) :: state
    STATUS(status)
    integer :: error
    FIELD(status, MPI_TAG) = int(state)
    call MPI_Status_set_elements(status, MPI_INTEGER, 3, error)
    call MPI_Status_set_cancelled(status, .false., error)
  end subroutine

  subroutine release(state, error)
    integer(address) :: state
    integer :: error
    deleted = -state
    error = MPI_SUCCESS
  end subroutine

  subroutine cancel(state, complete, error)
    integer(address) :: state
    logical :: complete
    integer :: error
    error = merge(MPI_SUCCESS, MPI_ERR_OTHER, complete)
  end subroutine

  ! The only conversion of a data representation: integers are written with an offset.
#ifdef F08
  subroutine add_state(from_address, datatype, count, to_address, position, state, error)
    type(c_ptr), value :: from_address, to_address
    integer, pointer :: from(:), to(:)
#else
  subroutine add_state(from, datatype, count, to, position, state, error)
    integer :: from(*), to(*)
#endif
    HANDLE(MPI_Datatype) :: datatype
    integer :: count, error
    integer(MPI_OFFSET_KIND) :: position
    integer(address) :: state
#ifdef F08
    call c_f_pointer(from_address, from, [position + count])
    call c_f_pointer(to_address, to, [count])
#endif
    to(:count) = from(position + 1:position + count) + int(state)
    error = merge(MPI_SUCCESS, MPI_ERR_TYPE, datatype == MPI_INTEGER)
  end subroutine

  subroutine four_bytes(datatype, extent, state, error)
    HANDLE(MPI_Datatype) :: datatype
    integer(address) :: extent, state
    integer :: error
    extent = 4
    error = MPI_SUCCESS
  end subroutine
end module

program arguments
  use callbacks
  implicit none
  call start()
  call sentinels()
  call requests()
  call strings()
  call attributes()
  call other_callbacks()
  call reductions()
  call arrays_of_handles()
  call memory()
  call files()
  call finish()
contains
  subroutine sentinels()
    integer :: value, sums(2), sources, destinations
    integer(address) :: location(1)
    logical :: weighted
    HANDLE(MPI_Datatype) :: absolute
    HANDLE(MPI_Comm) :: ring
    sums = [1, rank]
    call MPI_Allreduce(MPI_IN_PLACE, sums, 2, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, ierr)
    call require(all(sums == [ranks, ranks * (ranks - 1) / 2]), 'MPI_IN_PLACE')

    value = rank + 7
    call MPI_Get_address(value, location(1), ierr)
    call MPI_Type_create_hindexed(1, [1], location, MPI_INTEGER, absolute, ierr)
    call MPI_Type_commit(absolute, ierr)
    call MPI_F_sync_reg(value)
    call MPI_Sendrecv_replace(MPI_BOTTOM, 1, absolute, right, 5, left, 5, MPI_COMM_WORLD, MPI_STATUS_IGNORE, ierr)
    call MPI_F_sync_reg(value)
    call require(value == left + 7, 'MPI_BOTTOM')
    call require(FIELD(MPI_STATUS_IGNORE, MPI_TAG) == 0, 'MPI_STATUS_IGNORE')
#ifndef MPICH
    call require(MPI_Aint_diff(MPI_Aint_add(location(1), 9_address), location(1)) == 9, 'functions')
#endif
    call MPI_Type_free(absolute, ierr)

    call MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, 1, [left], MPI_UNWEIGHTED, 1, [right], MPI_UNWEIGHTED, &
                                        MPI_INFO_NULL, .false., ring, ierr)
    call MPI_Dist_graph_neighbors_count(ring, sources, destinations, weighted, ierr)
    call require(.not. weighted, 'MPI_UNWEIGHTED')
    call MPI_Comm_free(ring, ierr)
    call require(ring == MPI_COMM_NULL, 'a freed handle')
  end subroutine

  ! More requests than are converted without an allocation.
  subroutine requests()
    integer, parameter :: many = 40
    integer :: values(many)
    integer :: i, done, indices(many)
    HANDLE(MPI_Request) :: pending(many)
    STATUS(status)
    do i = 1, many
      call MPI_Irecv(values(i), 1, MPI_INTEGER, 0, i, MPI_COMM_SELF, pending(i), ierr)
    end do
    call MPI_Send(-many, 1, MPI_INTEGER, 0, many, MPI_COMM_SELF, ierr)
    call MPI_Waitany(many, pending, done, status, ierr)
    call require(done == many .and. FIELD(status, MPI_TAG) == many .and. pending(many) == MPI_REQUEST_NULL, 'an index')
    call MPI_Send(-1, 1, MPI_INTEGER, 0, 1, MPI_COMM_SELF, ierr)
    call MPI_Waitsome(many, pending, done, indices, MPI_STATUSES_IGNORE, ierr)
    call require(done == 1 .and. indices(1) == 1, 'an array of indices')
    do i = 2, many - 1
      call MPI_Send(-i, 1, MPI_INTEGER, 0, i, MPI_COMM_SELF, ierr)
    end do
    call MPI_Waitall(many, pending, MPI_STATUSES_IGNORE, ierr)
    call MPI_F_sync_reg(values)
    call require(all(values == [(-i, i = 1, many)]), 'many requests')
    call MPI_Waitany(many, pending, done, status, ierr)
    call require(done == MPI_UNDEFINED, 'the index of no request')
  end subroutine

  subroutine strings()
    character(MPI_MAX_OBJECT_NAME) :: name
    character(3) :: short(2)
    integer :: length
    logical :: found
    HANDLE(MPI_Info) :: info
    call MPI_Comm_set_name(MPI_COMM_SELF, ' a b  ', ierr)
    name = repeat('?', len(name))
    call MPI_Comm_get_name(MPI_COMM_SELF, name, length, ierr)
    call require(name == ' a b' .and. length == 4, 'the blanks of a name')

    call MPI_Info_create(info, ierr)
    call MPI_Info_set(info, '  key ', ' value  ', ierr)
    short = '???'
    call MPI_Info_get(info, 'key', 100, short(1), found, ierr)
    call require(found .and. all(short == ['val', '???']), 'a string that does not fit')
    length = 5
    call MPI_Info_get_string(info, 'key', length, name, found, ierr)
    call require(name == 'value' .and. length == 5, 'a length with no terminator')
    call MPI_Info_free(info, ierr)
  end subroutine

  subroutine attributes()
    integer(address), parameter :: wide = 2_address**40
    integer(address) :: value
    integer :: doubled, kept
    logical :: found
    HANDLE(MPI_Comm) :: copy
    call MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_TAG_UB, value, found, ierr)
    call require(found .and. value == huge(0), 'a predefined attribute')

    call MPI_Comm_create_keyval(copy_doubled, note_deletion, doubled, 1_address, ierr)
    call MPI_Comm_create_keyval(MPI_COMM_DUP_FN, MPI_COMM_NULL_DELETE_FN, kept, 0_address, ierr)
    call MPI_Comm_set_attr(MPI_COMM_WORLD, doubled, wide, ierr)
    call MPI_Comm_set_attr(MPI_COMM_WORLD, kept, -wide, ierr)
    call MPI_Comm_dup(MPI_COMM_WORLD, copy, ierr)
    call MPI_Comm_get_attr(copy, kept, value, found, ierr)
    call require(found .and. value == -wide, 'MPI_COMM_DUP_FN')
    call MPI_Comm_free(copy, ierr)
    call require(deleted == 2 * wide + 1, 'the callbacks of an attribute')
  end subroutine

  subroutine other_callbacks()
    integer(address) :: state
    integer :: first, count, code
    HANDLE(MPI_Op) :: op
    HANDLE(MPI_Errhandler) :: handler
    HANDLE(MPI_Request) :: request
    STATUS(status)
    call MPI_Op_create(keep_first, .false., op, ierr)
    call MPI_Allreduce(rank + 10, first, 1, MPI_INTEGER, op, MPI_COMM_WORLD, ierr)
    call require(first == 10, 'a reduction function')
    call MPI_Op_free(op, ierr)

    call MPI_Comm_create_errhandler(note_error, handler, ierr)
    call MPI_Comm_set_errhandler(MPI_COMM_SELF, handler, ierr)
    call MPI_Send(first, 1, MPI_INTEGER, 1, 0, MPI_COMM_SELF, code)
    call require(code /= MPI_SUCCESS .and. handled == MPI_ERR_RANK, 'an error handler')
    call MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_ARE_FATAL, ierr)
    call MPI_Errhandler_free(handler, ierr)

    state = 77
    call MPI_Grequest_start(query, release, cancel, state, request, ierr)
    call MPI_Grequest_complete(request, ierr)
    call MPI_Cancel(request, ierr)
    call MPI_Wait(request, status, ierr)
    call MPI_Get_count(status, MPI_INTEGER, count, ierr)
    call require(FIELD(status, MPI_TAG) == 77 .and. count == 3 .and. deleted == -77, 'a generalized request')
  end subroutine

  subroutine reductions()
    integer, parameter :: quad = selected_real_kind(33)
    real(quad) :: fine(1), least = epsilon(1.0_quad)
    complex(quad) :: turned(1)
    double precision :: located(2)
    logical :: flags(2)
    integer :: bytes
    HANDLE(MPI_Datatype) :: by_digits
    HANDLE(MPI_Win) :: window
    fine = merge(1.0_quad, epsilon(fine), rank == 0)
    call MPI_Type_create_f90_real(33, MPI_UNDEFINED, by_digits, ierr)
    call MPI_Allreduce(MPI_IN_PLACE, fine, 1, by_digits, MPI_SUM, MPI_COMM_WORLD, ierr)
    call require(fine(1) == 1 + (ranks - 1) * epsilon(fine), 'the last digit of REAL(16)')
    fine = 1
    call MPI_Win_create(fine, 16_address, 16, MPI_INFO_NULL, MPI_COMM_WORLD, window, ierr)
    call MPI_Win_fence(0, window, ierr)
    call MPI_Accumulate(least, 1, MPI_REAL16, right, 0_address, 1, MPI_REAL16, MPI_SUM, window, ierr)
    call MPI_Win_fence(0, window, ierr)
    call MPI_Win_free(window, ierr)
    call MPI_F_sync_reg(fine)
    call require(fine(1) == 1 + epsilon(fine), 'REAL(16) in a window')
    turned = (0, 1)
    call MPI_Allreduce(MPI_IN_PLACE, turned, 1, MPI_COMPLEX32, MPI_PROD, MPI_COMM_WORLD, ierr)
    call require(turned(1) == (0, 1)**ranks, 'COMPLEX(16)')

    located = [-rank, rank]
    call MPI_Allreduce(MPI_IN_PLACE, located, 1, MPI_2DOUBLE_PRECISION, MPI_MINLOC, MPI_COMM_WORLD, ierr)
    call require(all(located == [1 - ranks, ranks - 1]), 'MPI_MINLOC')
    flags = [rank == 0, .false.]
    call MPI_Allreduce(MPI_IN_PLACE, flags, 2, MPI_LOGICAL, MPI_LOR, MPI_COMM_WORLD, ierr)
    call require(flags(1) .and. .not. flags(2), 'logicals')
#ifndef HEADER
    call MPI_Sizeof(located, bytes, ierr)
    call require(bytes == 8, 'MPI_Sizeof')
#endif
  end subroutine

  subroutine arrays_of_handles()
    integer :: i, sent(ranks), received(ranks), ones(ranks), offsets(ranks), numbers(3)
    integer(address) :: places(2)
    HANDLE(MPI_Datatype) :: types(ranks), pair, members(2)
    HANDLE(MPI_Request) :: request
    sent = rank
    ones = 1
    offsets = [(4 * i, i = 0, ranks - 1)]
    types = MPI_INTEGER
    call MPI_Ialltoallw(sent, ones, offsets, types, received, ones, offsets, types, MPI_COMM_WORLD, request, ierr)
    call MPI_Wait(request, MPI_STATUS_IGNORE, ierr)
    call MPI_F_sync_reg(received)
    call require(all(received == offsets / 4), 'MPI_Ialltoallw')

    call MPI_Type_create_struct(2, [1, 1], [0_address, 8_address], [MPI_REAL, MPI_COMPLEX], pair, ierr)
    call MPI_Type_get_contents(pair, 3, 2, 2, numbers, places, members, ierr)
    call require(members(1) == MPI_REAL .and. members(2) == MPI_COMPLEX, 'an array of handles as a result')
    call MPI_Type_free(pair, ierr)
  end subroutine

  subroutine memory()
    type(c_ptr) :: base
    integer, pointer :: cells(:)
    integer :: room(100 + MPI_BSEND_OVERHEAD), bytes
    integer(address) :: value
    logical :: found
    HANDLE(MPI_Win) :: window
    call MPI_Win_allocate(8_address, 4, MPI_INFO_NULL, MPI_COMM_WORLD, base, window, ierr)
    call c_f_pointer(base, cells, [2])
    call MPI_Win_fence(0, window, ierr)
    call MPI_Put(rank, 1, MPI_INTEGER, right, 1_address, 1, MPI_INTEGER, window, ierr)
    call MPI_Win_fence(0, window, ierr)
    call MPI_Win_get_attr(window, MPI_WIN_SIZE, value, found, ierr)
    call require(cells(2) == left .and. value == 8, 'the memory of a window')
    call MPI_Win_free(window, ierr)

    room = 0
    call MPI_Buffer_attach(room, 4 * size(room), ierr)
#ifdef F08
    call MPI_Buffer_detach(base, bytes)
    call MPI_Get_address(room, value)
    call require(transfer(base, value) == value, 'the address of a detached buffer')
#else
    call MPI_Buffer_detach(room, bytes, ierr)
#endif
    call require(bytes == 4 * size(room) .and. all(room == 0), 'a detached buffer')
  end subroutine

  subroutine files()
    integer(MPI_OFFSET_KIND) :: offset
    integer :: value
    HANDLE(MPI_File) :: file
#if defined(MPICH) && !defined(F08) && !defined(HEADER)
    external :: MPI_CONVERSION_FN_NULL
#endif
    call MPI_File_open(MPI_COMM_WORLD, 'numbers   ', MPI_MODE_CREATE + MPI_MODE_RDWR + MPI_MODE_DELETE_ON_CLOSE, &
                       MPI_INFO_NULL, file, ierr)
    call require(ierr == MPI_SUCCESS, 'the name of a file')
    call MPI_Register_datarep('shifted ', MPI_CONVERSION_FN_NULL, add_state, four_bytes, 100_address, ierr)
    call MPI_File_set_view(file, 0_MPI_OFFSET_KIND, MPI_INTEGER, MPI_INTEGER, 'shifted', MPI_INFO_NULL, ierr)
    offset = rank
    call MPI_File_write_at_all(file, offset, rank, 1, MPI_INTEGER, MPI_STATUS_IGNORE, ierr)
    call MPI_File_read_at_all(file, offset, value, 1, MPI_INTEGER, MPI_STATUS_IGNORE, ierr)
    call MPI_File_close(file, ierr)
    call require(value == rank + 100 .and. file == MPI_FILE_NULL, 'a file')
  end subroutine
end program
