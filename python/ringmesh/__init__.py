"""ringmesh for Python: the `"ringmesh"` backend of `torch.distributed`, and the MPI library under mpi4py.

Programs need not import this package: PyTorch finds the backend by its name, and mpi4py finds the library.
"""
