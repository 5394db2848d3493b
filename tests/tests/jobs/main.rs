//! Whole jobs: real processes under the launcher, and ranks that are threads of a test.

mod endings;
mod in_a_test;
