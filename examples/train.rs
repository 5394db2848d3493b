//! Data-parallel training of the network in `model.rs`.
//!
//! Each rank has a share of the samples. One allreduce per step adds up the gradients, so all ranks take the same step
//! as one rank with all the samples would, and the loss is the same but for rounding.

mod model;

fn main() -> ringmesh::Result<()> {
    let (world, mut model) = (ringmesh::init()?, model::Model::new());
    while !model.is_trained() {
        model.train(&world)?;
    }
    Ok(())
}
