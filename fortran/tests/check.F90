! What the test programs share. -DHEADER selects mpif.h, -DF08 the module mpi_f08, and neither the module mpi.
! -DMPICH leaves out what the header and modules of MPICH 4.0 cannot compile.
module check
#if defined(F08)
  use mpi_f08
#elif !defined(HEADER)
  use mpi
#endif
  implicit none
#ifdef HEADER
  include 'mpif.h'
#endif
  integer :: rank, ranks, left, right, ierr
contains
  subroutine start()
    call MPI_Init(ierr)
    call MPI_Comm_rank(MPI_COMM_WORLD, rank, ierr)
    call MPI_Comm_size(MPI_COMM_WORLD, ranks, ierr)
    left = modulo(rank - 1, ranks)
    right = modulo(rank + 1, ranks)
  end subroutine

  subroutine require(holds, what)
    logical, intent(in) :: holds
    character(*), intent(in) :: what
    if (holds) return
    print '(a, i0, 2a)', 'rank ', rank, ' is wrong about ', what
    call MPI_Abort(MPI_COMM_WORLD, 1, ierr)
  end subroutine

  subroutine finish()
    call MPI_Finalize(ierr)
    if (rank == 0) print '(a, i0)', 'passed on ', ranks
  end subroutine
end module
