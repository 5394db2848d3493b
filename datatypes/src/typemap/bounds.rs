//! The bounds of a type map. `None` from any function here means overflow.

use super::{Datatype, PerBlock, Shape};

/// The least and the greatest of some displacements.
#[derive(Clone, Copy)]
pub(super) struct Limits {
    pub low: isize,
    pub high: isize,
}

impl Limits {
    fn shifted(self, by: isize) -> Option<Limits> {
        Some(Limits { low: self.low.checked_add(by)?, high: self.high.checked_add(by)? })
    }

    fn union(self, other: Limits) -> Limits {
        Limits { low: self.low.min(other.low), high: self.high.max(other.high) }
    }

    /// The limits of `count` copies, which is at least 1.
    #[inline]
    pub fn repeated(self, count: usize, stride: isize) -> Option<Limits> {
        Some(self.union(self.shifted(times(count - 1, stride)?)?))
    }
}

#[inline]
fn times(count: usize, stride: isize) -> Option<isize> {
    isize::try_from(count as i128 * stride as i128).ok()
}

#[derive(Clone, Copy)]
pub(super) struct Bounds {
    /// Where the entries lie, if there are any.
    pub data: Option<Limits>,
    /// The bounds set by `resized`, which override the data's and survive nesting.
    markers: Option<Limits>,
    align: usize,
    pub lower: isize,
    pub upper: isize,
}

impl Bounds {
    const EMPTY: Bounds = Bounds { data: None, markers: None, align: 1, lower: 0, upper: 0 };

    pub fn of(shape: &Shape) -> Option<Bounds> {
        let bounds = match shape {
            Shape::Basic(basic) => {
                let data = Some(Limits { low: 0, high: basic.size() as isize });
                Bounds { data, align: basic.align(), ..Bounds::EMPTY }
            }
            Shape::Strided { count, length, stride, of } => {
                of.0.bounds.repeated(*length, of.extent())?.repeated(*count, *stride)?
            }
            Shape::Blocks { displacements, lengths, types } => Bounds::of_alike_blocks(displacements, lengths, types)
                .or_else(|| {
                displacements.iter().enumerate().try_fold(Bounds::EMPTY, |all, (block, &displacement)| {
                    let of = types.get(block);
                    Some(all.union(of.0.bounds.repeated(*lengths.get(block), of.extent())?.shifted(displacement)?))
                })
            })?,
            Shape::Grid { axes, of } => {
                let (mut all, mut step) = (of.0.bounds, of.extent());
                for axis in axes {
                    all = all.repeated(axis.reach()?, step)?.shifted(times(axis.start, step)?)?;
                    step = times(axis.size, step)?;
                }
                Bounds { markers: Some(Limits { low: 0, high: step }), ..all }
            }
            Shape::Resized { lower_bound, extent, of } => {
                let markers = Some(Limits { low: *lower_bound, high: lower_bound.checked_add(*extent)? });
                Bounds { markers, ..of.0.bounds }
            }
        };
        bounds.with_extent()
    }

    /// A quicker way for blocks of one type. `None` does not prove an overflow.
    fn of_alike_blocks(
        displacements: &[isize],
        lengths: &PerBlock<usize>,
        types: &PerBlock<Datatype>,
    ) -> Option<Bounds> {
        let PerBlock::Same(of) = types else { return None };
        let extent = usize::try_from(of.extent()).ok()?;
        let widen = |(first, last): (isize, isize), (&displacement, &length): (&isize, &usize)| match length {
            0 => Some((first, last)),
            _ => {
                let end = displacement.checked_add_unsigned((length - 1).checked_mul(extent)?)?;
                Some((first.min(displacement), last.max(end)))
            }
        };
        let (blocks, none) = (displacements.iter(), (isize::MAX, isize::MIN));
        let (first, last) = match lengths {
            PerBlock::Same(length) => blocks.map(|displacement| (displacement, length)).try_fold(none, widen)?,
            PerBlock::Each(lengths) => blocks.zip(lengths).try_fold(none, widen)?,
        };
        (first <= last).then_some(())?;
        of.0.bounds
            .moved(|limits| Some(Limits { low: limits.low.checked_add(first)?, high: limits.high.checked_add(last)? }))
    }

    /// Works out `lower` and `upper`, and checks that both extents fit.
    fn with_extent(self) -> Option<Bounds> {
        let data = self.data.unwrap_or(Limits { low: 0, high: 0 });
        let true_extent = data.high.checked_sub(data.low)?.unsigned_abs();
        let (lower, upper) = match self.markers {
            Some(markers) => (markers.low, markers.high),
            None => (data.low, data.low.checked_add_unsigned(true_extent.checked_next_multiple_of(self.align)?)?),
        };
        upper.checked_sub(lower).map(|_| Bounds { lower, upper, ..self })
    }

    fn moved(self, change: impl Fn(Limits) -> Option<Limits>) -> Option<Bounds> {
        let apply = |limits: Option<Limits>| limits.map_or(Some(None), |limits| change(limits).map(Some));
        Some(Bounds { data: apply(self.data)?, markers: apply(self.markers)?, ..self })
    }

    fn shifted(self, by: isize) -> Option<Bounds> {
        self.moved(|limits| limits.shifted(by))
    }

    fn repeated(self, count: usize, stride: isize) -> Option<Bounds> {
        if count == 0 { Some(Bounds::EMPTY) } else { self.moved(|limits| limits.repeated(count, stride)) }
    }

    fn union(self, other: Bounds) -> Bounds {
        let join = |a: Option<Limits>, b: Option<Limits>| a.into_iter().chain(b).reduce(Limits::union);
        let (data, markers) = (join(self.data, other.data), join(self.markers, other.markers));
        Bounds { data, markers, align: self.align.max(other.align), ..self }
    }
}
