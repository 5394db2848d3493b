//! Proves the plans symbolically, and counts their rounds and bytes.

mod checker;
mod choice;
mod placements;
mod proofs;
mod rejections;
mod scale;
mod slots;
mod templates;
mod traffic;
