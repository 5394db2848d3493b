//! Plans and reduction loops for ringmesh's collectives.
//!
//! [`plan`] is a pure function from a call's [`Shape`] and the ranks' [`Topology`] to one rank's [`Step`]s: sends,
//! receives and reductions of [`Span`]s. A [`Kernel`] does the arithmetic. Nothing here knows a socket or an address.
//!
//! ```
//! use ringmesh_collectives::{Action, Kind, Shape, Topology, plan};
//!
//! let two_floats = Shape { element_size: 4, ..Shape::new(Kind::Allreduce, 2) };
//! let one_host = Topology::new(vec![0, 0], vec![0, 0], 1);
//! let steps = plan(&two_floats, &one_host, 0, None).steps;
//! assert!(matches!(steps[0].action, Action::Send { to: 1, .. }));
//! assert!(matches!(steps[1].action, Action::RecvReduce { from: 1, .. }));
//! assert_eq!(steps.len(), 2);
//! ```

mod algorithm;
mod algorithms;
mod build;
mod choice;
mod kernel;
mod planner;
mod shape;
mod step;
mod topology;

pub use algorithm::{Algorithm, UnknownAlgorithm};
pub use kernel::{Element, Float8, FloatMode, FloatModeGuard, Kernel, Op};
pub use planner::{estimate, plan, reduce_scatter_uneven, size_class, template};
pub use shape::{InPlace, Kind, Shape};
pub use step::{Action, Fetch, LONGEST_POST, Place, Plan, Slot, Span, Step};
pub use topology::Topology;
