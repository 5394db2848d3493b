//! Whole jobs: real processes under the launcher, and ranks that are threads of a test.

mod allocation;
mod collectives;
mod commands;
mod debug_log;
mod eccl;
mod endings;
mod errors;
mod files;
mod in_a_test;
mod messages;
mod misuse;
mod numbers;
mod streams;
mod windows;
