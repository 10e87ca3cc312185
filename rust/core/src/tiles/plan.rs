//! What the header of a sequential JPEG image says about its one scan.

use std::cell::RefCell;
use std::rc::Rc;

use super::huffman::{Table, ZIGZAG};
use super::markers::*;
use super::resize::Size;

pub struct Plan {
    pub size: Size,
    pub components: Vec<Component>,
    /// How many units the scan has. A unit holds the blocks of every component at one place.
    pub units: usize,
    /// How many units lie between restart markers, or zero if there are none.
    pub interval: usize,
}

pub struct Component {
    /// How many blocks it has in a unit.
    pub blocks: usize,
    pub quantisers: Option<[i32; 64]>,
    /// For the DC and the AC coefficients.
    pub tables: [Rc<Table>; 2],
}

thread_local! {
    /// The last header and its plan. The tiles of a level nearly always have the same.
    static LAST: RefCell<(Vec<u8>, Option<Rc<Plan>>)> = RefCell::default();
}

impl Plan {
    /// Read a header's segments. Other kinds of JPEG, such as progressive, have no plan.
    pub fn of(header: &[u8]) -> Option<Rc<Self>> {
        LAST.with_borrow_mut(|last| {
            if last.0 != header {
                *last = (header.to_vec(), Self::new(header).map(Rc::new));
            }
            last.1.clone()
        })
    }

    fn new(mut header: &[u8]) -> Option<Self> {
        let (mut quantisers, mut codes, mut frame) = ([None; 4], [[None; 4]; 2], None);
        let mut interval = 0;
        let scan = loop {
            let (&[_, marker, high, low], rest) = header.split_first_chunk()?;
            let length = usize::from(u16::from_be_bytes([high, low])).checked_sub(2)?;
            let mut body;
            (body, header) = rest.split_at_checked(length)?;
            match marker {
                BASELINE_FRAME | EXTENDED_FRAME if frame.is_none() => frame = Some(body),
                HUFFMAN_TABLES => {
                    while let Some(slot) = body.split_off_first() {
                        let (counts, rest) = body.split_first_chunk::<16>()?;
                        let count = counts.iter().map(|&n| usize::from(n)).sum();
                        let symbols;
                        (symbols, body) = rest.split_at_checked(count)?;
                        if count > 256 || (*slot < 0x10 && symbols.iter().any(|&size| size > 15)) {
                            return None;
                        }
                        let class = codes.get_mut(usize::from(slot >> 4))?;
                        *class.get_mut(usize::from(slot & 15))? = Some((counts, symbols));
                    }
                }
                QUANTISERS => {
                    while let Some(&slot) = body.split_off_first() {
                        if slot >= 0x10 {
                            // Sixteen-bit quantisers are left to the general decoder.
                            body.split_off(..128)?;
                            *quantisers.get_mut(usize::from(slot & 15))? = None;
                            continue;
                        }
                        let mut table = [0; 64];
                        for (&place, &value) in ZIGZAG.iter().zip(body.split_off(..64)?) {
                            table[usize::from(place)] = value.into();
                        }
                        *quantisers.get_mut(usize::from(slot))? = Some(table);
                    }
                }
                RESTART_INTERVAL => interval = u16::from_be_bytes(body.try_into().ok()?).into(),
                START_OF_SCAN => break body,
                _ => return None,
            }
        };

        let (&[8, y1, y0, x1, x0, count @ 1..=4], declared) = frame?.split_first_chunk()? else {
            return None;
        };
        let coded = scan.strip_prefix(&[count])?.strip_suffix(&[0, 63, 0])?;
        if [declared.len(), coded.len()] != [3, 2].map(|bytes| bytes * usize::from(count)) {
            return None;
        }
        // Components that share a table share its place in the processor's cache too.
        let tables = codes.map(|class| {
            class.map(|code| {
                code.and_then(|(counts, symbols)| Table::new(counts, symbols).map(Rc::new))
            })
        });
        let table = |class: usize, slot: u8| tables[class].get(usize::from(slot))?.clone();

        let (mut components, mut unit) = (Vec::new(), (8, 8));
        let both = declared.as_chunks().0.iter().zip(coded.as_chunks().0);
        for (&[name, sampling, quantiser], &[coded_name, slots]) in both {
            // A lone component is coded block by block, whatever its sampling.
            let sampling = u32::from(if count == 1 { 0x11 } else { sampling });
            let (across @ 1..=4, down @ 1..=4) = (sampling >> 4, sampling & 15) else {
                return None;
            };
            if name != coded_name {
                return None;
            }
            unit = (unit.0.max(8 * across), unit.1.max(8 * down));
            components.push(Component {
                blocks: (across * down) as usize,
                quantisers: *quantisers.get(usize::from(quantiser))?,
                tables: [table(0, slots >> 4)?, table(1, slots & 15)?],
            });
        }
        let side = |bytes| u32::from(u16::from_be_bytes(bytes));
        let size = (side([x1, x0]), side([y1, y0]));
        let units = (size.0.div_ceil(unit.0) * size.1.div_ceil(unit.1)) as usize;
        (units > 0).then_some(Self {
            size,
            components,
            units,
            interval,
        })
    }
}
