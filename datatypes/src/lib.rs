//! Derived datatypes for ringmesh: type maps, packing and unpacking.
