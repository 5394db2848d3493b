//! A datatype as plain data, in the form that `vectors.jsonl` uses.

use ringmesh_datatypes::{Basic, Datatype, Distribution, Error, Order};
use serde::Deserialize;

#[derive(Clone, Debug, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Description {
    Named {
        name: String,
    },
    Contiguous {
        count: usize,
        of: Box<Description>,
    },
    Vector {
        count: usize,
        blocklength: usize,
        stride: isize,
        of: Box<Description>,
    },
    Hvector {
        count: usize,
        blocklength: usize,
        stride: isize,
        of: Box<Description>,
    },
    Indexed {
        blocklengths: Vec<usize>,
        displacements: Vec<isize>,
        of: Box<Description>,
    },
    Hindexed {
        blocklengths: Vec<usize>,
        displacements: Vec<isize>,
        of: Box<Description>,
    },
    IndexedBlock {
        blocklength: usize,
        displacements: Vec<isize>,
        of: Box<Description>,
    },
    HindexedBlock {
        blocklength: usize,
        displacements: Vec<isize>,
        of: Box<Description>,
    },
    Struct {
        blocklengths: Vec<usize>,
        displacements: Vec<isize>,
        types: Vec<Description>,
    },
    Subarray {
        sizes: Vec<usize>,
        subsizes: Vec<usize>,
        starts: Vec<usize>,
        order: String,
        of: Box<Description>,
    },
    Darray {
        size: usize,
        rank: usize,
        gsizes: Vec<usize>,
        distribs: Vec<String>,
        dargs: Vec<Option<usize>>,
        psizes: Vec<usize>,
        order: String,
        of: Box<Description>,
    },
    Resized {
        lb: isize,
        extent: isize,
        of: Box<Description>,
    },
    Dup {
        of: Box<Description>,
    },
}

pub fn basic_named(name: &str) -> Basic {
    match name {
        "byte" => Basic::Byte,
        "char" | "int8_t" => Basic::I8,
        "short" => Basic::I16,
        "uint16_t" => Basic::U16,
        "int" | "int32_t" => Basic::I32,
        "unsigned" => Basic::U32,
        "long" | "long_long" => Basic::I64,
        "uint64_t" => Basic::U64,
        "float" => Basic::F32,
        "double" => Basic::F64,
        "c_float_complex" => Basic::Complex32,
        "c_double_complex" => Basic::Complex64,
        _ => panic!("unknown type {name}"),
    }
}

impl Description {
    pub fn build(&self) -> Result<Datatype, Error> {
        use Description::*;
        let order_named = |name: &str| if name == "c" { Order::C } else { Order::Fortran };
        match self {
            Named { name } => Ok(Datatype::basic(basic_named(name))),
            Contiguous { count, of } => Datatype::contiguous(*count, &of.build()?),
            Vector { count, blocklength, stride, of } => Datatype::vector(*count, *blocklength, *stride, &of.build()?),
            Hvector { count, blocklength, stride, of } => {
                Datatype::hvector(*count, *blocklength, *stride, &of.build()?)
            }
            Indexed { blocklengths, displacements, of } => Datatype::indexed(blocklengths, displacements, &of.build()?),
            Hindexed { blocklengths, displacements, of } => {
                Datatype::hindexed(blocklengths, displacements, &of.build()?)
            }
            IndexedBlock { blocklength, displacements, of } => {
                Datatype::indexed_block(*blocklength, displacements, &of.build()?)
            }
            HindexedBlock { blocklength, displacements, of } => {
                Datatype::hindexed_block(*blocklength, displacements, &of.build()?)
            }
            Struct { blocklengths, displacements, types } => {
                let types = types.iter().map(Description::build).collect::<Result<Vec<_>, _>>()?;
                Datatype::structure(blocklengths, displacements, &types)
            }
            Subarray { sizes, subsizes, starts, order, of } => {
                Datatype::subarray(sizes, subsizes, starts, order_named(order), &of.build()?)
            }
            Darray { size, rank, gsizes, distribs, dargs, psizes, order, of } => {
                let distribution = |(name, &argument): (&String, _)| match name.as_str() {
                    "block" => Distribution::Block(argument),
                    "cyclic" => Distribution::Cyclic(argument),
                    _ => Distribution::None,
                };
                let distributions: Vec<_> = distribs.iter().zip(dargs).map(distribution).collect();
                Datatype::darray(*size, *rank, gsizes, &distributions, psizes, order_named(order), &of.build()?)
            }
            Resized { lb, extent, of } => Datatype::resized(*lb, *extent, &of.build()?),
            Dup { of } => Ok(of.build()?.dup()),
        }
    }
}

/// The runs of `count` elements.
pub fn runs_of(datatype: &Datatype, count: usize) -> Vec<(isize, usize)> {
    let mut runs = Vec::new();
    datatype.for_each_run(0, count * datatype.size(), |at, len| {
        runs.push((at, len));
        true
    });
    runs
}
