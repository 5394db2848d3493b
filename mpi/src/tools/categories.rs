//! Categories: one of all control variables, and one of all performance variables.

use ringmesh_engine::Settings;

use super::performance::VARIABLES;
use super::{checked_index, give, give_count, give_index, give_text};
use crate::abi::*;
use crate::errors::{Result, natural};

struct Category {
    name: &'static str,
    meaning: &'static str,
    cvars: usize,
    pvars: usize,
}

const CATEGORIES: [Category; 2] = [
    Category { name: "settings", meaning: "The options of a rank", cvars: Settings::OPTIONS.len(), pvars: 0 },
    Category { name: "messages", meaning: "Queues, traffic and waiting", cvars: 0, pvars: VARIABLES.len() },
];

fn get(index: i32) -> Result<&'static Category> {
    Ok(&CATEGORIES[checked_index(index, CATEGORIES.len())?])
}

fn give_first(count: usize, room: i32, indices: ArrayOut<i32>) -> Result<()> {
    indices.write(&Vec::from_iter(0..count as i32), natural(room, T_ERR_INVALID, "len")?)
}

pub fn t_category_get_num(count: Out<i32>) -> Result<()> {
    give_count(CATEGORIES.len(), count)
}

/// They never change.
pub fn t_category_changed(update: Out<i32>) -> Result<()> {
    give_count(0, update)
}

pub fn t_category_get_index(name: Text, index: Out<i32>) -> Result<()> {
    give_index(name, CATEGORIES.iter().map(|category| category.name), index)
}

pub fn t_category_get_info(
    index: i32,
    name: TextOut,
    name_room: ArrayOut<i32>,
    description: TextOut,
    description_room: ArrayOut<i32>,
    cvars: ArrayOut<i32>,
    pvars: ArrayOut<i32>,
    categories: ArrayOut<i32>,
) -> Result<()> {
    let category = get(index)?;
    give_text(category.name, name, name_room);
    give_text(category.meaning, description, description_room);
    give(cvars, category.cvars as i32);
    give(pvars, category.pvars as i32);
    give(categories, 0);
    Ok(())
}

pub fn t_category_get_cvars(index: i32, room: i32, indices: ArrayOut<i32>) -> Result<()> {
    give_first(get(index)?.cvars, room, indices)
}

pub fn t_category_get_pvars(index: i32, room: i32, indices: ArrayOut<i32>) -> Result<()> {
    give_first(get(index)?.pvars, room, indices)
}

/// The events or the categories of a category, which has none.
pub fn t_category_get_events(index: i32, room: i32, indices: ArrayOut<i32>) -> Result<()> {
    get(index).and_then(|_| give_first(0, room, indices))
}

pub fn t_category_get_num_events(index: i32, count: Out<i32>) -> Result<()> {
    get(index).map(|_| count.set(0))
}
