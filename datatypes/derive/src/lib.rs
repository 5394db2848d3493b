//! The derive macro for ringmesh's datatypes.
