//! How the ranks of a ringmesh job find each other and report trouble.
