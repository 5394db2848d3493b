! Spawns itself, with the arguments as a list and as a matrix. Each child sends back the ones that it got.
program spawning
  use check
  implicit none
#ifdef F08
  type(MPI_Comm) :: others
  character(*), parameter :: indented = '[ b c]'
#else
  integer :: others
  character(*), parameter :: indented = '[b c]'
#endif
  character(16) :: commands(2) = ' ./spawning', arguments(2, 3)
  call start()
  call MPI_Comm_get_parent(others, ierr)
  if (others /= MPI_COMM_NULL) then
    call report_arguments()
  else
    arguments(1, :) = ['a   ', ' b c', '    ']
    arguments(2, :) = ['d', ' ', ' ']
    call MPI_Comm_spawn(commands(1), arguments(1, :), 1, MPI_INFO_NULL, 0, MPI_COMM_WORLD, others, &
                        MPI_ERRCODES_IGNORE, ierr)
    call expect(0, '[a]'//indented)
    call MPI_Comm_disconnect(others, ierr)
    call MPI_Comm_spawn_multiple(2, commands, arguments, [1, 1], [MPI_INFO_NULL, MPI_INFO_NULL], 0, MPI_COMM_WORLD, &
                                 others, MPI_ERRCODES_IGNORE, ierr)
    call expect(0, '[a]'//indented)
    call expect(1, '[d]')
    call MPI_Comm_disconnect(others, ierr)
    call finish()
  end if
contains
  subroutine report_arguments()
    character(32) :: line, argument
    integer :: number, length
    line = ''
    do number = 1, command_argument_count()
      call get_command_argument(number, argument, length)
      line = trim(line)//'['//argument(:length)//']'
    end do
    call MPI_Send(line, len(line), MPI_CHARACTER, 0, 0, others, ierr)
    call MPI_Comm_disconnect(others, ierr)
    call MPI_Finalize(ierr)
  end subroutine

  subroutine expect(child, wanted)
    integer, intent(in) :: child
    character(*), intent(in) :: wanted
    character(32) :: line
    if (rank /= 0) return
    call MPI_Recv(line, len(line), MPI_CHARACTER, child, 0, others, MPI_STATUS_IGNORE, ierr)
    call require(line == wanted, 'the arguments of a spawned command')
  end subroutine
end program
