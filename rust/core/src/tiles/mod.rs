//! Read regions of one level of a tiled TIFF file, in parallel.
//!
//! Regions that touch a tile share it. The first to need it decodes it, and the last frees it.

mod baseline;
mod cache;
mod huffman;
mod idct;
mod jpeg;
mod jpeg2000;
mod layout;
mod markers;
mod plan;
mod resize;
mod structure;

use std::collections::HashMap;
use std::fs::File;
use std::path::Path;
use std::sync::Arc;

use fast_image_resize::Resizer;
use positioned_io::ReadAt;
use rayon::prelude::*;

pub use self::cache::Cache;
use self::cache::Tile;
pub use self::jpeg::Jpeg;
use self::layout::{Axis, Window};
use self::resize::{Region, Size, resize, rgb_len};
use crate::{Error, Result};

/// A value, or what is wrong with a tile.
type Outcome<T> = std::result::Result<T, String>;

/// One level as its TIFF directory describes it. Tiles are numbered row by row.
pub struct Level<'a> {
    pub path: &'a Path,
    /// Tells this level from the others that share `cache`.
    pub index: u32,
    pub cache: &'a Cache,
    pub size: Size,
    pub tile_size: Size,
    pub offsets: &'a [u64],
    /// A tile of length zero was not scanned.
    pub lengths: &'a [u64],
    pub codec: Codec<'a>,
    /// The colour of whatever was not scanned or lies beyond the edges.
    pub background: [u8; 3],
}

pub enum Codec<'a> {
    Jpeg(Jpeg<'a>),
    Jpeg2000 { ycbcr: bool },
}

/// Resize each region to `out_size`, into consecutive RGB images in `out`.
///
/// Tiles are decoded `reduction` (1, 2, 4 or 8) times smaller, and regions count those pixels.
/// A region that touches a damaged tile is zeroed, and its number is returned with the cause.
pub fn read(
    level: &Level,
    reduction: u32,
    regions: &[Region],
    out_size: Size,
    out: &mut [u8],
) -> Result<Vec<(usize, String)>> {
    if rgb_len(out_size) == 0 || out.len() != regions.len() * rgb_len(out_size) {
        return Err(Error::Argument("the output has the wrong size".into()));
    }
    let reader = Reader::new(level, reduction)?;
    let mut shared = HashMap::new();
    let mut jobs = Vec::with_capacity(regions.len());
    for (number, image) in out.chunks_exact_mut(rgb_len(out_size)).enumerate() {
        let window = Window::around(regions[number])?;
        let mut parts = reader.parts_of(&window);
        // The cache is small, and may forget a tile between two regions of one call.
        for part in &mut parts {
            part.tile = Arc::clone(shared.entry(part.index).or_insert(Arc::clone(&part.tile)));
        }
        jobs.push((number, window, parts, image));
    }
    drop(shared);
    // In reading order, a tile is soon used for the last time.
    jobs.sort_by_key(|(_, window, ..)| (window.y.start, window.x.start));

    let exact = [0.0, 0.0, out_size.0.into(), out_size.1.into()];
    jobs.into_par_iter()
        .map_init(
            || (Vec::new(), Resizer::new()),
            |(canvas, resizer), (number, window, parts, image)| {
                let target = if window.region == exact {
                    &mut *image
                } else {
                    canvas.resize(rgb_len(window.size()), 0);
                    &mut canvas[..]
                };
                if let Err(cause) = reader.paint(&window, parts, target) {
                    image.fill(0);
                    return Ok(Some((number, cause)));
                }
                if window.region != exact {
                    let source = (&canvas[..], window.size());
                    resize(resizer, source, window.region, (image, out_size))?;
                }
                Ok(None)
            },
        )
        .filter_map(Result::transpose)
        .collect()
}

/// JFIF's conversion, in 16-bit fixed point.
#[inline(always)]
fn ycbcr_to_rgb([luma, blue, red]: [i32; 3]) -> [i32; 3] {
    let (blue, red) = (blue - 128, red - 128);
    let add = |chroma: i32| (luma + ((chroma + (1 << 15)) >> 16)).clamp(0, 255);
    [
        add(91_881 * red),
        add(-22_554 * blue - 46_802 * red),
        add(116_130 * blue),
    ]
}

