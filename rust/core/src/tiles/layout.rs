//! Which pixels a region touches, and where they lie among the tiles.

use std::ops::Range;

use super::resize::{Region, Size};
use crate::{Error, Result};

/// The largest side of a tile or a region, which bounds the memory of a thread.
const MAX_SIDE: u32 = 16_384;

/// The whole pixels that a region touches.
pub struct Window {
    pub x: Range<i64>,
    pub y: Range<i64>,
    /// The region, from the window's corner.
    pub region: Region,
}

impl Window {
    pub fn around(region: Region) -> Result<Self> {
        let [left, top, right, bottom] = region;
        let usable = |start: f64, end: f64| {
            start.abs() < u32::MAX.into() && start < end && end - start <= MAX_SIDE.into()
        };
        if !(usable(left, right) && usable(top, bottom)) {
            return Err(Error::Argument(format!("cannot read region {region:?}")));
        }
        let (x, y) = (left.floor(), top.floor());
        Ok(Self {
            x: x as i64..right.ceil() as i64,
            y: y as i64..bottom.ceil() as i64,
            region: [left - x, top - y, right - x, bottom - y],
        })
    }

    pub fn size(&self) -> Size {
        let side = |range: &Range<i64>| (range.end - range.start) as u32;
        (side(&self.x), side(&self.y))
    }
}

/// The layout of tiles along the width or the height, in reduced pixels.
pub struct Axis {
    length: i64,
    pub tile: i64,
    pub tiles: usize,
}

impl Axis {
    pub fn new(length: u32, tile: u32, reduction: u32) -> Option<Self> {
        let usable = matches!(reduction, 1 | 2 | 4 | 8)
            && (1..=MAX_SIDE).contains(&tile)
            && tile.is_multiple_of(reduction);
        usable.then(|| Self {
            // Rounded down, because a partial last pixel would mix in the tile's padding.
            length: (length / reduction).into(),
            tile: (tile / reduction).into(),
            tiles: length.div_ceil(tile) as usize,
        })
    }

    pub fn tiles_under(&self, pixels: &Range<i64>) -> Range<usize> {
        let (start, end) = (pixels.start.max(0), pixels.end.min(self.length));
        if start >= end {
            return 0..0;
        }
        (start / self.tile) as usize..((end - 1) / self.tile) as usize + 1
    }

    /// Where the part of `pixels` in tile `number` starts in the tile and in `pixels`, and its length.
    pub fn overlap(&self, number: usize, pixels: &Range<i64>) -> [usize; 3] {
        let origin = number as i64 * self.tile;
        let start = pixels.start.max(origin);
        let end = pixels.end.min(origin + self.tile).min(self.length);
        [start - origin, start - pixels.start, end - start].map(|count| count as usize)
    }
}
