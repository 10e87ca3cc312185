//! Find damage in a JPEG scan from its structure, without making pixels.
//!
//! Huffman codes fall back into step soon after damage, so a general decoder seldom notices it.
//! But the blocks then rarely end where the data does.

use multiversion::multiversion;

use super::huffman::{Bits, unstuff};
use super::markers::*;
use super::plan::Plan;

/// The data of a scan is not what its header describes.
pub struct Damaged;

impl From<Damaged> for String {
    fn from(_: Damaged) -> Self {
        "its JPEG data is corrupt".into()
    }
}

/// Check that each restart interval holds exactly its blocks, and that the markers are in order.
pub fn check(plan: &Plan, mut scan: &[u8]) -> Result<(), Damaged> {
    let (mut bytes, mut left, mut restart) = (Vec::new(), plan.units, 0);
    loop {
        let units = match plan.interval {
            0 => left,
            interval => interval.min(left),
        };
        let marker = unstuff(&mut scan, &mut bytes).ok_or(Damaged)?;
        walk(plan, &bytes, units).ok_or(Damaged)?;
        left -= units;
        if left == 0 && ends_scan(marker) {
            return Ok(());
        }
        // Some encoders put a restart marker after the last interval too.
        if plan.interval == 0 || marker != FIRST_RESTART + restart {
            return Err(Damaged);
        }
        restart = (restart + 1) % 8;
    }
}

/// Whether this marker may follow an image's only scan.
pub fn ends_scan(marker: u8) -> bool {
    matches!(
        marker,
        END_OF_IMAGE | LINE_COUNT | FIRST_APPLICATION..=LAST_APPLICATION | COMMENT
    )
}

#[multiversion(targets("x86_64+avx2+bmi1+bmi2+movbe"))]
fn walk(plan: &Plan, bytes: &[u8], units: usize) -> Option<()> {
    let mut bits = Bits::new(bytes);
    for _ in 0..units {
        for component in &plan.components {
            let [dc, ac] = &component.tables;
            for _ in 0..component.blocks {
                bits.block([dc, ac], &mut 0, |_, _| {})?;
            }
        }
    }
    bits.at_end().then_some(())
}
