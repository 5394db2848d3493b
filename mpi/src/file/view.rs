//! Setting and getting a file's view.

use std::sync::Arc;

use ringmesh_engine::Call;
use ringmesh_io::View;

use super::representation::Representation;
use super::{File, get, look_up, with_arguments};
use crate::abi::*;
use crate::datatype::{self, Description};
use crate::errors::{Result, ensure, natural};
use crate::info::Info;
use crate::objects::lock;

/// A view as the program gave it.
pub(super) struct Definition {
    etype: Arc<Description>,
    filetype: Arc<Description>,
    name: Vec<u8>,
    pub representation: Representation,
}

impl Definition {
    fn new(etype: DatatypeHandle, filetype: DatatypeHandle, name: &[u8]) -> Result<Definition> {
        let description = |handle| datatype::committed(handle).map(|datatype| datatype.description.clone());
        let (etype, filetype) = (description(etype)?, description(filetype)?);
        Ok(Definition { etype, filetype, name: name.to_vec(), representation: Representation::named(name)? })
    }

    pub fn initial() -> Result<Definition> {
        Definition::new(BYTE, BYTE, b"native")
    }

    fn view(&self, displacement: usize, writable: bool) -> Result<View> {
        let Definition { etype, filetype, representation, .. } = self;
        let view =
            View::new(displacement, &representation.layout(etype)?, &representation.layout(filetype)?, writable)?;
        Ok(view.represented_as(representation.name(), representation.calls_back()))
    }
}

impl File {
    pub(super) fn definition(&self) -> Arc<Definition> {
        lock(&self.view).clone()
    }

    /// The byte at which a new view starts. For a sequential file this is a collective.
    fn view_start(&self, displacement: i64, call: Call) -> Result<usize> {
        let is_current = displacement == DISPLACEMENT_CURRENT;
        if !self.io.mode().sequential {
            ensure(!is_current, ERR_ARG, || {
                "only with MPI_MODE_SEQUENTIAL may the displacement be MPI_DISPLACEMENT_CURRENT".to_owned()
            })?;
            return natural(displacement, ERR_ARG, "the displacement");
        }
        let position = self.io.settled_shared_position(call)?;
        ensure(is_current, ERR_ARG, || {
            "with MPI_MODE_SEQUENTIAL, the displacement must be MPI_DISPLACEMENT_CURRENT".to_owned()
        })?;
        Ok(self.io.view().byte_offset(position)?)
    }
}

pub fn file_set_view(
    file: FileHandle,
    displacement: i64,
    etype: DatatypeHandle,
    filetype: DatatypeHandle,
    representation: Text,
    info: InfoHandle,
    call: Call,
) -> Result<()> {
    let file = get(file)?;
    let arguments = file.view_start(displacement, call).and_then(|start| {
        Info::hints(info)?;
        let definition = Definition::new(etype, filetype, representation.bytes()?)?;
        Ok((definition.view(start, file.io.mode().write)?, definition))
    });
    let definition = with_arguments(arguments, |arguments| {
        let view = arguments.as_ref().map(|(view, _)| view.clone()).map_err(Clone::clone);
        file.io.set_view(call, view, &look_up(info)).and(arguments).map(|(_, definition)| definition)
    })?;
    *lock(&file.view) = Arc::new(definition);
    Ok(())
}

pub fn file_get_view(
    file: FileHandle,
    displacement: Out<i64>,
    etype: Out<DatatypeHandle>,
    filetype: Out<DatatypeHandle>,
    representation: TextOut,
) -> Result<()> {
    let file = get(file)?;
    let definition = file.definition();
    representation.write(&definition.name, MAX_DATAREP_STRING as usize)?;
    displacement.set(file.io.view().displacement() as i64);
    etype.set(definition.etype.hand_out()?);
    filetype.set(definition.filetype.hand_out()?);
    Ok(())
}

pub fn file_get_type_extent(file: FileHandle, datatype: DatatypeHandle, extent: Out<i64>) -> Result<()> {
    let (file, description) = (get(file)?, datatype::get(datatype)?.description.clone());
    extent.set(file.definition().representation.layout(&description)?.extent() as i64);
    Ok(())
}
