//! What is measured, and what rank 0 reports.

use clap::ValueEnum;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Collective {
    Allreduce,
    Reduce,
    #[value(alias = "reduce_scatter")]
    ReduceScatter,
    Scan,
    ExclusiveScan,
    Broadcast,
    Allgather,
    Gather,
    Scatter,
    Alltoall,
    Sendrecv,
    Barrier,
}

impl Collective {
    pub fn reduces(self) -> bool {
        matches!(self, Self::Allreduce | Self::Reduce | Self::ReduceScatter | Self::Scan | Self::ExclusiveScan)
    }

    pub fn has_root(self) -> bool {
        matches!(self, Self::Reduce | Self::Broadcast | Self::Gather | Self::Scatter)
    }

    /// How many blocks the input and the output hold.
    pub fn blocks(self, ranks: usize) -> [usize; 2] {
        match self {
            Self::ReduceScatter | Self::Scatter => [ranks, 1],
            Self::Allgather | Self::Gather => [1, ranks],
            Self::Alltoall => [ranks, ranks],
            _ => [1, 1],
        }
    }

    /// The share of the size that the busiest link must carry, as nccl-tests defines it.
    pub fn bus_factor(self, ranks: usize) -> f64 {
        let others = (ranks - 1) as f64 / ranks as f64;
        match self {
            Self::Allreduce => 2.0 * others,
            Self::ReduceScatter | Self::Scatter | Self::Allgather | Self::Gather | Self::Alltoall => others,
            _ => 1.0,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Type {
    I8,
    U8,
    I16,
    U16,
    I32,
    U32,
    I64,
    U64,
    #[value(alias = "half")]
    F16,
    #[value(alias = "bfloat16")]
    Bf16,
    #[value(alias = "float")]
    F32,
    #[value(alias = "double")]
    F64,
}

impl Type {
    pub fn size(self) -> usize {
        match self {
            Self::I8 | Self::U8 => 1,
            Self::I16 | Self::U16 | Self::F16 | Self::Bf16 => 2,
            Self::I32 | Self::U32 | Self::F32 => 4,
            Self::I64 | Self::U64 | Self::F64 => 8,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Op {
    Sum,
    Prod,
    Min,
    Max,
    Avg,
    And,
    Or,
    Xor,
}

impl Op {
    pub fn suits(self, of: Type) -> bool {
        !matches!((self, of), (Self::And | Self::Or | Self::Xor, Type::F16 | Type::Bf16 | Type::F32 | Type::F64))
    }
}

impl From<Op> for ringmesh::Op {
    fn from(op: Op) -> Self {
        match op {
            Op::Sum => Self::Sum,
            Op::Prod => Self::Product,
            Op::Min => Self::Min,
            Op::Max => Self::Max,
            Op::Avg => Self::Average,
            Op::And => Self::BitAnd,
            Op::Or => Self::BitOr,
            Op::Xor => Self::BitXor,
        }
    }
}

/// The word for it on the command line.
pub(super) fn name_of(value: &impl ValueEnum) -> String {
    value.to_possible_value().map(|value| value.get_name().to_owned()).unwrap_or_default()
}

/// All that one job measures.
#[derive(Serialize, Deserialize)]
pub(crate) struct Sweep {
    pub collectives: Vec<Collective>,
    pub types: Vec<Type>,
    pub ops: Vec<Op>,
    pub sizes: Vec<usize>,
    pub root: usize,
    pub iterations: Option<u32>,
}

impl Sweep {
    /// The rows to fill in. A size is rounded down to whole elements, but to no fewer than one in a block.
    pub(super) fn cases(&self, ranks: usize) -> Vec<Row> {
        let mut cases = Vec::new();
        for &collective in &self.collectives {
            let blank = Row {
                collective,
                bytes: 0,
                count: 0,
                element: None,
                op: None,
                root: collective.has_root().then_some(self.root),
                algorithm: None,
                out_of_place: None,
                in_place: None,
            };
            if collective == Collective::Barrier {
                cases.push(blank);
                continue;
            }
            let [input, output] = collective.blocks(ranks);
            for &of in &self.types {
                let suitable = self.ops.iter().copied().filter(|op| op.suits(of)).map(Some);
                let ops = if collective.reduces() { suitable.collect() } else { vec![None] };
                let step = of.size() * input.max(output);
                let mut counts: Vec<usize> = self.sizes.iter().map(|size| (size / step).max(1)).collect();
                counts.dedup();
                for op in ops {
                    let row = |&count| Row { bytes: count * step, count, element: Some(of), op, ..blank.clone() };
                    cases.extend(counts.iter().map(row));
                }
            }
        }
        cases
    }
}

/// One line of the table.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Row {
    pub collective: Collective,
    /// Of the larger buffer.
    pub bytes: usize,
    /// The elements of one block.
    pub count: usize,
    #[serde(rename = "type")]
    pub element: Option<Type>,
    pub op: Option<Op>,
    pub root: Option<usize>,
    pub algorithm: Option<String>,
    pub out_of_place: Option<Timing>,
    pub in_place: Option<Timing>,
}

impl Row {
    pub fn timings(&self) -> impl Iterator<Item = &Timing> {
        self.out_of_place.iter().chain(&self.in_place)
    }

    pub fn wrong(&self) -> u64 {
        self.timings().map(|timing| timing.wrong).sum()
    }
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Timing {
    pub iterations: u32,
    /// The mean of one call, on the slowest rank.
    pub time_us: f64,
    pub algbw_gb_s: f64,
    pub busbw_gb_s: f64,
    /// Elements, over all ranks.
    pub wrong: u64,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Member {
    pub host: String,
    pub pid: u32,
    /// Whether it shares memory with some other rank.
    pub shared_memory: bool,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Event {
    Started { ranks: Vec<Member>, cases: usize },
    Measured(Row),
}
