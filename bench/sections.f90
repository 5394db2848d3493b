! Times mpi_f08 between two ranks, which exchange the faces of a cube as array sections.
program sections
  use mpi_f08
  implicit none
  integer :: rank, peer, n
  call MPI_Init()
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  peer = 1 - rank
  do n = 1, 3
    call report('nonblocking', 2 * 4**n, .false.)
    call report('blocking', 2 * 4**n, .true.)
  end do
  call MPI_Finalize()
contains
  ! Prints the best of several rounds, in microseconds for one exchange of a face across each axis.
  subroutine report(name, side, blocking)
    character(*), intent(in) :: name
    integer, intent(in) :: side
    logical, intent(in) :: blocking
    double precision, allocatable, asynchronous :: cube(:, :, :)
    double precision :: best, began
    integer :: round, step, steps
    allocate (cube(0:side + 1, 0:side + 1, 0:side + 1), source=dble(rank))
    steps = max(10, 100000 / side**2)
    best = huge(best)
    do round = 1, 7
      call MPI_Barrier(MPI_COMM_WORLD)
      began = MPI_Wtime()
      do step = 1, steps
        call exchange(cube(side, 1:side, 1:side), cube(0, 1:side, 1:side), blocking)
        call exchange(cube(1:side, side, 1:side), cube(1:side, 0, 1:side), blocking)
        call exchange(cube(1:side, 1:side, side), cube(1:side, 1:side, 0), blocking)
      end do
      best = min(best, (MPI_Wtime() - began) / steps)
    end do
    if (nint(cube(0, side, 1) + cube(side, 0, 1) + cube(1, side, 0)) /= 3 * peer) error stop 'wrong data'
    if (rank == 0) print '(a20, i5, f10.2)', name, side, best * 1d6
  end subroutine

  subroutine exchange(face, halo, blocking)
    double precision, asynchronous :: face(:, :), halo(:, :)
    logical, intent(in) :: blocking
    type(MPI_Request) :: requests(2)
    if (blocking) then
      call MPI_Sendrecv(face, size(face), MPI_DOUBLE_PRECISION, peer, 0, halo, size(halo), MPI_DOUBLE_PRECISION, &
                        peer, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE)
    else
      call MPI_Irecv(halo, size(halo), MPI_DOUBLE_PRECISION, peer, 0, MPI_COMM_WORLD, requests(1))
      call MPI_Isend(face, size(face), MPI_DOUBLE_PRECISION, peer, 0, MPI_COMM_WORLD, requests(2))
      call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE)
    end if
  end subroutine
end program
