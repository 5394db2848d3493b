! Array sections as buffers of mpi_f08. The compiler's own assignment of a section gives the expected result.
program sections
  use check
  implicit none
  integer, parameter :: address = MPI_ADDRESS_KIND
  integer :: seed = 2718, round
  call start()
  do round = 1, 400
    call random_section(round)
  end do
  call other_elements()
  call collectives()
  call persistent()
  call window()
  call refusals()
  call finish()
contains
  ! The same on every rank.
  integer function random(least, most)
    integer, intent(in) :: least, most
    seed = int(mod(seed * 48271_8, 2147483647_8))
    random = least + mod(seed, most - least + 1)
  end function

  ! Any bounds and strides, any count up to the whole, and datatypes that may straddle the gaps.
  subroutine random_section(round)
    integer, intent(in) :: round
    integer, parameter :: n = 20
    integer, asynchronous :: from(n, n, n), into(n, n, n)
    integer :: expected(n, n, n), packed(n**3), total
    integer :: a(3), b(3), s(3), i, width, count
    type(MPI_Datatype) :: block
    type(MPI_Request) :: requests(2)
    do i = 1, 3
      s(i) = merge(1, random(1, 3), random(0, 1) == 0)
      a(i) = merge(1, random(1, n), random(0, 1) == 0)
      b(i) = merge(n, random(a(i), n), random(0, 1) == 0)
      if (random(0, 3) == 0) then
        s(i) = -s(i)
        width = a(i)
        a(i) = b(i)
        b(i) = width
      end if
    end do
    from = reshape([(i, i = 1, n**3)], [n, n, n]) + rank
    into = 0
    expected = 0
    total = product((b - a) / s + 1)
    packed(:total) = pack(from(a(1):b(1):s(1), a(2):b(2):s(2), a(3):b(3):s(3)), .true.) - rank + left
    width = max(1, random(-1, 3))
    count = merge(total / width, random(0, total / width), random(0, 1) == 0)
    packed(count * width + 1:) = 0
    expected(a(1):b(1):s(1), a(2):b(2):s(2), a(3):b(3):s(3)) = reshape(packed, (b - a) / s + 1)

    block = MPI_INTEGER
    if (width > 1) call MPI_Type_contiguous(width, MPI_INTEGER, block)
    if (width > 1) call MPI_Type_commit(block)
    if (mod(round, 2) == 0) then
      call MPI_Irecv(into(a(1):b(1):s(1), a(2):b(2):s(2), a(3):b(3):s(3)), count, block, left, 0, MPI_COMM_WORLD, &
                     requests(1))
      call MPI_Isend(from(a(1):b(1):s(1), a(2):b(2):s(2), a(3):b(3):s(3)), count, block, right, 0, MPI_COMM_WORLD, &
                     requests(2))
      call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE)
    else
      call MPI_Sendrecv(from(a(1):b(1):s(1), a(2):b(2):s(2), a(3):b(3):s(3)), count, block, right, 0, &
                        into(a(1):b(1):s(1), a(2):b(2):s(2), a(3):b(3):s(3)), count, block, left, 0, &
                        MPI_COMM_WORLD, MPI_STATUS_IGNORE)
    end if
    if (width > 1) call MPI_Type_free(block)
    call require(all(into == expected), 'a random section')
  end subroutine

  subroutine other_elements()
    type :: particle
      real :: mass
      integer :: id
    end type
    type(particle), asynchronous :: particles(4)
    character(3) :: words(4)
    integer :: i, values(4)
    type(MPI_Request) :: request
    words = merge(['one', 'two', 'six', 'ten'], ['---', '---', '---', '---'], rank == 0)
    call MPI_Bcast(words(1:4:2), 6_MPI_COUNT_KIND, MPI_CHARACTER, 0, MPI_COMM_WORLD)
    call require(rank == 0 .or. all(words == ['one', '---', 'six', '---']), 'a section of strings')

#ifndef MPICH
    ! With MPICH's modules the compiler passes a copy of these, which is gone before the data arrives.
    particles = particle(1.5, 0)
    values = [(i, i = 1, 4)]
    call MPI_Irecv(particles%id, 4, MPI_INTEGER, 0, 0, MPI_COMM_SELF, request)
    call MPI_Send(values, 4, MPI_INTEGER, 0, 0, MPI_COMM_SELF)
    call MPI_Wait(request, MPI_STATUS_IGNORE)
    call require(all(particles%id == values) .and. all(particles%mass == 1.5), 'a section of components')
#endif
  end subroutine

  ! Their buffers share a datatype or have a count for each peer, so they are copied.
  subroutine collectives()
    integer, asynchronous :: grid(3, ranks)
    integer :: i
    logical :: done
    type(MPI_Request) :: request
    grid = 0
    call MPI_Allgather(rank, 1, MPI_INTEGER, grid(1, :), 1, MPI_INTEGER, MPI_COMM_WORLD)
    call MPI_Iallreduce(grid(1, :), grid(3, :), ranks, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, request)
    done = .false.
    do while (.not. done)
      call MPI_Test(request, done, MPI_STATUS_IGNORE)
    end do
    call require(all(grid(3, :) == [(i * ranks, i = 0, ranks - 1)]) .and. all(grid(2, :) == 0), 'collectives')
  end subroutine

  subroutine persistent()
    integer, asynchronous :: grid(2, 5)
    integer :: step
    type(MPI_Request) :: request
    grid = 0
    call MPI_Allreduce_init(MPI_IN_PLACE, grid(2, :), 5, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, MPI_INFO_NULL, request)
    do step = 1, 3
      grid(2, :) = step
      call MPI_Start(request)
      call MPI_Wait(request, MPI_STATUS_IGNORE)
      call require(all(grid(2, :) == step * ranks) .and. all(grid(1, :) == 0), 'a persistent collective')
    end do
    call MPI_Request_free(request)
  end subroutine

  subroutine window()
    integer, asynchronous :: exposed(4), grid(2, 4)
    type(MPI_Win) :: win
    exposed = [1, 2, 3, 4] + rank
    grid = 0
    call MPI_Win_create(exposed, 16_address, 4, MPI_INFO_NULL, MPI_COMM_WORLD, win)
    call MPI_Win_fence(0, win)
    call MPI_Get(grid(1, 4:1:-1), 4, MPI_INTEGER, left, 0_address, 4, MPI_INTEGER, win)
    call MPI_Win_fence(0, win)
    call require(all(grid(1, :) == [4, 3, 2, 1] + left) .and. all(grid(2, :) == 0), 'MPI_Get')
    call MPI_Win_free(win)
  end subroutine

  subroutine refusals()
    integer :: grid(2, 4), code
    type(MPI_Request) :: request
    type(MPI_Win) :: win
    call MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN)
    call MPI_Irecv(grid(1, :), 5, MPI_INTEGER, 0, 0, MPI_COMM_SELF, request, code)
    call require_error(code, MPI_ERR_COUNT, 'MPI_Irecv: 5 of this datatype exceed the 16 bytes')
    call MPI_Win_create(grid(1, :), 16_address, 4, MPI_INFO_NULL, MPI_COMM_SELF, win, code)
    call require_error(code, MPI_ERR_BUFFER, 'MPI_Win_create: this array section must be contiguous')
  end subroutine

  subroutine require_error(code, expected, words)
    integer, intent(in) :: code, expected
    character(*), intent(in) :: words
    character(MPI_MAX_ERROR_STRING) :: message
    integer :: class, length
    call MPI_Error_class(code, class)
    call MPI_Error_string(code, message, length)
    call require(class == expected .and. index(message, words) > 0, words)
  end subroutine
end program
