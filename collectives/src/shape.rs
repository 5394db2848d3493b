//! What a plan needs to know of a call.

/// Which collective.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(u8)]
pub enum Kind {
    /// No rank leaves before all have entered.
    Barrier,
    /// The root's output goes to every rank's output.
    Broadcast,
    /// The root gets the reduction of all inputs.
    Reduce,
    /// Every rank gets the reduction of all inputs.
    Allreduce,
    /// Rank r gets the reduction of every input's block r.
    ReduceScatter,
    /// Rank r gets the reduction of the inputs of ranks 0 to r.
    Scan,
    /// Rank r gets the reduction of the inputs of the ranks below r. Rank 0's output is left alone.
    ExclusiveScan,
    /// The root gets every rank's block.
    Gather,
    /// Rank r gets the root's block r.
    Scatter,
    /// Every rank gets every rank's block.
    Allgather,
    /// Rank r gets every rank's block r.
    AllToAll,
}

impl Kind {
    /// Every kind, in the order of their codes.
    pub const ALL: [Kind; 11] = [
        Kind::Barrier,
        Kind::Broadcast,
        Kind::Reduce,
        Kind::Allreduce,
        Kind::ReduceScatter,
        Kind::Scan,
        Kind::ExclusiveScan,
        Kind::Gather,
        Kind::Scatter,
        Kind::Allgather,
        Kind::AllToAll,
    ];
}

/// Whether a rank's input and output are one buffer. Ranks may differ: it changes no message and no bit of a result.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum InPlace {
    /// Two buffers.
    No,
    /// There is no input: all is in the output, a rank's own block at its own position. The root of a scatter has no
    /// output instead.
    Yes,
    /// As `Yes`, but the result of a reduce-scatter goes to the start of the buffer. Nothing else in it changes.
    AtFront,
}

/// The arguments of a call that decide its plan.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Shape {
    /// Which collective.
    pub kind: Kind,
    /// The number of elements; per block for the kinds that have a block per rank.
    pub count: usize,
    /// The bytes of an element, which no plan splits. It is 1 unless the kind reduces.
    pub element_size: usize,
    /// The root, for the kinds that have one.
    pub root: u32,
    /// Whether this rank works in place.
    pub in_place: InPlace,
    /// Whether contributions may be reduced out of rank order.
    pub commutative: bool,
    /// Whether partial results are f32 and only the final one is rounded to the element type.
    pub widens: bool,
    /// Whether each result is divided by the number of ranks.
    pub averages: bool,
    /// The operation is a user's function, which is slow and runs only while its caller is in the library.
    pub is_custom: bool,
}

impl Shape {
    /// `count` bytes, with root 0, two buffers and a plain commutative operation.
    pub const fn new(kind: Kind, count: usize) -> Shape {
        let in_place = InPlace::No;
        Shape {
            kind,
            count,
            element_size: 1,
            root: 0,
            in_place,
            commutative: true,
            widens: false,
            averages: false,
            is_custom: false,
        }
    }
}
