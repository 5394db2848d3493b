//! The launcher as users meet it, with shell programs as ranks.

mod command_lines;
mod compiler;
mod endings;
mod harness;
mod host_lists;
mod inspection;
mod launching;
mod output;
mod remote;
