//! The launcher as users meet it, with shell programs as ranks.

mod command_lines;
mod compiler;
mod endings;
mod harness;
mod host_lists;
mod inspection;
mod launching;
mod other_launchers;
mod output;
mod pmi;
mod remote;
mod tree;
