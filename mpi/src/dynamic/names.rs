//! Published names.

use ringmesh_engine::{Call, dynamic};

use super::{classed, string};
use crate::abi::*;
use crate::environment::lifecycle::running_engine;
use crate::errors::{Result, ensure};
use crate::info::Info;

pub fn publish_name(service: Text, info: InfoHandle, port: Text, call: Call) -> Result<()> {
    Info::hints(info)?;
    dynamic::publish(running_engine()?, call, &string(service)?, &string(port)?).map_err(classed(ERR_SERVICE))
}

pub fn unpublish_name(service: Text, info: InfoHandle, port: Text, call: Call) -> Result<()> {
    Info::hints(info)?;
    dynamic::unpublish(running_engine()?, call, &string(service)?, &string(port)?).map_err(classed(ERR_SERVICE))
}

pub fn lookup_name(service: Text, info: InfoHandle, port: TextOut, call: Call, abi: Abi) -> Result<()> {
    Info::hints(info)?;
    let found = dynamic::look_up(running_engine()?, call, &string(service)?).map_err(classed(ERR_NAME))?;
    ensure(found.len() < abi.max_port_name(), ERR_NAME, || format!("the port's name has {} characters", found.len()))?;
    port.write(found, abi.max_port_name()).map(drop)
}
