//! Plans and reduction loops for ringmesh's collectives.
