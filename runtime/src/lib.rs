//! Message passing between processes: typed messages, collectives and remote atomics.
