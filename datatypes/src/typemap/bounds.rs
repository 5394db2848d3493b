//! The bounds of a type map. `None` from any function here means overflow.

use super::{PerBlock, Shape};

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
            Shape::Blocks { displacements, lengths, types: PerBlock::Same(of) } => {
                let (mut low, mut high, extent) = (i128::MAX, i128::MIN, of.extent() as i128);
                for (block, &displacement) in displacements.iter().enumerate() {
                    if let Some(steps) = lengths.get(block).checked_sub(1) {
                        let (first, span) = (displacement as i128, steps as i128 * extent);
                        (low, high) =
                            (low.min(first.saturating_add(span.min(0))), high.max(first.saturating_add(span.max(0))));
                    }
                }
                let spread = |limits: Limits| {
                    let [low, high] =
                        [low.saturating_add(limits.low as i128), high.saturating_add(limits.high as i128)]
                            .map(isize::try_from);
                    Some(Limits { low: low.ok()?, high: high.ok()? })
                };
                if low > high { Bounds::EMPTY } else { of.0.bounds.moved(spread)? }
            }
            Shape::Blocks { displacements, lengths, types } => {
                let mut all = Bounds::EMPTY;
                for (block, &displacement) in displacements.iter().enumerate() {
                    let of = types.get(block);
                    all = all.union(of.0.bounds.repeated(*lengths.get(block), of.extent())?.shifted(displacement)?);
                }
                all
            }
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
