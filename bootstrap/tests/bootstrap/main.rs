//! The bootstrap crate, tested through its public interface. All traffic goes to loopback ports that a test holds.

mod coordinator;
mod parsers;
mod ports;
mod processes;
mod rendezvous;
mod settings;
mod simulation;
mod support;
