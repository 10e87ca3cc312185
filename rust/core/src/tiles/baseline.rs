//! The fast path for the JPEG tiles that most scanners write: baseline, one scan, full-size colour.
//!
//! It makes the checks of `structure` as it decodes.

use fearless_simd::{Level, dispatch, i32x16, prelude::*};
use multiversion::multiversion;

use super::huffman::{Bits, Table, unstuff};
use super::idct::{Blocks, LANES};
use super::plan::Plan;
use super::resize::{Size, rgb_len};
use super::structure::{Damaged, ends_scan};
use super::ycbcr_to_rgb;

/// A plan that the fast path supports.
pub struct Baseline<'a> {
    size: Size,
    components: [Component<'a>; 3],
}

struct Component<'a> {
    quantisers: &'a [i32; 64],
    tables: [&'a Table; 2],
}

impl<'a> Baseline<'a> {
    /// Return nothing if the layout is not supported, which says nothing about damage.
    pub fn new(plan: &'a Plan) -> Option<Self> {
        let (size, [a, b, c]) = (plan.size, &plan.components[..]) else {
            return None;
        };
        let [a, b, c] = [a, b, c].map(|component| {
            let quantisers = component.quantisers.as_ref()?;
            let tables = component.tables.each_ref().map(|table| &**table);
            (component.blocks == 1).then_some(Component { quantisers, tables })
        });
        let components = [a?, b?, c?];
        (plan.interval == 0 && size.0 % 8 == 0 && size.1 % 8 == 0)
            .then_some(Self { size, components })
    }

    /// Decode the data of a scan to packed RGB, `reduction` times smaller.
    pub fn decode(&self, mut scan: &[u8], ycbcr: bool, reduction: u32) -> Result<Vec<u8>, Damaged> {
        let mut bytes = Vec::with_capacity(scan.len() + 16);
        if !unstuff(&mut scan, &mut bytes).is_some_and(ends_scan) {
            return Err(Damaged);
        }
        match reduction {
            1 => pixels::<8>(self, &bytes, ycbcr),
            2 => pixels::<4>(self, &bytes, ycbcr),
            4 => pixels::<2>(self, &bytes, ycbcr),
            _ => pixels::<1>(self, &bytes, ycbcr),
        }
        .ok_or(Damaged)
    }
}

/// Decode each block to `SIDE` pixels a side.
fn pixels<const SIDE: usize>(plan: &Baseline, bytes: &[u8], ycbcr: bool) -> Option<Vec<u8>> {
    let (across, down) = (plan.size.0 as usize / 8, plan.size.1 as usize / 8);
    let mut pixels = vec![0; rgb_len(plan.size) / (8 / SIDE).pow(2)];
    let (mut bits, mut levels) = (Bits::new(bytes), [0; 3]);
    let (mut blocks, mut samples) = ([Blocks::ZERO; 3], [Blocks::ZERO; 3]);
    let (level, mut colours) = (Level::new(), [[[0; LANES]; SIDE]; SIDE]);
    for first in (0..across * down).step_by(LANES) {
        let count = LANES.min(across * down - first);
        bits = read_blocks(plan, bits, &mut levels, &mut blocks, count)?;
        dispatch!(level, simd => colour(simd, plan, ycbcr, &mut blocks, &mut samples, &mut colours));
        for (lane, block) in (first..first + count).enumerate() {
            for (y, colours) in colours.iter().enumerate() {
                let start = (block / across * SIDE + y) * across + block % across;
                let row = &mut pixels[start * SIDE * 3..][..SIDE * 3];
                for (x, colour) in colours.iter().enumerate() {
                    // One store of four bytes is the quickest, and the next pixel covers the last.
                    let length = if x + 1 < SIDE { 4 } else { 3 };
                    row[x * 3..][..length].copy_from_slice(&colour[lane].to_le_bytes()[..length]);
                }
            }
        }
    }
    bits.at_end().then_some(pixels)
}

#[multiversion(targets("x86_64+avx2+bmi1+bmi2+movbe"))]
fn read_blocks<'a>(
    plan: &Baseline,
    start: Bits<'a>,
    levels: &mut [i16; 3],
    blocks: &mut [Blocks; 3],
    count: usize,
) -> Option<Bits<'a>> {
    let mut bits = start;
    for lane in 0..count {
        for (channel, component) in plan.components.iter().enumerate() {
            let blocks = &mut blocks[channel];
            let set = |place, value| blocks.set(place, lane, value);
            bits.block(component.tables, &mut levels[channel], set)?;
        }
    }
    Some(bits)
}

/// Write each lane's block as rows of pixels, with red in the lowest byte. Reduced pixels are means.
#[inline(always)]
fn colour<S: Simd, const SIDE: usize>(
    simd: S,
    plan: &Baseline,
    ycbcr: bool,
    blocks: &mut [Blocks; 3],
    samples: &mut [Blocks; 3],
    colours: &mut [[[i32; LANES]; SIDE]; SIDE],
) {
    for (channel, component) in plan.components.iter().enumerate() {
        blocks[channel].drain_into(simd, component.quantisers, &mut samples[channel]);
    }
    if ycbcr {
        let [first, second, third] = samples.each_mut().map(|all| all.0.as_flattened_mut());
        for ((a, b), c) in first.iter_mut().zip(second).zip(third) {
            [*a, *b, *c] = ycbcr_to_rgb([*a, *b, *c]);
        }
    }
    let reduction = 8 / SIDE;
    let area = reduction * reduction;
    for (pixel, colour) in colours.as_flattened_mut().iter_mut().enumerate() {
        let corner = (pixel / SIDE * 8 + pixel % SIDE) * reduction;
        // Ties go up and down by turns, or the picture would brighten.
        let rounding = (area - (pixel + pixel / SIDE) % 2) as i32 / 2;
        let mut packed = i32x16::splat(simd, 0);
        for samples in samples.iter().rev() {
            let mut sum = i32x16::splat(simd, rounding);
            for part in 0..area {
                let place = corner + part / reduction * 8 + part % reduction;
                sum += i32x16::load_array_ref(simd, &samples.0[place]);
            }
            packed = (packed << 8u32) | (sum >> area.ilog2());
        }
        packed.store_array(colour);
    }
}
