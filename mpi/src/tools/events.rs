//! Events and their sources. The library has none, as the standard allows, so no name, index or handle is valid.

use super::{checked_index, give_count, give_index, invalid_handle, tools};
use crate::abi::*;
use crate::errors::Result;

type Int = ArrayOut<i32>;

pub fn t_event_get_num(count: Out<i32>) -> Result<()> {
    give_count(0, count)
}

pub fn t_event_get_index(name: Text, index: Out<i32>) -> Result<()> {
    give_index(name, std::iter::empty(), index)
}

macro_rules! refusing {
    (indices: $($indexed:ident($($after_index:ty),*))* ; handles: $($handled:ident($($after_handle:ty),*))*) => {
        $(pub fn $indexed(index: i32, $(_: $after_index),*) -> Result<()> {
            checked_index(index, 0).map(drop)
        })*
        $(pub fn $handled(_handle: usize, $(_: $after_handle),*) -> Result<()> {
            tools().and(Err(invalid_handle()))
        })*
    };
}

refusing! {
    indices:
    t_event_get_info(
        TextOut, Int, Int, Values<DatatypeKind>, ArrayOut<i64>, Int, ArrayOut<usize>, ArrayOut<InfoHandle>, TextOut, Int, Int
    )
    t_event_handle_alloc(Address, InfoHandle, Out<usize>)
    t_source_get_info(TextOut, Int, TextOut, Int, Int, ArrayOut<i64>, ArrayOut<i64>, ArrayOut<InfoHandle>)
    t_source_get_timestamp(Out<i64>);
    handles:
    t_event_callback_get_info(i32, Out<InfoHandle>)
    t_event_callback_set_info(i32, InfoHandle)
    t_event_copy(Address)
    t_event_get_source(Out<i32>)
    t_event_get_timestamp(Out<i64>)
    t_event_handle_free(Address, usize)
    t_event_handle_get_info(Out<InfoHandle>)
    t_event_handle_set_info(InfoHandle)
    t_event_read(i32, Address)
    t_event_register_callback(i32, InfoHandle, Address, usize)
    t_event_set_dropped_handler(usize)
}
