//! The command line of `ringmesh bench`.

use std::path::PathBuf;

use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use clap::{Args, ValueEnum, value_parser};

use super::case::name_of;
use super::{Collective, Op, Sweep, Type};
use crate::{Error, JobOptions, Result};

#[derive(Args)]
pub(crate) struct Options {
    /// What to measure; several are separated by commas
    #[arg(default_value = "allreduce", value_delimiter = ',', value_parser = one_or_all::<Collective>())]
    collective: Vec<Option<Collective>>,
    /// The smallest size, such as 8, 4K or 1M
    #[arg(short = 'b', long, value_name = "BYTES", default_value = "8", value_parser = parse_bytes)]
    min_bytes: usize,
    /// The largest size [default: 32M, or the smallest if that is more]
    #[arg(short = 'e', long, value_name = "BYTES", value_parser = parse_bytes)]
    max_bytes: Option<usize>,
    /// From one size to the next
    #[arg(short = 'f', long, value_name = "N", default_value = "2", value_parser = value_parser!(u32).range(2..))]
    step_factor: u32,
    /// The types of the elements
    #[arg(short = 'd', long = "type", value_name = "TYPE", default_value = "f32")]
    #[arg(value_delimiter = ',', value_parser = one_or_all::<Type>())]
    types: Vec<Option<Type>>,
    /// The reductions
    #[arg(short = 'o', long = "op", value_name = "OP", default_value = "sum")]
    #[arg(value_delimiter = ',', value_parser = one_or_all::<Op>())]
    ops: Vec<Option<Op>>,
    /// The root, for the collectives that have one
    #[arg(short, long, value_name = "RANK", default_value = "0")]
    root: usize,
    /// Timed calls at each size [default: as many as take about 50 ms, and at least 5]
    #[arg(short, long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    iterations: Option<u32>,
    /// Print one JSON document in place of the table
    #[arg(long)]
    pub json: bool,
    /// Draw bus bandwidth against size
    #[arg(long, value_name = "FILE.svg")]
    pub plot: Option<PathBuf>,
    /// Be a rank, and measure this sweep.
    #[arg(long, hide = true)]
    pub as_rank: Option<String>,
    #[command(flatten)]
    pub job: JobOptions,
}

impl Options {
    pub(super) fn sweep(&self) -> Result<Sweep> {
        let (least, most) = (self.min_bytes, self.max_bytes.unwrap_or(self.min_bytes.max(32 << 20)));
        if least > most {
            return Err(Error::usage(format!("--min-bytes is {least}, which is more than --max-bytes, {most}")));
        }
        let next = |size: &usize| size.checked_mul(self.step_factor as usize).filter(|&size| size <= most);
        let sweep = Sweep {
            collectives: chosen(&self.collective),
            types: chosen(&self.types),
            ops: chosen(&self.ops),
            sizes: std::iter::successors(Some(least), next).collect(),
            root: self.root,
            iterations: self.iterations,
        };
        let fits = |op: &Op| sweep.types.iter().any(|&of| op.suits(of));
        if let Some(op) = self.ops.iter().flatten().find(|op| !fits(op)) {
            return Err(Error::usage(format!("the op {} needs an integer --type, such as u32", name_of(op))));
        }
        if self.plot.is_some() && sweep.collectives == [Collective::Barrier] {
            return Err(Error::usage("a barrier has no bandwidth to plot"));
        }
        Ok(sweep)
    }
}

/// `None` stands for all.
fn one_or_all<T: ValueEnum + Send + Sync + 'static>() -> impl TypedValueParser<Value = Option<T>> {
    let names = T::value_variants().iter().filter_map(T::to_possible_value).chain([PossibleValue::new("all")]);
    PossibleValuesParser::new(names).map(|name| T::from_str(&name, false).ok())
}

fn chosen<T: ValueEnum + PartialEq>(words: &[Option<T>]) -> Vec<T> {
    let is_named = |value: &T| words.iter().any(|word| word.as_ref().is_none_or(|word| word == value));
    T::value_variants().iter().filter(|value| is_named(value)).cloned().collect()
}

/// A number of bytes, with K, M or G for powers of 1024.
pub(crate) fn parse_bytes(text: &str) -> std::result::Result<usize, String> {
    let (digits, unit) = text.split_at(text.find(|letter: char| !letter.is_ascii_digit()).unwrap_or(text.len()));
    let shift = match unit.to_ascii_lowercase().as_str() {
        "" | "b" => Some(0),
        "k" | "kb" | "kib" => Some(10),
        "m" | "mb" | "mib" => Some(20),
        "g" | "gb" | "gib" => Some(30),
        _ => None,
    };
    let bytes = shift.zip(digits.parse::<usize>().ok()).and_then(|(shift, number)| number.checked_mul(1 << shift));
    bytes.filter(|bytes| (1..=1 << 40).contains(bytes)).ok_or("it must be from 1 to 1024G, such as 8, 4K or 1M".into())
}