/// The part of a window that lies in one tile.
struct Part {
    index: usize,
    tile: Tile,
    /// The corner in the tile, the corner in the window and the size: across in bytes, down in rows.
    from: [usize; 2],
    to: [usize; 2],
    size: [usize; 2],
}

struct Reader<'a> {
    level: &'a Level<'a>,
    reduction: u32,
    file: File,
    x: Axis,
    y: Axis,
}

impl<'a> Reader<'a> {
    fn new(level: &'a Level, reduction: u32) -> Result<Self> {
        let x = Axis::new(level.size.0, level.tile_size.0, reduction);
        let y = Axis::new(level.size.1, level.tile_size.1, reduction);
        let listed = level.offsets.len().min(level.lengths.len());
        let (x, y) = x
            .zip(y)
            .filter(|(x, y)| x.tiles * y.tiles <= listed)
            .ok_or_else(|| Error::File("its tiles do not fit its declared size".into()))?;
        let file = File::open(level.path).map_err(|error| Error::File(error.to_string()))?;
        Ok(Self {
            level,
            reduction,
            file,
            x,
            y,
        })
    }

    /// Claim the scanned tiles that a window touches.
    fn parts_of(&self, window: &Window) -> Vec<Part> {
        let whole = (self.x.tile * self.y.tile) as usize * 3;
        let mut parts = Vec::new();
        for row in self.y.tiles_under(&window.y) {
            for column in self.x.tiles_under(&window.x) {
                let index = row * self.x.tiles + column;
                if self.level.lengths[index] == 0 {
                    continue;
                }
                let across = self.x.overlap(column, &window.x);
                let down = self.y.overlap(row, &window.y);
                let [from, to, size] = [0, 1, 2].map(|n| [across[n] * 3, down[n]]);
                let key = (self.level.index, self.reduction, index);
                parts.push(Part {
                    index,
                    tile: self.level.cache.claim(key, size[0] * size[1], whole),
                    from,
                    to,
                    size,
                });
            }
        }
        parts
    }

    /// Fill `canvas` with the window's pixels, or say which tile is damaged.
    fn paint(&self, window: &Window, parts: Vec<Part>, canvas: &mut [u8]) -> Outcome<()> {
        let covered: usize = parts.iter().map(|part| part.size[0] * part.size[1]).sum();
        if covered < canvas.len() {
            canvas.as_chunks_mut().0.fill(self.level.background);
        }
        let (tile_stride, stride) = (self.x.tile as usize * 3, window.size().0 as usize * 3);
        for part in parts {
            let decoded = part.tile.get_or_init(|| self.decode(part.index));
            let pixels = decoded.as_ref().map_err(|cause| {
                let (row, column) = (part.index / self.x.tiles, part.index % self.x.tiles);
                format!("the tile in column {column}, row {row} is damaged ({cause})")
            })?;
            let Part { from, to, size, .. } = part;
            let sources = pixels.chunks_exact(tile_stride).skip(from[1]);
            let targets = canvas.chunks_exact_mut(stride).skip(to[1]);
            for (source, target) in sources.zip(targets).take(size[1]) {
                target[to[0]..][..size[0]].copy_from_slice(&source[from[0]..][..size[0]]);
            }
        }
        Ok(())
    }

    fn decode(&self, index: usize) -> Outcome<Vec<u8>> {
        let (level, length) = (self.level, self.level.lengths[index]);
        // Noise at the highest quality, with a colour profile, stays well under this.
        if length > 4 * rgb_len(level.tile_size) as u64 + (1 << 24) {
            return Err(format!("it claims {length} bytes"));
        }
        let mut bytes = vec![0; length as usize];
        self.file
            .read_exact_at(level.offsets[index], &mut bytes)
            .map_err(|error| format!("its bytes cannot be read: {error}"))?;
        match level.codec {
            Codec::Jpeg(ref jpeg) => jpeg.decode(&bytes, level.tile_size, self.reduction),
            Codec::Jpeg2000 { ycbcr } => {
                jpeg2000::decode(&bytes, ycbcr, level.tile_size, self.reduction)
            }
        }
    }
}
